"""JSON that parses, and is not the whole list of records that it seems to be."""

import json
from datetime import UTC, datetime

import pytest

from partita.core.errors import UsageError
from tests.files.feed import Refused
from tests.support.project import failed

TEXTS = {"name": "text", "city": "text"}


def run(project, *pages, **keys):
    for number, page in enumerate(pages):
        project.write(f"pages/{number}.json", json.dumps({"data": [{"id": number}]} | page))
    source = {"path": "pages/*.json", "records": "data", "columns": {"id": "int"}} | keys
    project.configure(start="2025-05-01", sources={"orders": source})
    return failed(project.run())


@pytest.mark.parametrize(
    "more",
    [
        {"has_more": True},
        {"pageInfo": {"hasNextPage": True}},
        {"next": "/orders?page=2"},
        {"nextPageToken": "a"},
        {"done": False, "nextRecordsUrl": "/query/a-2000"},
        {"_links": {"next": {"href": "/orders?cursor=a"}}},
    ],
    ids=str,
)
def test_saved_pages_that_all_promise_more_fail(project, more):
    assert "the last one is missing" in run(project, more, more)["orders"]
    assert run(project, more, more, paging="none") == {}


@pytest.mark.parametrize("last", [{"has_more": False}, {"data": []}, {"refunds": {"has_more": True}}], ids=str)
def test_one_page_that_promises_nothing_is_the_last(project, last):
    assert run(project, {"has_more": True}, last, {"has_more": True}) == {}


@pytest.mark.parametrize(
    "page",
    [
        {"next": "/orders?day=2025-05-02"},
        {"nextPageToken": "a", "has_more": False},
        {"nextPageToken": "a", "data": []},
        {"next": None},
    ],
    ids=str,
)
def test_a_saved_page_may_name_a_next_and_be_the_last(project, page):
    assert run(project, {"nextPageToken": "z"}, page) == {}


def test_files_have_no_other_paging(project):
    with pytest.raises(UsageError, match="no pages to ask for"):
        run(project, {}, paging="link")


@pytest.mark.parametrize(
    "text",
    ['{"name": {"0": "a", "1": "b"}, "city": {"0": "x", "1": null}}', '{"name": ["a", "b"], "city": ["x", "y"]}'],
)
def test_json_by_columns_is_not_one_row(feed, text):
    with pytest.raises(Refused, match='orient="records"'):
        feed.rows("a.json", text, TEXTS)
    assert len(feed.rows("a.json", text, dict.fromkeys(TEXTS, "json"))) == 1
    assert len(feed.rows("a.json", f"[{text}]", TEXTS)) == 1


def test_one_record_may_have_an_object_in_a_text_column(feed):
    assert len(feed.rows("a.json", '{"name": "a", "city": {"en": "Rome"}}', TEXTS)) == 1


def test_pages_that_a_date_column_sorts_into_days_need_a_last_one_too(project):
    keys = {"date_column": "day", "missing": "skip", "columns": {"day": "date"}}
    pages = [{"data": [{"day": f"2025-05-0{day}"}], "has_more": True} for day in (1, 2)]
    project.now = datetime(2025, 5, 3, 6, tzinfo=UTC)

    for _ in ("read", "remembered"):
        assert "the last one is missing" in str(run(project, *pages, **keys))
    assert run(project, *pages, {"data": [], "has_more": False}, **keys) == {}
    assert project.query("select count(*) from orders") == [(2,)]
    assert run(project, *pages, {"data": [], "has_more": True}, paging="none", **keys) == {}


def test_an_object_in_the_place_of_a_list_of_one_is_not_read_as_null(feed):
    columns = {"id": "int", "amount": {"type": "int", "path": "pay.0.amount"}}
    records = '{"id": 1, "pay": [{"amount": 1}]}\n{"id": 2, "pay": {"0": {"amount": 2}}}\n{"id": 3, "pay": {}}\n'

    assert feed.rows("a.jsonl", records, columns) == [(1, 1), (2, 2), (3, None)]
    with pytest.raises(Refused, match="has no field 0"):
        feed.rows("a.jsonl", records + '{"id": 4, "pay": {"amount": 4}}\n', columns)
