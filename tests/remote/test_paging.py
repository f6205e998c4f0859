"""An API's records are published whole and once, or not at all."""

import pytest

from tests.support.api import Answer
from tests.support.remote import Feed, refusal

DAY = "2025-05-01"
CURSOR = {"cursor": "meta.following", "param": "after"}
PAGE = {"page": "page"}


def orders(project, api, query="", **keys):
    return Feed(project, **{"url": api.url + "/{date}" + query, "records": "data", "columns": {"id": "int"}} | keys)


def page(*ids, status=200, headers=None, **envelope):
    return Answer({"data": [{"id": id_} for id_ in ids], **envelope}, status, headers or {})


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
    ("paging", "answers"),
    [
        (CURSOR, [page(1, meta={"following": "b"}), page(2, headers={"Link": "</3>; rel=next"})]),
        (PAGE, [page(1, 2), page(next_cursor="b")]),
        (PAGE, [page(1, 2, totalCount=5), Answer(status=204)]),
        ({"offset": "skip"}, [page(1, 2), page(next_cursor="b")]),
        ({"offset": "skip"}, [page(1, 2, totalCount=5), Answer(status=204)]),
    ],
)
def test_paging_that_stops_early_fails_the_day(project, api, paging, answers):
    api.script(*answers)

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


def test_an_empty_page_that_names_the_next_number_is_not_the_end(project, api):
    def answer(asked):
        number = int(asked.query["page"])
        return page(*{1: [1, 2], 3: [3]}.get(number, []), next=f"?page={number + 1}")

    api.answer = answer

    assert orders(project, api, paging=PAGE).ids_by_day(DAY) == [[1, 2, 3]]


@pytest.mark.parametrize("query", ["", "?offset=0"])
@pytest.mark.parametrize("field", ["id", "amount"])
def test_an_offset_taken_for_a_page_number_fails_the_day(project, api, query, field):
    api.answer = lambda asked: {"data": [{field: n} for n in range(1, 6)][int(asked.query["offset"]) :][:2]}

    assert "overlap" in refusal(orders(project, api, query, paging={"page": "offset"}).one(DAY))


def test_a_record_that_comes_again_in_place_of_another_fails_though_the_total_agrees(project, api):
    api.script(page(1, 2, total=4, meta={"following": "b"}), page(3, 1, total=4))

    assert "overlap" in refusal(orders(project, api, paging=CURSOR, total="total").one(DAY))


@pytest.mark.parametrize(("keys", "envelope"), [({}, {"totalCount": 4}), ({"allow_duplicates": True}, {})])
def test_equal_records_without_an_id_may_lie_either_side_of_a_page_break(project, api, keys, envelope):
    api.script({"data": [{"n": 1}, {"n": 2}], **envelope}, {"data": [{"n": 2}, {"n": 3}], **envelope}, page())

    assert orders(project, api, paging=PAGE, columns={"n": "int"}, **keys).ids_by_day(DAY) == [[1, 2, 2, 3]]


@pytest.mark.parametrize("ids", [[1, 2, 3, 4, 5], [1]])
def test_pages_that_count_from_zero_fail_until_the_url_says_so(project, api, ids):
    api.answer = lambda asked: page(*ids[2 * int(asked.query["page"]) :][:2])

    assert "page=0" in refusal(orders(project, api, paging=PAGE).one(DAY))
    assert orders(project, api, "?page=0", paging=PAGE).ids_by_day(DAY) == [ids]


@pytest.mark.parametrize("zero", [page(1, 2), page(3), page(), Answer(status=400), Answer(status=500), {"error": "no"}])
def test_pages_that_count_from_one_may_answer_page_zero_in_any_way(project, api, waits, zero):
    api.answer = lambda asked: {"0": zero, "1": page(1, 2), "2": page(3)}.get(asked.query["page"], page())

    assert (orders(project, api, paging=PAGE).ids_by_day(DAY), waits) == ([[1, 2, 3]], [])


def records(*pages):
    return [*({"data": list(each)} for each in pages), page()]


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
    ("key", "second"),
    [("order_id", [(3, 0), (1, 0)]), ("orderId", [(2, 9), (3, 0)]), ("id", [(3, 0), (1, 9)])],
    ids=["named id", "named id, edited", "id, edited"],
)
def test_a_record_that_comes_again_is_known_by_its_id(project, api, key, second):
    api.script(*records(*([{key: id_, "n": n} for id_, n in each] for each in ([(1, 0), (2, 0)], second))))

    assert "overlap" in refusal(orders(project, api, "?page=1", paging=PAGE, columns={"n": "int"}).one(DAY))


@pytest.mark.parametrize(
    ("key", "ids"),
    [("order_id", [1, 1, 1, 2]), ("id", [1, 1, 1, 2]), ("shop_id", [1, 2, 1, 2]), ("shop_id", [1, 2, 3, 1])],
)
def test_records_may_share_the_id_of_what_they_belong_to(project, api, key, ids):
    rows = [{"n": n, key: id_} for n, id_ in enumerate(ids)]
    api.script(*records(rows[:2], rows[2:]))

    assert orders(project, api, "?page=1", paging=PAGE, columns={"n": "int"}).ids_by_day(DAY) == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    "envelope",
    [
        {"status": "OVER_QUERY_LIMIT"},
        {"status": "IN_PROGRESS"},
        {"status": "ERROR"},
        {"status": 500},
        {"Success": False},
        {"code": 429, "message": "Too many requests"},
        {"errcode": 45009, "errmsg": "limit"},
        {"errorMessages": ["timeout"]},
        {"error": {"code": 0, "message": "timeout"}},
        {"meta": {"error": "timeout"}},
        {"result": "error"},
        {"hasErrors": True},
    ],
    ids=str,
)
def test_an_empty_page_that_reports_an_error_is_not_the_end(project, api, envelope):
    api.script(page(1, 2), {"data": [], **envelope})

    assert "reports an error" in refusal(orders(project, api, "?page=1", paging=PAGE).one(DAY))


@pytest.mark.parametrize(
    "envelope",
    [
        {"errcode": 0, "errmsg": "ok"},
        {"status": 404},
        {"errorMessage": "No records found"},
        {"meta": {"errors": []}},
        {"error_code": 0, "error_msg": "Request processed"},
        {"error": {"code": 0, "message": ""}},
    ],
    ids=str,
)
def test_an_empty_page_that_reports_no_error_is_the_end(project, api, envelope):
    api.script(page(1, 2, code=501), {"data": [], **envelope})

    assert orders(project, api, "?page=1", paging=PAGE).ids_by_day(DAY) == [[1, 2]]


def test_a_reply_that_is_still_being_prepared_is_not_published(project, api):
    api.script(page(1, status=202))

    assert "202" in refusal(orders(project, api).one(DAY), transient=True)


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
        {"_shards": {"total": 2, "successful": 1, "failed": 1}},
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


def test_an_empty_list_of_pending_records_is_no_unfinished_job(project, api):
    api.script({"data": [{"id": 1}], "status": "pending"}, {"data": [], "status": "pending"})

    assert orders(project, api, "?status=pending&page=1", paging=PAGE).ids_by_day(DAY) == [[1]]


@pytest.mark.parametrize("paging", [None, "link"], ids=["unset", "link"])
@pytest.mark.parametrize(
    "signs",
    [
        {"links": {"last": "/?page=3"}},
        {"_links": {"first": {"href": "/?page=0"}, "last": {"href": "/?page=1"}}},
        {"links": [{"rel": "last", "href": "/?page%5Boffset%5D=2"}]},
        {"headers": {"Link": '</?page=3>; rel="last"'}},
        {"remaining": 2},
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


@pytest.mark.parametrize(
    ("query", "keys", "envelope"),
    [
        ("?status=failed", {}, {"meta": {"status": "failed"}}),
        ("?filter[status]=FAILED", {}, {"status": "FAILED", "message": "OK"}),
        ("/failed", {}, {"meta": {"status": "failed"}}),
        ("?success=false", {}, {"meta": {"success": False}}),
        ("", {"body": {"where": {"code": 500}}}, {"meta": {"code": 500}}),
    ],
    ids=str,
)
def test_a_reply_may_repeat_the_filter_that_it_was_asked_with(project, api, query, keys, envelope):
    api.script({"data": [], **envelope})

    assert orders(project, api, query, **keys).ids_by_day(DAY) == [[]]
    assert "reports an error" in refusal(orders(project, api, "?limit=500&level=failed").one(DAY))


def test_a_failure_with_a_message_is_no_repeated_filter(project, api):
    api.script({"data": [], "status": "failed", "message": "timeout"})

    assert "reports an error" in refusal(orders(project, api, "?status=failed").one(DAY))


def test_num_results_counts_the_records(project, api):
    api.script({"rows": [{"id": 1}], "num_results": 9})

    assert "count 9 records" in refusal(Feed(project, url=api.url, records="rows", columns={"id": "int"}).one())


@pytest.mark.parametrize("wrap", [lambda row: {"node": row}, lambda row: {"cursor": "a", "node": row}])
def test_pages_of_wrapped_records_may_not_overlap_either(project, api, wrap):
    feed = orders(project, api, "?page=1", paging=PAGE, columns={"id": {"type": "int", "path": "node.id"}})

    api.script(*({"data": [wrap({"id": id_}) for id_ in ids]} for ids in ([1, 2, 3], [4, 1, 6], [])))
    assert "overlap" in refusal(feed.one(DAY))
    api.script(*({"data": [wrap({"id": id_}) for id_ in ids]} for ids in ([1, 2, 3], [4, 5, 6], [])))
    assert feed.ids_by_day(DAY) == [[1, 2, 3, 4, 5, 6]]


def test_a_count_that_falls_between_numbered_pages_shows_a_lost_record(project, api):
    pages = page(1, 2, total_count=5, next="b"), page(4, 5, total_count=4), page(total_count=4)

    api.script(*pages)
    assert "from 5 to 4" in refusal(orders(project, api, "?page=1", paging=PAGE).one(DAY), transient=True)
    api.script(*pages)
    assert orders(project, api, paging={"cursor": "next", "param": "after"}).ids_by_day(DAY) == [[1, 2, 4, 5]]


@pytest.mark.parametrize("keys", [{}, {"total": "total.value", "paging": {"offset": "from"}}], ids=str)
def test_a_count_that_is_only_a_lower_bound_confirms_nothing(project, api, keys):
    api.script(page(1, 2, total={"value": 2, "relation": "gte"}), Answer(status=400))
    assert "stopped counting" in refusal(orders(project, api, **keys).one(DAY))
    api.script(page(1, 2, total={"value": 2, "relation": "eq"}), Answer(status=400))
    assert orders(project, api, **keys).ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize("last", [0, "0", -1])
@pytest.mark.parametrize("then", ["first", "empty", "400"])
def test_a_cursor_of_zero_that_leads_to_nothing_new_ends_the_pages(project, api, last, then):
    first = page(1, 2, meta={"following": 17})
    answers = {"first": first, "empty": page(meta={"following": last}), "400": Answer(status=400)}
    api.script(first, page(3, meta={"following": last}), answers[then])

    assert orders(project, api, paging=CURSOR).ids_by_day(DAY) == [[1, 2, 3]]


def test_a_cursor_of_zero_may_lead_on(project, api):
    api.script(page(3, meta={"following": 0}), page(1, 2, meta={"following": None}))

    assert orders(project, api, paging=CURSOR).ids_by_day(DAY) == [[1, 2, 3]]


@pytest.mark.parametrize(("signs", "then"), [({"has_more": True}, 400), ({}, 503), ({}, 403)])
def test_a_cursor_of_zero_is_no_end_while_that_is_in_doubt(project, api, waits, signs, then):
    api.script(page(1, meta={"following": 0}, **signs), Answer(status=then))

    assert refusal(orders(project, api, paging=CURSOR).one(DAY), transient=then == 503)


def test_an_empty_page_that_repeats_its_cursor_is_the_last(project, api):
    api.script(page(1, 2, nextToken="b"), page(nextToken="b"))

    assert orders(project, api, paging={"cursor": "nextToken", "param": "token"}).ids_by_day(DAY) == [[1, 2]]


@pytest.mark.parametrize(
    ("times", "keys", "is_whole"),
    [
        ([10, 10, 11, 12, 12, 13], {}, False),
        ([10, 11, 12, 12, 12, 13], {}, False),
        ([10, 11, 12, 13, 14, 15], {}, True),
        ([10, 10, 11], {}, True),
        ([10, 10, 11, 12, 13, 14], {"total": "n"}, True),
        ([10, 10, 11, 12, 13, 14], {"allow_duplicates": True}, True),
    ],
)
def test_pages_do_not_go_by_a_value_that_records_share(project, api, times, keys, is_whole):
    records = [{"id": id_, "at": at} for id_, at in enumerate(times)]
    api.answer = lambda asked: {"data": [r for r in records if r["at"] > int(asked.query.get("after", 0))][:4], "n": 6}
    feed = orders(project, api, paging={"cursor": "data.-1.at", "param": "after"}, **keys)

    result = feed.one(DAY)

    assert feed.ids(result) == list(range(len(times))) if is_whole else "share a value" in refusal(result)


SCROLL = {"cursor": "_scroll_id", "param": "scroll_id"}


def test_a_scroll_may_keep_its_id(project, api):
    api.script(*(page(*ids, _scroll_id="DXF1") for ids in ([1, 2], [3, 4], [5, 6], [7], [])))

    assert orders(project, api, paging=SCROLL).ids_by_day(DAY) == [[1, 2, 3, 4, 5, 6, 7]]


@pytest.mark.parametrize("lost", [1, 2, 3])
@pytest.mark.parametrize("status", [None, 504])
def test_a_scroll_that_lost_a_reply_is_not_whole(project, api, waits, lost, status):
    pages = [page(*ids, _scroll_id="DXF1") for ids in ([1], [2], [3], [4], [])]
    api.script(*pages[:lost], Answer(status=status), *pages[lost + 1 :])

    assert "may have moved on" in refusal(orders(project, api, paging=SCROLL).one(DAY), transient=True)
