"""A reply that shows signs of more records does not pass for all of them."""

import pytest

from tests.remote.paged_api import CURSOR, DAY, orders, page
from tests.support.api import Answer
from tests.support.remote import Feed, refusal


@pytest.mark.parametrize("paging", [None, "link", CURSOR], ids=["unset", "link", "cursor"])
@pytest.mark.parametrize(
    "signs",
    [
        {"nextRecordsUrl": "/2", "done": False},
        {"done": False},
        {"next": "/2"},
        {"paging": {"next": {"after": "b"}}},
        {"_links": {"next": {"href": "/2"}}},
        {"links": [{"rel": "self", "href": "/1"}, {"rel": "next", "href": "/2"}]},
        {"continuationToken": "b"},
        {"continuation_key": "b"},
        {"is_more": True},
        {"offset": "itr5/rec2"},
        {"isLast": False},
        {"total": 5},
        {"total": {"value": 5, "relation": "eq"}},
        {"@iot.count": 5},
        {"@iot.nextLink": "/2"},
        {"hydra:view": {"hydra:next": "/2"}},
        {"meta": {"total_count": "5"}},
        {"page": 1, "total_pages": 3},
        {"status": 206, "headers": {"Content-Range": "items 0-1/5"}},
        {"status": 206, "headers": {"Content-Range": "0-1/*"}},
        {"headers": {"Content-Range": "0-1/5"}},
        {"headers": {"X-Total-Count": 5}},
        {"headers": {"X-Next-Page": 2}},
    ],
    ids=str,
)
def test_a_last_page_that_shows_more_fails_the_day_and_names_the_setting(project, api, paging, signs):
    api.script(page(1, 2, **signs))

    assert "`paging" in refusal(orders(project, api, paging=paging).one(DAY))


@pytest.mark.parametrize(
    ("keys", "envelope"),
    [
        ({}, {"next": None, "_links": {"next": {"href": None, "title": "Next"}}, "done": True, "offset": 0}),
        ({}, {"next_cursor": "b", "has_more": False}),
        ({}, {"count": 2, "summary": {"total": 900}, "total_pages": 1}),
        ({}, {"status": 206, "headers": {"Content-Range": "items 0-1/2"}}),
        ({"paging": "link"}, {"included": [{"next": "visit", "done": False}], "nextSyncToken": "b"}),
        ({"paging": "none"}, {"next": "/2025-05-02"}),
        ({"total": "none"}, {"total": 900}),
    ],
    ids=str,
)
def test_a_whole_reply_is_not_taken_for_a_part(project, api, keys, envelope):
    api.script(page(1, 2, **envelope))

    assert orders(project, api, **keys).ids_by_day(DAY) == [[1, 2]]


def test_a_total_that_sums_a_field_is_no_count(project, api):
    api.script({"data": [{"id": 1, "amount": 400}, {"id": 2, "amount": 500}], "total": 900})

    assert orders(project, api).ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize("key", ["totalOrders", "order_count", "numOrders"])
def test_a_count_that_is_named_for_the_records_must_be_reached(project, api, key):
    api.script({"data": [{"order_id": 1}], key: 5})

    assert key in refusal(orders(project, api, columns={"order_id": "int"}).one(DAY))


def test_a_count_of_something_else_is_no_count_of_records(project, api):
    api.script({"data": [{"id": 1, "shop_id": 1}], "totalShops": 5, "totalAmount": 900})

    assert orders(project, api).ids_by_day(DAY) == [[1]]


@pytest.mark.parametrize(("query", "envelope"), [("", {"limit": 2, "offset": 0, "count": 2}), ("?per_page=2", {})])
def test_a_full_page_fails_until_paging_is_set(project, api, query, envelope):
    api.script(page(1, 2, **envelope))

    assert "`paging: none`" in refusal(orders(project, api, query).one(DAY))
    assert orders(project, api, query, paging="none").ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize("envelope", [{"limit": 3}, {"total": 2}, {"has_more": False}, {"next": None}], ids=str)
def test_a_page_that_is_short_or_says_that_it_is_all_needs_no_paging(project, api, envelope):
    api.script(page(1, 2, **{"limit": 2} | envelope))

    assert orders(project, api).ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize(
    "envelope",
    [
        {"pagination": {"cursor": "eyJiIjp"}},
        {"meta": {"after_cursor": "eyJiIjp"}},
        {"page_token": "eyJiIjp"},
        {"next_starting_after": "b"},
        {"partial": True},
        {"result_info": {"total_count": 4}},
        {"page_context": {"has_more_page": True}},
        {"pager": {"total": 4}},
        {"pagingInfo": {"totalCount": 4}},
        {"rowCount": 4},
        {"moreResult": True},
        {"manifest": {"truncated": True}},
        {"resultSetMetaData": {"numRows": 4}},
        {"hasMore": "Y"},
        {"nextPageExists": True},
        {"endOfRecords": False},
        {"next_page_info": "eyJiIjp"},
        {"Marker": "eyJiIjp"},
        {"totalMatches": 4},
        {"TotalRecordCount": 4},
        {"iTotalDisplayRecords": 4},
        {"recordsFiltered": 4},
        {"limitReached": True},
        {"jobComplete": False},
        {"complete": False},
        {"is_incomplete": True},
        {"pages": {"page": 1, "per_page": 50, "total_pages": 3}},
        {"records": {"totalRecords": 4, "currentPageSize": 2}},
        {"list_metadata": {"before": None, "after": "user_2"}},
        {"scroll_param": "25b649f7-4d33"},
    ],
    ids=str,
)
def test_a_first_page_does_not_pass_for_all_where_paging_was_forgotten(project, api, envelope):
    api.script(page(1, 2, **envelope))

    assert "`paging" in refusal(orders(project, api).one(DAY))


@pytest.mark.parametrize(
    "envelope", [{"limitReached": False}, {"jobComplete": True}, {"_shards": {"failed": 0}}], ids=str
)
def test_a_reply_that_was_not_cut_short_may_still_have_a_next_page(project, api, envelope):
    api.script(page(1, next="b", **envelope), page(2, **envelope))

    assert orders(project, api, paging={"cursor": "next", "param": "after"}).ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize("paging", [None, "link"], ids=["unset", "link"])
@pytest.mark.parametrize(
    "signs",
    [
        {"links": {"last": "/?page=3"}},
        {"_links": {"first": {"href": "/?page=0"}, "last": {"href": "/?page=1"}}},
        {"links": [{"rel": "last", "href": "/?page%5Boffset%5D=2"}]},
        {"headers": {"Link": '</?page=3>; rel="last"'}},
        {"links": {"self": "/orders/page/1", "last": "/orders/page/3"}},
        {"remaining": 2},
        {"numremaining": 3},
        {"meta": {"records_remaining": 7}},
        {"summary": {"total_count": 5}},
        {"paging": {"cursors": {"before": "MTAx", "after": "NDMy"}}},
    ],
    ids=str,
)
def test_a_lone_sign_of_more_fails_the_day(project, api, paging, signs):
    api.script(page(1, 2, **signs))

    assert "`paging" in refusal(orders(project, api, paging=paging).one(DAY))


@pytest.mark.parametrize(
    "envelope",
    [
        {"links": {"first": "/?page=1", "last": "/?page=1"}},
        {"links": {"self": "/?offset=0", "last": "/?offset=0&limit=50"}},
        {"links": {"last": "/?before=end"}, "last": "2025-05-01"},
        {"remaining": 0},
        {"remaining": 4999, "next": None},
        {"meta": {"limit": 5000, "remaining": 4999, "reset": 60}},
        {"rate": {"remaining": 4999}, "headers": {"X-RateLimit-Remaining": 4999}},
        {"summary": {"total_count": 2, "total_items": 9}},
        {"shop": {"summary": {"total_count": 9}}},
    ],
    ids=str,
)
def test_what_only_looks_like_a_sign_of_more_is_none(project, api, envelope):
    api.script(page(1, 2, **envelope))

    assert orders(project, api).ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize("remaining", [(2, 0), (4, 2), (99, 98)], ids=["after", "from here", "quota"])
def test_pages_that_were_all_read_may_name_the_last_and_what_remains(project, api, remaining):
    links = {"last": "/?page=2"}
    first = page(1, 2, meta={"following": "b"}, links=links, remaining=remaining[0])
    api.script(first, page(3, 4, links=links, remaining=remaining[1]))

    assert orders(project, api, paging=CURSOR).ids_by_day(DAY) == [[1, 2, 3, 4]]


@pytest.mark.parametrize("paging", ["link", CURSOR], ids=["link", "cursor"])
@pytest.mark.parametrize("size", [1, 2])
def test_a_lone_full_page_is_all_only_if_the_api_would_name_the_next(project, api, paging, size):
    def naming(asked):
        is_cut = (limit := int(asked.query["limit"])) < size
        signs = {"meta": {"following": "b"}, "headers": {"Link": "</2>; rel=next"}} if is_cut else {}
        return page(*range(min(limit, size)), **signs)

    feed = orders(project, api, f"?limit={size}", paging=paging)

    api.answer = lambda asked: page(*range(int(asked.query["limit"])))
    assert "there may be more" in refusal(feed.one(DAY))
    api.answer = naming
    assert feed.ids_by_day(DAY) == [[*range(size)]]


@pytest.mark.parametrize("paging", ["link", {"cursor": "meta.following", "param": "after"}], ids=["link", "cursor"])
def test_a_page_may_be_full_at_the_servers_own_limit(project, api, paging):
    feed = orders(project, api, "?limit=500", paging=paging)

    api.answer = lambda asked: page(*range(min(100, int(asked.query["limit"]))))
    assert "there may be more" in refusal(feed.one(DAY))
    signs = {"meta": {"following": "b"}, "headers": {"Link": "</2>; rel=next"}}
    for smaller in page(*range(50), **signs), page(*range(100)), Answer(status=400):
        api.script(page(*range(100)), smaller)
        assert orders(project, api, "?limit=500", paging=paging, allow_duplicates=True).ids_by_day(DAY) == [
            [*range(100)]
        ]


def test_num_results_counts_the_records(project, api):
    api.script({"rows": [{"id": 1}], "num_results": 9})

    assert "count 9 records" in refusal(Feed(project, url=api.url, records="rows", columns={"id": "int"}).one())


@pytest.mark.parametrize("keys", [{}, {"total": "total.value", "paging": {"offset": "from"}}], ids=str)
def test_a_count_that_is_only_a_lower_bound_confirms_nothing(project, api, keys):
    api.script(page(1, 2, total={"value": 2, "relation": "gte"}), Answer(status=400))
    assert "stopped counting" in refusal(orders(project, api, **keys).one(DAY))
    api.script(page(1, 2, total={"value": 2, "relation": "eq"}), Answer(status=400))
    assert orders(project, api, **keys).ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize(
    ("records", "count"),
    [
        ("transactions", "total_transactions"),
        ("transactions", "transactions_total"),
        ("transactions", "count_transactions"),
        ("transactions", "total_count_of_transactions"),
        ("transactions", "summary.total_transactions"),
        ("transactions.data", "total_transactions"),
        ("transactionList", "totalTransactions"),
        ("addresses", "address_count"),
        ("numbers", "total_numbers"),
    ],
)
def test_a_count_that_is_named_for_the_key_of_the_records_must_be_reached(project, api, records, count):
    feed = orders(project, api, records=records)

    api.script(_at(records, [{"id": 1}, {"id": 2}]) | _at(count, 5))
    assert "seems to count 5 records, but 2" in refusal(feed.one(DAY))
    api.script(_at(records, [{"id": 1}, {"id": 2}]) | _at(count, 2))
    assert feed.ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize(
    ("records", "other"),
    [
        ("payments", {"payments_total": 900}),
        ("payments", {"payment_total": 950, "payments_number": 7}),
        ("items", {"summary": {"total_items": 9}}),
        ("account.payments", {"total_accounts": 9}),
    ],
    ids=str,
)
def test_a_number_that_is_named_for_the_records_need_not_count_them(project, api, records, other):
    api.script(_at(records, [{"id": 1, "amount": "400.50"}, {"id": 2, "amount": "499.50"}]) | other)

    assert orders(project, api, records=records).ids_by_day(DAY) == [[1, 2]]


def _at(path, value):
    key, _, rest = path.partition(".")
    return {key: _at(rest, value) if rest else value}


@pytest.mark.parametrize(
    "envelope",
    [
        {"moreDataAvailable": True},
        {"hasMoreOrders": True},
        {"properties": {"exceededTransferLimit": True}},
        {"numberMatched": 5},
        {"totalSetSize": "5"},
        {"totalPage": 3},
        {"pagination": {"totalAvailable": "5"}},
        {"paginationResult": {"totalNumberOfPages": 3}},
        {"meta": {"results": {"skip": 0, "total": 5}}},
        {"data_aggregate": {"aggregate": {"count": 5}}},
        {"NextContinuationToken": "b"},
        {"nextStartIndex": 2},
        {"$skipToken": "b"},
        {"headers": {"X-Pagination": '{"TotalCount": 5}'}},
        {"headers": {"X-Paging-TotalRecordCount": 5}},
        {"headers": {"Sforce-Locator": "MTAw"}},
        {"headers": {"x-ms-continuation-NextPartitionKey": "1!8!U21pdGg-"}},
        {"headers": {"X-SPARQL-MaxRows": 2}},
        {"resultTruncated": "true"},
        {"rows_truncated": 2},
        {"allData": False},
        {"sum_other_doc_count": 40},
        {"rows_before_limit_at_least": 900},
        {"StatusCode": "PartialData"},
        {"warnings": ["results truncated due to limit"]},
        {"page_total": 7},
        {"marker": 1234},
        {"headers": {"X-PW-TOTAL": 5}},
        {"headers": {"X-Shop-Total-Count": 5}},
    ],
    ids=str,
)
def test_a_lone_page_fails_on_the_words_of_a_key(project, api, envelope):
    api.script(page(1, 2, **envelope))

    assert "`paging: none`" in refusal(orders(project, api).one(DAY))
    assert orders(project, api, paging="none").ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize(
    "envelope",
    [
        {"hasMoreOrders": False, "has_more_before": True},
        {"hitCount": 2, "nextCursorMark": "b"},
        {"resultTruncated": "false", "allData": True, "sum_other_doc_count": 0, "rows_before_limit_at_least": 2},
        {"Status": "partial", "warnings": ["names are truncated"], "exceptions": ["2025-12-25"], "unreachable": []},
        {"record_locator": "ABC123", "page_total": 2},
        {"totalPage": 1, "nextStartIndex": 2},
        {"total_available": 900, "stats": {"total_amount": 900}},
        {"next_day_url": "/2025-05-02", "next_sync_token": "b"},
        {"stats": {"total": 9}, "shops_aggregate": {"aggregate": {"count": 9}}},
        {"shop": {"hasMoreBranches": True, "total_number": 9}},
        {"pages": {"page": 1, "per_page": 2, "total_pages": 1}, "book": {"total_pages": 300}},
        {"headers": {"X-PW-TOTAL": 2, "X-RateLimit-Total": 700, "X-Credits-Total": 90}},
        {"headers": {"X-Usage-Total": 700, "X-Calls-Total": 90}},
        {"headers": {"X-Pagination": '{"TotalCount": 2, "HasNext": false}', "Sforce-Locator": "null"}},
    ],
    ids=str,
)
def test_such_words_may_be_about_something_else_or_show_the_end(project, api, envelope):
    api.script(page(1, 2, **envelope))

    assert orders(project, api).ids_by_day(DAY) == [[1, 2]]


def test_a_search_that_did_not_time_out_may_still_fill_its_page(project, api):
    api.script(page(1, 2, timed_out=False))

    assert "as many records as its limit" in refusal(orders(project, api, "?limit=2").one(DAY))
    assert orders(project, api, "?limit=3").ids_by_day(DAY) == [[1, 2]]


def test_the_second_offset_may_give_the_same_records_with_new_links(project, api):
    def answer(asked):
        ids = range(5)[int(asked.query["offset"]) :][:2]
        return {"data": [{"id": id_, "pdf": f"/pdf?signed={len(api.asked)}"} for id_ in ids]}

    api.answer = answer

    assert orders(project, api, paging={"offset": "offset"}).ids_by_day(DAY) == [[0, 1, 2, 3, 4]]
