"""An API that ignores the date is found out though no two of its replies are the same."""

import itertools
import uuid

import pytest

from tests.support.api import Answer
from tests.support.remote import Feed, refusal

DAYS = ("2025-05-01", "2025-05-02")
COUNT = itertools.count()
STAMPS = {
    "a time": lambda: {"as_of": f"2026-01-01T10:00:00.{next(COUNT):06}Z"},
    "an epoch": lambda: {"t": 1_767_225_600_000 + next(COUNT)},
    "a slow clock": lambda: {"at": f"2026-01-01 10:{next(COUNT) // 6:02}"},
    "a nested id": lambda: {"meta": {"ref": str(uuid.uuid4())}},
    "a counter": lambda: {"request_no": next(COUNT)},
}


def feed(project, api, **keys):
    return Feed(project, url=api.url + "/?day={date}", columns={"id": "int"}, **keys)


@pytest.mark.parametrize("days", [DAYS, DAYS[:1]], ids=["two days", "one day"])
@pytest.mark.parametrize("stamp", STAMPS)
def test_a_stamp_on_each_record_does_not_hide_that_the_date_is_ignored(project, api, monkeypatch, stamp, days):
    monkeypatch.setitem(globals(), "COUNT", itertools.count())
    api.answer = lambda asked: [{"id": n, "sold": "2019-03-01T09:00:00"} | STAMPS[stamp]() for n in (1, 2)]

    assert all("ignore the date" in refusal(each) for each in feed(project, api).fetch(*days))
    assert feed(project, api, allow_duplicates=True).ids_by_day(*days) == [[1, 2]] * len(days)


def test_nor_does_one_in_a_column_of_csv(project, api):
    def answer(asked):
        return Answer(f"id,served\n1,{uuid.uuid4()}\n2,{uuid.uuid4()}\n".encode(), headers={"Content-Type": "text/csv"})

    api.answer = answer

    assert "ignore the date" in refusal(feed(project, api, format="csv").one(DAYS[0]))


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param(lambda day: {"rate": 1.1 if day > "2025" else 1.2}, id="rates that stand still"),
        pytest.param(lambda day: {"opened": f"{day}T09:00:00"}, id="only their times differ"),
        pytest.param(lambda day: {"ref": str(uuid.uuid5(uuid.NAMESPACE_URL, day))}, id="only their ids differ"),
        pytest.param(lambda day: {"sales": 0}, id="nothing happened"),
    ],
)
def test_stamped_records_may_be_alike(project, api, fields):
    api.answer = lambda asked: [{"id": n} | fields(asked.query["day"]) | STAMPS["an epoch"]() for n in (1, 2)]

    assert feed(project, api).ids_by_day(*DAYS) == [[1, 2]] * 2


def test_only_the_first_page_may_be_the_same(project, api):
    def answer(asked):
        ids = {"1": [1], "2": [2 if asked.query["day"] > "2025" else 3]}.get(asked.query["p"], [])
        return [{"id": n} | STAMPS["a time"]() for n in ids]

    api.answer = answer

    assert feed(project, api, paging={"page": "p"}).ids_by_day(*DAYS) == [[1, 2]] * 2
