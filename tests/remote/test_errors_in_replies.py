"""Replies that come with a status of success, and say that they failed or are not ready."""

import pytest

from tests.remote.paged_api import DAY, PAGE, orders, page
from tests.support.remote import refusal


def test_a_reply_that_is_still_being_prepared_is_not_published(project, api):
    api.script(page(1, status=202))

    assert "202" in refusal(orders(project, api).one(DAY), transient=True)


def test_an_empty_list_of_pending_records_is_no_unfinished_job(project, api):
    api.script({"data": [{"id": 1}], "status": "pending"}, {"data": [], "status": "pending"})

    assert orders(project, api, "?status=pending&page=1", paging=PAGE).ids_by_day(DAY) == [[1]]


@pytest.mark.parametrize(
    "envelope",
    [
        {"message": "Invalid API key"},
        {"code": 40001, "msg": "token expired"},
        {"meta": {"message": "Rate limit exceeded"}},
        {"success": 0},
        {"Ack": "Failure"},
        {"retCode": 10006, "retMsg": "Too many visits!"},
        {"code": 40100, "message": "Requests made too frequently"},
        {"code": "51000", "msg": "Parameter instId error"},
        {"Response": "Error"},
        {"Status": "REQUEST_NOT_PROCESSED"},
        {"Status": "INVALID_REQUEST"},
        {"messages": {"resultCode": "Error"}},
        {"remark": "runtime error: Query ran out of memory"},
        {"Fault": {"type": "SystemFault"}},
    ],
    ids=str,
)
def test_an_empty_page_that_words_an_error_is_not_the_end(project, api, envelope):
    api.script(page(1, 2), page(**envelope))

    assert "reports an error" in refusal(orders(project, api, "?page=1", paging=PAGE).one(DAY))


@pytest.mark.parametrize(
    "message",
    ["Invalid page", "No records found, try again later", "No orders found, try again", "Fetched", "Page limit"],
)
def test_the_empty_page_after_the_last_may_have_a_message(project, api, message):
    api.script(page(1, 2), page(code=1, message=message))

    assert orders(project, api, "?page=1", paging=PAGE).ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize(
    "gap",
    [
        {"timed_out": True},
        {"_shards": {"total": 2, "successful": 1, "failed": 1}},
        {"responseHeader": {"partialResults": True}},
        {"incompleteSearch": True},
        {"unreachable": ["us-east1"]},
    ],
    ids=str,
)
def test_a_later_page_does_not_make_up_for_a_search_that_gave_up(project, api, gap):
    api.script(page(1, 2, **gap), page(5), page())

    assert "could not read" in refusal(orders(project, api, "?page=1", paging=PAGE).one(DAY))


@pytest.mark.parametrize(
    ("records", "reply"),
    [
        ("data", {"data": [{"id": 1}], "exception": "Code: 241. DB::Exception: Memory limit exceeded"}),
        ("data", {"data": [{"id": 1}], "exceptions": [{"errorCode": 427}]}),
        ("results.0.rows", {"results": [{"rows": [{"id": 1}], "error": {"code": "TooManyRows"}}]}),
    ],
)
def test_a_query_may_fail_after_its_first_rows(project, api, records, reply):
    api.script(reply)

    assert "reports an error" in refusal(orders(project, api, records=records).one(DAY))


@pytest.mark.parametrize(
    "envelope",
    [
        {"exceptions": [{"ExceptionDate": "2025-12-25"}]},
        {"exception": "NoException"},
        {"error": {"code": 0, "message": "Request processed"}},
        {"error": {"code": 200, "message": "Request completed successfully"}},
        {"errorCode": "0000", "errorMessage": "Operation successful"},
        {"recordsTotal": 500, "recordsFiltered": 2},
        {"store_locator": "https://shop.test/stores"},
    ],
    ids=str,
)
def test_a_whole_reply_may_word_its_success_or_count_what_a_filter_left_out(project, api, envelope):
    api.script(page(1, 2, **envelope))

    assert orders(project, api).ids_by_day(DAY) == [[1, 2]]


def test_an_error_with_no_records_may_have_a_code_of_zero(project, api):
    api.script(page(error={"code": 0, "message": "Undefined index"}))

    assert "reports an error" in refusal(orders(project, api).one(DAY))
