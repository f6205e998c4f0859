"""An answer for one day that holds rows of another."""

import pytest

from tests.support.api import Answer
from tests.support.remote import Feed, refusal

KEYS = {"date_column": "at", "columns": {"id": "int", "at": "timestamptz"}}
ROWS = [
    (1, "2025-05-01T12:00:00Z"),
    (2, "2025-05-01T13:00:00Z"),
    (3, "2025-05-02T01:00:00Z"),
    (4, "2025-05-02T12:00:00Z"),
]
RECORDS = [{"id": id_, "at": at} for id_, at in ROWS]


@pytest.fixture(params=["url", "python", "query"])
def asked(request, project):
    """A source that answers with the UTC day asked for and `days_after` more, in a pipeline of New York."""

    def create(days_after):
        if request.param == "url":
            api = request.getfixturevalue("api")
            api.answer = lambda asked: [
                row for row in RECORDS if 0 <= int(row["at"][8:10]) - int(asked.target[-2:]) <= days_after
            ]
            origin = {"url": api.url + "/{date}"}
        elif request.param == "python":
            rows = f"[row for row in {RECORDS} if 0 <= int(row['at'][8:10]) - day.day <= {days_after}]"
            project.write("vendor.py", f"def fetch(day):\n    return {rows}\n")
            origin = {"python": "vendor:fetch"}
        else:
            postgres = request.getfixturevalue("postgres")
            postgres.run(f"create table t (id int, at timestamptz); insert into t values {str(ROWS)[1:-1]}")
            test = f"(at at time zone 'UTC')::date - :start::date between 0 and {days_after}"
            origin = {"database": postgres.url, "query": f"select * from t where {test}"}
        return Feed(project, "America/New_York", **KEYS, **origin)

    return create


def test_rows_that_no_day_would_have_fail_the_answer_that_holds_them(asked):
    assert "the answer for 2025-05-01 lacks them" in refusal(asked(days_after=0).one("2025-05-02"))


@pytest.mark.parametrize("days", [["2025-05-01"], ["2025-05-01", "2025-05-02"]], ids=["alone", "with the next"])
def test_a_day_whose_evening_is_in_the_next_days_answer_is_not_published_short(asked, days):
    assert "the answer for 2025-05-01 lacks them" in refusal(asked(days_after=0).fetch(*days)[0])


def test_a_day_whose_morning_is_in_the_answer_before_is_not_published_empty(project, api):
    api.answer = lambda asked: [{"id": 1, "at": "2025-05-01T20:00:00Z"}] if asked.target.endswith("01") else []
    feed = Feed(project, "Asia/Tokyo", url=api.url + "/{date}", allow_empty=True, **KEYS)

    assert "the answer for 2025-05-02 lacks them" in refusal(feed.one("2025-05-02"))


@pytest.mark.parametrize("status", [202, 400, 404, 500, 503])
def test_a_day_does_not_need_an_answer_for_its_neighbours(project, api, waits, status):
    api.answer = lambda asked: RECORDS[:2] if asked.target.endswith("05-01") else Answer(status=status)

    assert (Feed(project, url=api.url + "/{date}", **KEYS).ids_by_day("2025-05-01"), waits) == ([[1, 2]], [])


def test_no_neighbour_is_asked_for_a_day_with_rows_at_both_edges(project, api):
    api.script([{"id": 1, "at": "2025-05-01T00:10:00Z"}, {"id": 2, "at": "2025-05-01T23:50:00Z"}])

    assert (Feed(project, url=api.url + "/{date}", **KEYS).ids_by_day("2025-05-01"), len(api.asked)) == ([[1, 2]], 1)


def test_rows_that_their_own_day_has_too_are_left_out(asked):
    assert asked(days_after=1).ids_by_day("2025-05-01", "2025-05-02") == [[1, 2, 3], [4]]


@pytest.mark.parametrize(("own", "is_lost"), [((3, 10), True), ((2, 10), True), ((2, 23), False)])
def test_as_many_rows_restate_a_day_only_if_they_have_its_times_and_ids(project, api, own, is_lost):
    id_, hour = own
    stray = {"id": 2, "at": "2025-05-02T23:00:00Z", "n": 1}
    api.script([RECORDS[0] | {"n": 1}, stray], [{"id": id_, "at": f"2025-05-02T{hour}:00:00Z", "n": 2}])
    feed = Feed(project, url=api.url + "/{date}", date_column="at", columns=KEYS["columns"] | {"n": "int"})

    result = feed.one("2025-05-01")

    assert "lacks them" in refusal(result) if is_lost else feed.ids(result) == [1]


def sums(project, postgres, zone, since=":start"):
    postgres.run(f"create table t (id int, at timestamptz); insert into t values {str(ROWS)[1:-1]}")
    day = f"(at at time zone '{zone}')::date"
    query = f"select {day} as day, sum(id) n from t where at >= {since} and at < :end group by 1"
    keys = {"date_column": "day", "columns": {"n": "int", "day": "date"}}
    return Feed(project, "America/New_York", database=postgres.url, query=query, **keys)


def test_a_sum_that_two_days_answers_split_between_them_fails(project, postgres):
    assert "no day would have them" in refusal(sums(project, postgres, "UTC").one("2025-05-01"))


@pytest.mark.parametrize("since", [":start", ":start - interval '6 hours'"])
def test_sums_by_the_pipelines_days_are_published_though_a_window_cuts_another(project, postgres, since):
    assert sums(project, postgres, "America/New_York", since).ids_by_day("2025-05-01", "2025-05-02") == [[6], [4]]
