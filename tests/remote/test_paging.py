"""An API's records are published whole and once, or not at all."""

import pytest

from tests.remote.paged_api import CURSOR, DAY, PAGE, orders, page
from tests.support.api import Answer
from tests.support.remote import refusal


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
