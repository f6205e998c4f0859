"""Late rows in a model whose `date_column` drops the rows of other periods by design."""

import pytest

from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_3

WINDOW = "select sold as day, sum(n) over (order by sold range interval 1 day preceding) as n from sales"
RUNNING = "select sold as day, n + coalesce((select max(n) from out), 0) as n from sales"
PYTHON = "def model(sales):\n    return sales.assign(n=sales.n.cumsum())"
LOOKBACK = {"lookback": 1, "date_column": "day"}


def run(project, file, text, settings, second_day):
    source = {"path": "{date}.csv", "columns": {"sold": "date", "n": "int"}}
    models = {"out": {"kind": "partitioned", **settings}}
    project.configure(start=MAY_1, end=MAY_2, sources={"sales": source}, models=models)
    project.write(f"models/{file}", text)
    project.write(f"{MAY_1}.csv", f"sold,n\n{MAY_1},1\n")
    project.write(f"{MAY_2}.csv", f"sold,n\n{MAY_2},10\n{second_day},100\n")
    return failed(project.run())


@pytest.mark.parametrize(
    ("file", "text", "settings"),
    [
        ("out.sql", WINDOW, LOOKBACK),
        ("out.sql", RUNNING, {"date_column": "day", "columns": {"day": "date", "n": "bigint"}}),
        ("out.py", PYTHON, {"lookback": 1, "date_column": "sold"}),
    ],
)
def test_a_late_row_fails_the_day_that_would_drop_it(project, file, text, settings):
    errors = run(project, file, text, settings, MAY_1)

    assert list(errors) == [f"out/{MAY_2}"]
    assert f"sold is another day, such as {MAY_1}, in 1 of" in errors[f"out/{MAY_2}"]


@pytest.mark.parametrize(
    ("text", "day"), [(WINDOW, MAY_2), (WINDOW, MAY_3), (f"{WINDOW} where sold = _partition", MAY_1)]
)
def test_a_row_that_is_on_time_or_early_or_left_out_on_purpose_does_not(project, text, day):
    assert run(project, "out.sql", text, LOOKBACK, day) == {}
