"""A row at the edge of a period is published once."""

import operator
from datetime import datetime

import pytest

from tests.support.api import Answer
from tests.support.remote import Feed, refusal

DAYS = ("2025-05-01", "2025-05-02")
COLUMNS = {"id": "int", "day": "date"}


def test_a_function_that_captures_changes_starts_at_the_first_day_with_no_run(project):
    project.write("shop.py", "def read(start, end):\n    return [{'id': n} for n in range(start.day, end.day)]\n")
    feed = Feed(project, python="shop:read", capture="changes", cursor="id", columns={"id": "int"})

    assert feed.ids(feed.one("2025-05-04", previous=feed.one(DAYS[0]))) == [2, 3, 4]


def test_an_api_that_includes_the_end_of_a_range_fails_until_a_date_column_sorts_it(project, api):
    api.answer = lambda asked: [{"id": int(day[-1]), "day": day} for day in asked.query.values()]
    source = {"url": api.url + "/?from={date}&to={next_date}", "columns": COLUMNS}

    assert all("end of a range" in refusal(each) for each in Feed(project, **source).fetch(*DAYS))
    assert Feed(project, **source, date_column="day").ids_by_day(*DAYS) == [[1], [2]]
    assert Feed(project, **source, allow_duplicates=True).ids_by_day(*DAYS) == [[1, 2], [2, 3]]


def test_two_days_may_have_equal_figures(project, api):
    api.script([{"id": 1, "sales": 0}])
    feed = Feed(project, url=api.url + "/?from={date}&to={next_date}", columns={"id": "int"})

    assert feed.ids_by_day(*DAYS) == [[1], [1]]


def test_an_api_that_ignores_the_date_fails_a_run_of_any_length(project, api):
    api.answer = lambda asked: [{"id": 1}, {"id": 2}]
    week = [f"2025-05-0{day}" for day in range(1, 8)]
    source = {"url": api.url + "/?dtae={date}", "columns": {"id": "int"}}

    assert ["ignore the date" in refusal(each) for each in Feed(project, **source).fetch(*week)] == [True] * 7
    assert "ignore the date" in refusal(Feed(project, **source).fetch(*week[:4])[0])
    assert "ignore the date" in refusal(Feed(project, **source).one(week[0]))
    assert Feed(project, **source, allow_duplicates=True).ids_by_day(*week) == [[1, 2]] * 7


@pytest.mark.parametrize(
    "is_same",
    [lambda day: day >= "2025-05", lambda day: day >= "2025", lambda day: not "2020" < day < "2025-05"],
    ids=["a weekend", "months", "the newest for a date too old"],
)
def test_rates_may_stand_still(project, api, is_same):
    api.answer = lambda asked: [{"id": 1, "rate": 1.1}, {"id": 2, "rate": 1.2 if is_same(asked.query["on"]) else 1.3}]
    feed = Feed(project, url=api.url + "/?on={date}", columns={"id": "int"})

    assert (feed.ids_by_day(*DAYS), feed.ids_by_day(DAYS[0])) == ([[1, 2]] * 2, [[1, 2]])


def ranged(project, api, serve, **keys):
    """`serve` takes the ends as numbers: days of the year, or hours."""

    def answer(asked):
        ends = (datetime.fromisoformat(asked.query[name]) for name in ("from", "to"))
        return serve(*(at.hour if keys else at.timetuple().tm_yday for at in ends))

    api.answer = answer
    query = "from={utc}&to={next_utc}" if keys else "from={date}&to={next_date}"
    return Feed(project, url=f"{api.url}/?{query}", columns={"n": "int"}, **keys)


def each(numbers):
    return [{"n": n} for n in numbers]


@pytest.mark.parametrize("days", [DAYS, DAYS[:1]], ids=["two days", "one day"])
@pytest.mark.parametrize(
    "serve",
    [
        pytest.param(lambda start, end: each(range(start, end + 1)), id="records"),
        pytest.param(lambda start, end: each(7 for day in range(start, end + 1) if day > 115), id="equal records"),
        pytest.param(lambda start, end: each([sum(range(start, end + 1))]), id="a total"),
        pytest.param(lambda start, end: each(range(start, 130)), id="no end"),
        pytest.param(lambda start, end: each(range(100, end)), id="no start"),
    ],
)
def test_an_included_end_is_found_in_records_with_no_date(project, api, serve, days):
    assert all("end of a range" in refusal(result) for result in ranged(project, api, serve).fetch(*days))


@pytest.mark.parametrize("hours", [["2025-05-01T10Z"], ["2025-05-01T10Z", "2025-05-01T11Z", "2025-05-01T12Z"]])
def test_a_record_on_the_hour_is_not_in_two_hours(project, api, hours):
    def serving(is_in):
        serve = lambda start, end: each(int(at * 10) for at in (10.5, 11, 12.5) if start <= at and is_in(at, end))  # noqa: E731
        return ranged(project, api, serve, every="hour")

    assert "end of a range" in refusal(serving(operator.le).fetch(*hours)[0])
    assert serving(operator.lt).ids_by_day(*hours)[0] == [105]


@pytest.mark.parametrize(
    "serve",
    [
        pytest.param(lambda start, end: each(range(start, end)), id="records"),
        pytest.param(lambda start, end: each([0, sum(range(start, end))]), id="totals"),
        pytest.param(lambda start, end: each([0, start]) if start < end else Answer(status=400), id="400"),
        pytest.param(lambda start, end: each([0, start]) if start < end else Answer(status=500), id="500"),
        pytest.param(lambda start, end: each([0, start if start < end else 999]), id="a default range"),
        pytest.param(lambda start, end: each([0, *range(start, max(end, start + 1))]), id="at least a day"),
        pytest.param(lambda start, end: each([0, end]), id="a closing balance"),
        pytest.param(lambda start, end: each([0, start]), id="an opening balance"),
    ],
)
def test_an_api_that_leaves_out_the_end_may_answer_an_empty_range_in_any_way(project, api, waits, serve):
    expected = [[record["n"] for record in serve(day, day + 1)] for day in (121, 122)]

    assert (ranged(project, api, serve).ids_by_day(*DAYS), waits) == (expected, [])


@pytest.mark.parametrize(
    ("result", "ids"),
    [
        ("[{'id': day.day}]", [2, 3, 4, 5]),
        ("[{'id': day.day}, {'id': day.day - 1}]", [2, 3, 4, 5]),
        ("{2: [{'id': 90000}, {'id': 90000}], 3: [], 4: [{'id': 4}]}.get(day.day)", [4, 90000, 90000]),
    ],
    ids=["its own", "overlapping", "a late edit, then nothing"],
)
def test_a_function_that_captures_a_days_changes_is_called_for_the_days_with_no_run(project, result, ids):
    project.write("shop.py", f"def read(day):\n    return [{{'id': 1}}] if day.day == 1 else {result}\n")
    feed = Feed(project, python="shop:read", capture="changes", cursor="id", columns={"id": "int"})

    assert feed.ids(feed.one("2025-05-05", previous=feed.one(DAYS[0]))) == ids


@pytest.mark.parametrize("days", [DAYS, DAYS[:1]], ids=["two days", "one day"])
@pytest.mark.parametrize("name", ["since", "created_at_min", "created[gte]"])
def test_a_request_with_a_start_and_no_end_fails(project, api, name, days):
    api.answer = lambda asked: [{"id": n} for n in (0, 1, 2, 3) if f"2025-05-0{n}" >= asked.query[name]]
    source = {"url": f"{api.url}/?{name}={{date}}", "columns": {"id": "int"}}

    assert all("no end" in refusal(result) for result in Feed(project, **source).fetch(*days))
    assert Feed(project, **source, allow_duplicates=True).ids_by_day(*DAYS) == [[1, 2, 3], [2, 3]]


@pytest.mark.parametrize(("name", "length"), [("start", 1), ("start", 7), ("open_on", 90)])
def test_a_start_may_have_a_length_and_a_list_may_shrink(project, api, name, length):
    def answer(asked):
        first = datetime.fromisoformat(asked.query[name]).timetuple().tm_yday
        return each(range(first, min(130, first + length)))

    api.answer = answer
    feed = Feed(project, url=f"{api.url}/?{name}={{date}}", columns={"n": "int"})

    assert [ids[0] for ids in feed.ids_by_day(*DAYS)] == [121, 122]


@pytest.mark.parametrize(
    "serve",
    [
        pytest.param(lambda days: each([sum(days)]), id="a total"),
        pytest.param(lambda days: each([sum(days)] if days else []), id="a total, or nothing"),
        pytest.param(lambda days: [{"n": day, "row": row} for row, day in enumerate(days)], id="numbered records"),
    ],
)
def test_an_included_end_is_found_though_nothing_happened_after_the_last_day(project, api, serve):
    feed = ranged(project, api, lambda start, end: serve(range(start, min(end, 122) + 1)))

    assert all("end of a range" in refusal(result) for result in feed.fetch(*DAYS))


@pytest.mark.parametrize(("record", "is_refused"), [({}, False), ({"at": DAYS[0]}, False), ({"at": DAYS[1]}, True)])
def test_a_fixed_answer_serves_one_day_unless_it_names_another(project, api, record, is_refused):
    api.answer = lambda asked: [{"id": 1} | record, {"id": 2}]
    source = {"url": api.url + "/?day={date}", "columns": {"id": "int"}}
    project.configure(start=DAYS[0], end=DAYS[1], sources={"orders": source})

    assert bool(project.run(DAYS[0])["failed"]) is is_refused
    assert "ignore the date" in project.run(DAYS[0 if is_refused else 1])["failed"][0]["error"]


def between(project, inclusive, more="", **keys):
    project.write(
        "vendor.py",
        f"""
        import pandas as pd

        def fetch(start, end):
            at = pd.date_range("2025-05-01", periods=5, freq="{"h" if "every" in keys else "D"}", tz="Europe/Rome")
            rows = pd.DataFrame({{"id": range(1, 6), "at": at}})
            return rows[rows["at"].between(start, end, "{inclusive}"){more}]
        """,
    )
    return Feed(project, "Europe/Rome", python="vendor:fetch", columns={"id": "int", "at": "timestamptz"}, **keys)


@pytest.mark.parametrize(
    ("keys", "periods"), [({}, DAYS), ({"every": "hour"}, ("2025-05-01T00+02:00", "2025-05-01T01+02:00"))]
)
def test_a_function_that_includes_its_end_fails(project, keys, periods):
    assert all("include its `end`" in refusal(each) for each in between(project, "both", **keys).fetch(*periods))
    assert between(project, "left", **keys).ids_by_day(*periods) == [[1], [2]]
    assert between(project, "both", date_column="at", **keys).ids_by_day(*periods) == [[1], [2]]
    assert between(project, "both", allow_duplicates=True, **keys).ids_by_day(*periods) == [[1, 2], [2, 3]]


def test_a_functions_periods_may_share_rows_of_any_date(project):
    assert between(project, "left", more=" | (rows.id < 3)").ids_by_day(*DAYS) == [[1, 2], [1, 2]]


@pytest.mark.parametrize(("last", "is_open"), [("end or '9999'", True), ("end or start", False)])
def test_a_function_whose_optional_end_leaves_the_range_open_fails(project, last, is_open):
    rows = "[{'id': n, 'day': f'2025-05-0{n}'} for n in (1, 2, 3)]"
    body = f"return [row for row in {rows} if str(start) <= row['day'] <= str({last})]"
    project.write("vendor.py", f"def fetch(start=None, end=None):\n    {body}\n")
    feed = Feed(project, python="vendor:fetch", columns=COLUMNS)

    if is_open:
        assert all("no `end`" in refusal(each) for each in feed.fetch(*DAYS))
    else:
        assert feed.ids_by_day(*DAYS) == [[1], [2]]


@pytest.mark.parametrize("parameters", ["since", "start", "updated_after"])
@pytest.mark.parametrize(
    ("test", "is_open"), [("row['day'] >= str(day)", True), ("row['last'] >= str(day) >= row['day']", False)]
)
def test_a_function_with_a_start_and_no_end_fails(project, parameters, test, is_open):
    rows = [{"id": 1, "day": DAYS[0], "last": DAYS[1]}, {"id": 2, "day": DAYS[1], "last": DAYS[1]}]
    project.write(
        "shop.py", f"def read({parameters}):\n    day = {parameters}\n    return [row for row in {rows} if {test}]\n"
    )
    feed = Feed(project, python="shop:read", columns=COLUMNS)

    if is_open:
        assert all("no end" in refusal(result) for result in feed.fetch(*DAYS))
    else:
        assert feed.ids_by_day(*DAYS) == [[1], [1, 2]]


def later_rows(project, test, parameters="start, end", row="{'id': n, 'day': f'2025-05-0{n}'}", **keys):
    project.write("shop.py", f"def read({parameters}):\n    return [{row} for n in (1, 2, 4) if {test}]\n")
    return Feed(project, python="shop:read", columns={"id": "int"}, **keys)


@pytest.mark.parametrize("parameters", ["start, end", "start"])
@pytest.mark.parametrize("days", [DAYS, DAYS[:1], DAYS[1:], ("2025-05-02", "2025-05-03"), ("2025-04-28",)], ids=str)
def test_a_function_that_ignores_its_end_fails(project, days, parameters):
    test = "f'2025-05-0{n}' >= str(start)[:10]"

    assert all("no end" in refusal(each) for each in later_rows(project, test, parameters).fetch(*days))
    assert later_rows(project, test, parameters, allow_duplicates=True).ids_by_day(*DAYS) == [[1, 2, 4], [2, 4]]


def test_an_ignored_end_is_found_in_rows_with_no_date(project):
    feed = later_rows(project, "f'2025-05-0{n}' >= str(start)[:10]", row="{'id': n}")

    assert all("no end" in refusal(each) for each in feed.fetch(*DAYS))


@pytest.mark.parametrize(
    ("test", "ids"), [("True", [[1, 2, 4]] * 2), ("start.month == 5 and n >= start.day", [[1, 2, 4], [2, 4]])]
)
def test_a_functions_list_may_stand_still_or_shrink(project, test, ids):
    assert later_rows(project, test, row="{'id': n, 'due': '2025-06-01'}").ids_by_day(*DAYS) == ids
