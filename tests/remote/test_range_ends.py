"""A row at the edge of a period is published once."""

import operator
from datetime import datetime

import pytest

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.sources.database.bounds import check_bounds
from tests.support.api import Answer
from tests.support.remote import Feed, refusal

DAYS = ("2025-05-01", "2025-05-02")
COLUMNS = {"id": "int", "day": "date"}


def orders(project, database, where, **keys):
    database.run("create table if not exists t (id int, day date); delete from t")
    database.run("insert into t values (1, '2025-05-01'), (2, '2025-05-02'), (3, '2025-05-03'), (4, '2025-05-04')")
    return Feed(project, database=database.url, query=f"select * from t where {where}", columns=COLUMNS, **keys)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("day between :start and :end", "count twice"),
        ("day >= date(:start) and :end >= day", "count twice"),
        ("day > :start and day < :end", "in no period"),
        ("day >= :start", "no upper bound"),
    ],
)
def test_bounds_that_double_or_drop_rows_are_refused(project, database, where, cause):
    error = refusal(orders(project, database, where).one(DAYS[0]))

    assert cause in error
    assert "day >= :start and day < :end" in error


@pytest.mark.parametrize(
    ("where", "keys", "ids"),
    [
        ("day between :start and :end", {"date_column": "day"}, [[1], [2]]),
        ("(id = 1 or id > 1) and day >= :start and day < :end", {}, [[1], [2]]),
        ("day >= :start and day < date(:start, '+1 day')", {}, [[1], [2]]),
        ("day = :start", {}, [[1], [2]]),
        ("not day <= :start and day <= :end", {}, [[2], [3]]),
        ("day <= :start", {}, [[1], [1, 2]]),
        ("not day < :start", {}, [[1, 2, 3, 4], [2, 3, 4]]),
    ],
)
def test_other_bounds_are_taken_as_written(project, sqlite, where, keys, ids):
    assert orders(project, sqlite, where, **keys).ids_by_day(*DAYS) == ids


@pytest.mark.parametrize(
    ("end", "dialect", "grain"),
    [
        (":start + interval '1 day'", "postgres", Grain.DAY),
        ("(:start + '24 hours'::interval)::date", "postgres", Grain.DAY),
        (":start::date + 7", "postgres", Grain.WEEK),
        ("date_add(:start, interval 1 month)", "mysql", Grain.MONTH),
        ("date(:start, '+1 day')", "sqlite", Grain.DAY),
    ],
)
def test_a_period_after_the_start_is_the_end(end, dialect, grain):
    for where in (f"day between :start and {end}", f"day >= :start and day <= {end}"):
        with pytest.raises(PartitaError, match="count twice"):
            check_bounds(f"select * from t where {where}", dialect, False, grain)
        check_bounds(f"select * from t where {where} - interval '1' second", dialect, False, grain)
        check_bounds(f"select * from t where {where}", dialect, False, Grain.YEAR)
    check_bounds(f"select * from t where day >= :start and day < {end}", dialect, False, grain)


def test_an_or_that_bypasses_the_bounds_is_refused(project, sqlite):
    feed = orders(project, sqlite, "id = 4 or id < 4 and day >= :start and day < :end")

    assert "in every period" in refusal(feed.one(DAYS[0]))


def test_a_bounded_capture_of_changes_covers_the_days_with_no_run(project, database):
    feed = orders(project, database, "day >= :start and day < :end", capture="changes", cursor="day")

    assert feed.ids(feed.one("2025-05-04", previous=feed.one(DAYS[0]))) == [2, 3, 4]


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


@pytest.mark.parametrize("where", ["day = :start", "day <= :start", "day = :start or id = 3"])
def test_a_capture_of_one_day_at_a_time_covers_the_days_with_no_run(project, database, where):
    feed = orders(project, database, where, capture="changes", cursor="day")
    first = feed.one(DAYS[0])

    caught_up = feed.one("2025-05-04", previous=first)

    assert sorted(feed.ids(first) + feed.ids(caught_up)) == [1, 2, 3, 4]
    assert feed.one("2025-05-04", previous=caught_up) == caught_up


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


@pytest.mark.parametrize("where", ["day = :start", "date(:start) = day"])
@pytest.mark.parametrize("keys", [{}, {"date_column": "day"}, {"capture": "changes", "cursor": "day"}], ids=str)
def test_one_day_is_not_published_as_its_month(project, database, where, keys):
    assert "only the first day" in refusal(orders(project, database, where, every="month", **keys).one("2025-05"))


def test_a_month_may_be_named_by_its_first_day(project, postgres):
    def ids(where):
        return orders(project, postgres, where, every="month").ids_by_day("2025-05")

    assert ids("date_trunc('month', day) = :start::date and 'a:b%' like 'a%'") == [[1, 2, 3, 4]]
    assert ids("day between :start and :start") == ids("id = 1 and day = :start") == [[1]]
    for fields, cause in (("max(id) id", "only the first day"), ("min(id) id, clock_timestamp() at", None)):
        query = f"select {fields} from t where day = :start::date"
        result = Feed(project, database=postgres.url, query=query, every="month", columns={"id": "int"}).one("2025-05")
        assert cause in refusal(result) if cause else result.digest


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


def in_sqlite(project, sqlite, where, type_, *times):
    sqlite.run(f"create table t (id, at); insert into t values {str(list(enumerate(times, 1)))[1:-1]}")
    query = f"select * from t where {where}"
    return Feed(project, "Europe/Rome", database=sqlite.url, query=query, columns={"id": "int", "at": type_})


@pytest.mark.parametrize("where", ["at >= :start and at < :end", "date(at) = :start"])
def test_sqlite_files_no_instant_under_the_day_that_it_is_written_with(project, sqlite, where):
    times = "2025-05-01T23:00:00Z", "2025-05-02T10:00:00Z", "2025-05-03T10:00:00Z"
    feed = in_sqlite(project, sqlite, where, "timestamptz", *times)

    assert all("`date_column: at`" in refusal(each) for each in feed.fetch(*DAYS))
    assert feed.ids_by_day("2025-05-03") == [[3]]


def test_sqlite_files_no_date_under_the_day_before(project, sqlite):
    feed = in_sqlite(project, sqlite, "at >= datetime(:start) and at < datetime(:end)", "date", *DAYS)

    assert "as written" in refusal(feed.one(DAYS[0]))


def test_sqlite_may_give_a_day_all_the_rows_up_to_its_end(project, sqlite):
    assert in_sqlite(project, sqlite, "at < :end", "date", *DAYS).ids_by_day(*DAYS) == [[1], [1, 2]]


def test_postgres_files_no_date_in_text_under_the_day_before(project, postgres):
    postgres.run("create table t (id int, day text); insert into t values (1, '2025-05-01'), (2, '2025-05-02')")

    def feed(where):
        return Feed(project, database=postgres.url, query=f"select * from t where {where}", columns=COLUMNS)

    assert "as written" in refusal(feed("day >= :start::text and day < :end::text").one(DAYS[0]))
    assert feed("day::date >= :start and day::date < :end").ids_by_day(*DAYS) == [[1], [2]]


@pytest.mark.parametrize(
    "where",
    [
        "at between :start and :end - interval '1 second'",
        "at >= :start and at <= (:end - interval '1 second')",
        "at >= :start and at < :start + interval '24 hours'",
    ],
)
def test_an_end_that_is_nearly_the_days_fails_where_it_loses_a_row(project, postgres, where):
    postgres.run("create table t (id int, at timestamptz)")
    postgres.run("insert into t values (1, '2025-10-25 23:59:59+02'), (2, '2025-10-26 23:59:59.5+01')")
    query = f"select * from t where {where}"
    feed = Feed(project, "Europe/Rome", database=postgres.url, query=query, columns={"id": "int"})

    assert feed.ids_by_day("2025-10-25") == [[1]]
    assert "at < :end" in refusal(feed.one("2025-10-26"))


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


def readings(project, database, where, **keys):
    database.run(
        "create table t (id int, taken timestamp, day date); insert into t values "
        "(1, '2025-05-01 00:00:00', '2025-05-01'), (2, '2025-05-01 00:30:00', '2025-05-01')"
    )
    return Feed(project, database=database.url, query=f"select * from t where {where}", columns={"id": "int"}, **keys)


@pytest.mark.parametrize("where", ["taken = :start", "taken = date(:start)"])
def test_midnight_is_not_published_as_its_day(project, database, where):
    assert "only the first instant of the day" in refusal(readings(project, database, where).one(DAYS[0]))


def test_the_full_hour_is_not_published_as_its_hour(project, postgres):
    feed = readings(project, postgres, "taken = :start", every="hour")

    assert "only the first instant of the hour" in refusal(feed.one("2025-05-01T00Z"))


@pytest.mark.parametrize("where", ["day = :start", "date(taken) = :start", "date(taken) = date(:start)"])
def test_a_day_may_be_named_by_its_date(project, database, where):
    assert readings(project, database, where).ids_by_day(*DAYS) == [[1, 2], None]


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


@pytest.mark.parametrize("keys", [{}, {"date_column": "day"}], ids=str)
@pytest.mark.parametrize("where", ["day > :start and day <= :end", "date(:start) < day and :end >= day"])
def test_a_date_is_not_filed_under_the_day_before(project, database, where, keys):
    feed = orders(project, database, where, **keys)

    assert all("under the day before" in refusal(each) for each in feed.fetch("2025-05-03", "2025-05-04"))


def test_a_range_may_include_its_end_while_no_row_lies_on_an_edge(project, postgres):
    feed = readings(project, postgres, "taken > :start and taken <= :end")
    postgres.run("delete from t where id = 1")

    assert feed.ids_by_day(DAYS[0]) == [[2]]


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
