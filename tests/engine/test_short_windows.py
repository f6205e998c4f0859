"""SQL that reaches past `lookback`, over a date that only the rows tie to their table's periods."""

import pytest

from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2

WINDOW = "select sold, sum(n) over (order by sold range interval 6 days preceding) as n from sales"
FILTER = "select $date as day, sum(n) as n from sales where sold between $date - 6 and $date"


def run(project, text, second_file, **settings):
    source = {"path": "{date}.csv", "columns": {"sold": "date", "n": "int"}}
    models = {"out": {"kind": "partitioned", **settings}}
    project.configure(start=MAY_1, end=MAY_2, sources={"sales": source}, models=models)
    project.write("models/out.sql", text)
    project.write(f"{MAY_1}.csv", f"sold,n\n{MAY_1},1\n")
    project.write(f"{MAY_2}.csv", f"sold,n\n{second_file}\n")
    return failed(project.run())


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        (WINDOW, "lookback: 6"),
        (FILTER, "lookback: 6"),
        (WINDOW.replace("sold,", "_partition as delivered, sold,"), "lookback: 6"),
        (FILTER.replace("$date as day", "max(_partition) as day"), "lookback: 6"),
        ("select sold, n - lag(n) over (order by sold) as n from sales", "lookback: 1"),
        ("select sold, sum(n) over (order by sold) as n from sales", "running total"),
        ("select $date as day, sum(n) as n from sales where sold <= $date", "running total"),
        ("select sold, (select sum(n) from sales b where b.sold <= a.sold) as n from sales a", "running total"),
        ("select sold, lag(n) over (order by sold) as n from (from sales union all from sales)", "lookback: 1"),
    ],
)
def test_a_day_fails_if_its_window_needs_the_file_before(project, text, remedy):
    errors = run(project, text, f"{MAY_2},10")

    assert list(errors) == [f"out/{MAY_2}"]
    assert remedy in errors[f"out/{MAY_2}"]


@pytest.mark.parametrize("text", [WINDOW, FILTER])
def test_a_file_that_brings_its_own_history_needs_no_lookback(project, text):
    assert run(project, text, f"{MAY_1},1\n{MAY_2},10") == {}
    assert project.query("select max(n) from out") == [(11,)]


@pytest.mark.parametrize(
    "text",
    [
        f"{FILTER} and _partition = $date",
        WINDOW.replace("(order", "(partition by _partition order"),
        WINDOW.replace("sold,", "_partition as delivered, sold,").replace("(order", "(partition by delivered order"),
    ],
)
def test_a_model_that_picks_by_partition_may_mean_one_delivery(project, text):
    assert run(project, text, f"{MAY_2},10") == {}
