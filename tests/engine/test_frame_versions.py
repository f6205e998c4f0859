"""A Python model that looks up an scd2 version with a comparison that is a day off."""

import pytest

from tests.support.project import failed

DAYS = [f"2025-05-0{day}" for day in (1, 2, 3)]
HEAD = """import datetime as dt
def model(sales, history):
    x = sales.merge(history, on="id")
    return """
BETWEEN = "x[x.day.between(x.valid_from, x.valid_to)]"
HALF_OPEN = "x[(x.valid_from <= x.day) & (x.day < x.valid_to)]"


def run(project, rows, valid_to, kind):
    sources = {
        "sales": {"path": "{date}.csv", "columns": {"id": "int", "day": "date"}},
        "tiers": {"path": "{date}.csv", "columns": {"id": "int", "tier": "text"}},
    }
    history = {"kind": "scd2", "from": "tiers", "key": "id", "feed": "snapshot", "valid_to": valid_to}
    project.configure(start=DAYS[0], end=DAYS[-1], sources=sources, models={"history": history, "out": kind})
    project.write("models/out.py", f"{HEAD}{rows}[['day', 'tier']]")
    for day, tier in zip(DAYS, "abc", strict=True):
        project.write(f"{day}.csv", f"id,day,tier\n1,{day},{tier}\n")
    return failed(project.run())


@pytest.mark.parametrize(
    ("rows", "valid_to", "kind", "cause"),
    [
        (BETWEEN, "exclusive", "partitioned", "two versions"),
        ("x.query('valid_to >= day and day >= valid_from')", "exclusive", "full", "two versions"),
        ("x[(x.valid_from <= (day := x.day.max())) & (day <= x.valid_to)]", "exclusive", "full", "two versions"),
        (HALF_OPEN, "inclusive", "full", "no version"),
    ],
)
def test_a_lookup_that_is_a_day_off_fails(project, rows, valid_to, kind, cause):
    errors = run(project, rows, valid_to, kind)

    assert errors
    assert all(cause in error and "models/out.py:4" in error for error in errors.values())


@pytest.mark.parametrize(
    ("rows", "valid_to"),
    [
        (HALF_OPEN, "exclusive"),
        (BETWEEN, "inclusive"),
        ("x[x.day.between(x.valid_from, x.valid_to - dt.timedelta(1))]", "exclusive"),
        (f"{BETWEEN}.sort_values('valid_from').drop_duplicates('day', keep='last')", "exclusive"),
    ],
)
def test_a_lookup_that_ends_with_one_version_is_published(project, rows, valid_to):
    assert run(project, rows, valid_to, "full") == {}
    assert project.query("select tier from out order by day") == [("a",), ("b",), ("c",)]


def test_a_time_of_day_is_not_lost_on_the_last_day_of_a_version(project):
    timed = "x.assign(at=x.day.astype('datetime64[us]') + dt.timedelta(hours=9))"
    rows = f"(x := {timed})[(x.valid_from <= x['at']) & (x['at']{{}} <= x.valid_to)]"

    assert "no version" in run(project, rows.format(""), "inclusive", "full")["out"]
    assert run(project, rows.format(".dt.date"), "inclusive", "full") == {}
    assert project.query("select tier from out order by day") == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize(
    ("other", "tiers"),
    [
        ("x[(x.valid_from < x.day) & (x.day <= x.valid_to)]", "aabbc"),
        ("x[(x.valid_from < x.day)\n & (x.day <= x.valid_to)]", "aabbc"),
        ("x[(x.valid_to >= x.day) & (x.valid_to < x.day + dt.timedelta(1))]", "aabbc"),
    ],
)
def test_another_question_about_valid_to_may_stand_beside_a_lookup(project, other, tiers):
    rows = f"x.loc[[*{HALF_OPEN}.index,\n *{other}.index]]"

    assert run(project, rows, "exclusive", "full") == {}
    assert project.query("select string_agg(tier, '' order by tier) from out") == [(tiers,)]


def test_a_price_list_beside_the_history_keeps_its_own_meaning_of_valid_to(project):
    run(project, HALF_OPEN, "exclusive", "full")
    columns = "{valid_from: date, valid_to: date, price: int}"
    project.edit("pipeline.yaml", "sources:\n", f"sources:\n  prices: {{path: prices.csv, columns: {columns}}}\n")
    project.write("prices.csv", f"valid_from,valid_to,price\n2025-01-01,{DAYS[1]},5\n{DAYS[2]},9999-12-31,7\n")
    found = f"{HALF_OPEN}[['day', 'tier']].merge(prices, how='cross')"
    head = HEAD.replace("history)", "history, prices)").replace("return", f"x = {found}\n    return")
    project.write("models/out.py", head + BETWEEN)

    assert failed(project.run()) == {}
    assert project.query("select tier, price from out order by day") == [("a", 5), ("b", 5), ("c", 7)]
