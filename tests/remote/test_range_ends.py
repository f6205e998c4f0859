"""A row at the edge of a period is published once."""

import pytest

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
        ("day = :start", {}, [[1], [2]]),
        ("day > :start and day <= :end", {}, [[2], [3]]),
        ("day <= :start", {}, [[1], [1, 2]]),
        ("not day < :start", {}, [[1, 2, 3, 4], [2, 3, 4]]),
    ],
)
def test_other_bounds_are_taken_as_written(project, sqlite, where, keys, ids):
    assert orders(project, sqlite, where, **keys).ids_by_day(*DAYS) == ids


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


def test_an_api_that_ignores_the_date_fails_a_week_and_not_a_long_weekend(project, api):
    api.answer = lambda asked: [{"id": 1}, {"id": 2}]
    week = [f"2025-05-0{day}" for day in range(1, 8)]
    source = {"url": api.url + "/?dtae={date}", "columns": {"id": "int"}}

    assert ["ignore the date" in refusal(each) for each in Feed(project, **source).fetch(*week)] == [True] * 7
    assert Feed(project, **source).ids_by_day(*week[:4]) == [[1, 2]] * 4
    assert Feed(project, **source, allow_duplicates=True).ids_by_day(*week) == [[1, 2]] * 7
