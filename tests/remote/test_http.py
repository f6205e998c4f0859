import base64
import gzip
import logging
import threading
import zlib
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime

import pytest

from partita.core import limits
from partita.core.errors import UsageError
from tests.support.api import Answer, running_api
from tests.support.postgres import free_port
from tests.support.remote import Feed, refusal

DAY = "2025-05-01"
TOKEN = "s3cr3t+t0ken/&="
PAGINGS = {"link": "link", "page": {"page": "page"}, "cursor": {"cursor": "meta.next", "param": "page"}}
EVERY_PAGING = pytest.mark.parametrize("paging", PAGINGS.values(), ids=PAGINGS)


def orders(project, api, **keys):
    return Feed(project, **{"url": api.url + "/orders/{date}", "records": "data", "columns": {"id": "bigint"}} | keys)


def page(*ids, link=None, **envelope):
    return Answer(
        {"data": [{"id": id_} for id_ in ids], **envelope}, headers={"Link": f"<{link}>; rel=next"} if link else {}
    )


def serve(api, ids, size=2, total=None, instead=None):
    """Every kind of paging at once. `instead` has answers that each replace a page once."""

    def answer(asked):
        number = int(asked.query.get("page", 1))
        if instead and number in instead:
            return instead.pop(number)
        following = number + 1 if number * size < len(ids) else None
        meta = {"next": following, "total": total or len(ids), "request": len(api.asked)}
        return page(*ids[(number - 1) * size : number * size], link=following and f"?page={following}", meta=meta)

    api.answer = answer


@EVERY_PAGING
@pytest.mark.parametrize("total", [None, "meta.total"])
def test_short_pages_are_followed_to_the_end(project, api, paging, total):
    serve(api, [1, 2, 3, 4, 5])
    feed = orders(project, api, url=api.url + "/orders/{date}?limit=100", paging=paging, total=total)

    assert feed.ids_by_day(DAY) == [[1, 2, 3, 4, 5]]


@EVERY_PAGING
@pytest.mark.parametrize("ids", [[1, 2, 3, 4], [1, 2, 3, 4, 5, 6]], ids=["fewer", "more"])
def test_a_count_other_than_the_total_fails_the_day(project, api, paging, ids):
    serve(api, ids, total=5)

    assert f"total of 5 records, but served {len(ids)}" in refusal(
        orders(project, api, paging=paging, total="meta.total").one(DAY)
    )


@EVERY_PAGING
@pytest.mark.parametrize(
    "answer",
    [
        {"error": "oops"},
        {"data": None},
        {"data": {}},
        {"data": [], "errors": ["oops"]},
        {"data": [], "ok": False},
        b"<html>",
        b"",
        Answer(status=404),
    ],
    ids=repr,
)
def test_an_error_in_place_of_records_is_not_the_end(project, api, paging, answer):
    serve(api, [1, 2, 3, 4, 5], instead={2: answer})

    assert "(page 2)" in refusal(orders(project, api, paging=paging).one(DAY))


@EVERY_PAGING
def test_a_429_is_waited_out_and_every_record_arrives_once(project, api, paging, waits):
    serve(api, [1, 2, 3, 4, 5], instead={2: Answer(status=429, headers={"Retry-After": 1})})

    assert orders(project, api, paging=paging).ids_by_day(DAY) == [[1, 2, 3, 4, 5]]
    assert waits == [1]


def test_retry_after_may_be_a_date_and_is_bounded(project, api, waits):
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=200), usegmt=True)
    api.script(*(Answer(status=503, headers={"Retry-After": when}) for when in (soon, "whenever", 86_400)))

    assert "86,400 seconds" in refusal(orders(project, api).one(DAY))
    assert waits == [pytest.approx(200, abs=60), 1]


@pytest.mark.parametrize(
    ("status", "requests"), [(400, 1), (401, 1), (403, 1), (408, 5), (429, 5), (500, 5), (None, 5)]
)
def test_only_408_429_5xx_and_dropped_connections_are_tried_again(project, api, waits, status, requests):
    api.script(Answer({"message": "no"}, status))

    refusal(orders(project, api).one(DAY), transient=requests > 1)
    assert len(api.asked) == requests


def test_a_server_that_is_down_is_not_waited_for_on_every_day(project, api, waits):
    api.script(Answer(status=429))

    results = orders(project, api).fetch(*(f"2025-05-{day}" for day in range(10, 30)))

    assert "not asked" in refusal(results[-1], transient=True)
    assert len(api.asked) == 15


def test_days_that_always_fail_do_not_starve_the_later_ones(project, api, waits):
    api.answer = lambda asked: page(1) if asked.target.endswith("19") else Answer(status=500)
    feed = orders(project, api)

    assert feed.ids(feed.fetch(*(f"2025-05-{day}" for day in range(10, 20)))[-1]) == [1]


def test_silence_and_a_refused_connection_are_transient_errors(project, api):
    done = threading.Event()
    api.answer = lambda asked: done.wait()

    assert "timeout_seconds" in refusal(orders(project, api, timeout_seconds=0.1).one(DAY), transient=True)
    done.set()
    refusal(orders(project, api, url=f"http://127.0.0.1:{free_port()}/{{date}}").one(DAY), transient=True)


def test_a_404_is_no_delivery_only_for_a_url_with_a_date(project, api):
    assert orders(project, api).ids_by_day(DAY) == [None]
    assert "404" in refusal(orders(project, api, url=api.url).one())


@pytest.mark.parametrize(
    ("paging", "answer"),
    [
        ("link", lambda n: page(n, link=f"?page={n % 2}")),
        ("cursor", lambda n: page(n % 2, meta={"next": "same"})),
        ("cursor", lambda n: page(1, meta={"next": n})),
        ("cursor", lambda n: page(meta={"next": n})),
        ("page", lambda n: page(1, 2)),
    ],
)
def test_a_paging_loop_ends_with_an_error(project, api, monkeypatch, paging, answer):
    monkeypatch.setattr(limits, "EMPTY_PAGES", 5)
    api.answer = lambda asked: answer(len(api.asked))

    assert "paging loops" in refusal(orders(project, api, paging=PAGINGS[paging]).one(DAY))


@pytest.mark.parametrize(
    ("paging", "answer", "cause"),
    [
        (None, page(1, link="?page=2"), "paging: link"),
        (None, page(1, has_more=True), "there is more"),
        (None, page(1, next="/orders?page=2"), "next seems to name a next page"),
        (None, page(1, meta={"nextPageToken": "b"}), "nextPageToken seems to name a next page"),
        ({"cursor": "next_cursor", "param": "c"}, page(1, nextCursor="b"), "Did you mean nextCursor"),
        ({"cursor": "cursor", "param": "c"}, page(1, meta={"cursor": "b"}), "Did you mean meta.cursor"),
        ({"cursor": "paging.after", "param": "c"}, page(1, paging={"at": {"after": "b"}}), "mean paging.at.after"),
        (None, page(1, meta={"after": "b"}), "after seems to name a next page"),
        (None, page(1, bookmark="g1AAAA"), "bookmark seems to name a next page"),
        (None, page(1, _scroll_id="DXF1"), "_scroll_id seems to name a next page"),
    ],
)
def test_paging_that_is_not_set_up_right_does_not_give_a_short_day(project, api, paging, answer, cause):
    api.script(answer)

    assert cause in refusal(orders(project, api, paging=paging).one(DAY))


@pytest.mark.parametrize("past_the_end", [Answer(status=404), page(1, 2, total=2), page(total=0)])
def test_once_the_total_is_reached_any_way_of_ending_pages_will_do(project, api, past_the_end):
    api.script(page(1, 2, total=2), past_the_end)

    assert orders(project, api, paging={"page": "p"}, total="total").ids_by_day(DAY) == [[1, 2]]


def test_a_total_that_moves_between_pages_is_a_transient_error(project, api):
    api.script(page(1, 2, total=4), page(4, total=3))

    refusal(orders(project, api, paging={"page": "p"}, total="total").one(DAY), transient=True)


def test_the_url_gets_its_dates_and_first_page_as_written(project, api):
    api.script(page(1), page())

    orders(project, api, url=api.url + "/{date:%Y/%m/%d}?p=0&to={next_date}&f=a,b&raw", paging={"page": "p"}).one(
        "2025-12-31"
    )

    assert [asked.target for asked in api.asked[:2]] == [f"/2025/12/31?to=2026-01-01&f=a,b&raw&p={n}" for n in (0, 1)]


def test_the_next_link_is_found_among_others(project, api):
    link = '</a,b>; rel="prev"; title="x, rel=next", </n;v=1,2>; REL="Next last"'
    api.script(Answer({"data": []}, headers={"Link": link}), page(1))

    assert orders(project, api, paging="link").ids_by_day(DAY) == [[1]]
    assert api.asked[1].target == "/n;v=1,2"


@pytest.mark.parametrize("keys", [{}, {"date_column": "id", "columns": {"id": "date"}}], ids=["plain", "date_column"])
def test_the_digest_follows_the_records_and_not_the_pages(project, api, keys):
    feed, digests = orders(project, api, paging="link", allow_duplicates=True, **keys), []
    one, two = DAY, "20250501"
    for ids, size in [([one, two, two], 2), ([two, two, one], 3), ([one, two], 2)]:
        serve(api, ids, size)
        digests.append(feed.one(DAY).digest)

    assert digests[0] == digests[1] != digests[2]


def test_a_reply_is_kept_byte_for_byte_and_its_numbers_exactly(project, api):
    body = b'[ {"id": 9007199254740993, "price": 0.12345678901234567891} ]'
    api.script(Answer(gzip.compress(body), headers={"Content-Encoding": "gzip"}))
    feed = orders(project, api, records=None, columns={"id": "bigint", "price": "decimal(21,20)"})

    delivery = feed.one(DAY)

    assert feed.context.store.raw(delivery.parts[0].sha256).read_bytes() == body
    assert feed.read(delivery) == [(9007199254740993, Decimal("0.12345678901234567891"))]


@pytest.mark.parametrize(("packing", "window"), [("gzip", 31), ("deflate", 15), ("deflate", -15)])
def test_a_packed_reply_is_read_to_its_end_or_not_at_all(project, api, packing, window):
    packer = zlib.compressobj(wbits=window)
    start = packer.compress(b"id,note\n1," + b"a" * 2**21 + b"\n") + packer.flush(zlib.Z_SYNC_FLUSH)
    headers = {"Content-Encoding": packing, "Content-Type": "text/csv"}
    feed = orders(project, api, records=None)

    api.script(Answer(start, headers=headers))
    assert "breaks off" in refusal(feed.one(DAY), transient=True)
    api.script(Answer(start + packer.compress(b"2,b\n") + packer.flush() + b"\r\n", headers=headers))
    assert feed.ids_by_day(DAY) == [[1, 2]]


def test_every_member_of_a_gzipped_reply_is_read(project, api):
    body = gzip.compress(b"id\n1\n") + gzip.compress(b"2\n")
    api.script(Answer(body, headers={"Content-Encoding": "gzip", "Content-Type": "text/csv"}))

    assert orders(project, api, records=None).ids_by_day(DAY) == [[1, 2]]


def test_a_url_with_no_date_is_asked_once_and_split_by_the_date_column(project, api):
    api.script({"data": [{"id": 1, "at": "2025-05-01T23:00:00Z"}, {"id": 2, "at": "2025-05-01T21:00:00Z"}]})
    columns = {"id": "int", "at": "timestamptz"}
    feed = orders(project, api, url=api.url, timezone="Europe/Rome", date_column="at", columns=columns)

    assert feed.ids_by_day(DAY, "2025-05-02", "2025-05-03") == [[2], [1], None]
    assert len(api.asked) == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b" " * 2**21, "larger than the limit"),
        (Answer(gzip.compress(b" " * 2**21), headers={"Content-Encoding": "gzip"}), "larger than the limit"),
        (Answer(gzip.compress(gzip.compress(b"[]")), headers={"Content-Encoding": "gzip, gzip"}), "more than once"),
        (Answer(b"[]", headers={"Content-Encoding": "gzip"}), "cannot be unpacked"),
        (b"[" * 150 + b"]" * 150, "nests deeper"),
        (b"[" * 100_000, "nests deeper"),
        (Answer(status=302, headers={"Location": "/again"}), "redirected more than"),
        (page(1, link="ftp://127.0.0.1/x"), "not an http"),
    ],
    ids=range(8),
)
def test_a_reply_past_a_limit_is_refused(project, api, monkeypatch, answer, cause):
    monkeypatch.setattr(limits, "REPLY_BYTES", 2**20)
    api.script(answer)

    assert cause in refusal(orders(project, api, paging="link").one(DAY))


def test_pages_past_the_limit_are_refused(project, api, monkeypatch):
    monkeypatch.setattr(limits, "PAGES", 3)
    serve(api, range(10))

    assert "more pages than" in refusal(orders(project, api, paging="link").one(DAY))


@pytest.fixture
def guarded(project, api, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    url = api.url.replace("//", "//app:${TOKEN}@") + "/{date}?key=${TOKEN}"
    return orders(project, api, url=url, headers={"X-Key": "${TOKEN}"}, paging="link")


@pytest.mark.parametrize("by", ["link", "redirect"])
def test_credentials_go_to_their_own_origin_and_no_other(api, guarded, by):
    with running_api() as other:
        other.script(page(2))
        away = page(link=other.url) if by == "link" else Answer(status=302, headers={"Location": other.url})
        api.script(page(1, link="/more"), away._replace(headers=away.headers | {"Set-Cookie": "session=1"}))

        assert guarded.ids_by_day(DAY) == [[1, 2]]

    basic = "Basic " + base64.b64encode(f"app:{TOKEN}".encode()).decode()
    assert [(asked.headers["X-Key"], asked.headers["Authorization"]) for asked in api.asked] == [(TOKEN, basic)] * 2
    assert api.asked[0].query == {"key": TOKEN}
    assert {"X-Key", "Authorization", "Cookie"}.isdisjoint(other.asked[0].headers)


def test_a_link_that_would_carry_a_secret_to_another_origin_is_refused(api, guarded):
    with running_api() as other:
        api.answer = lambda asked: page(1, link=other.url + asked.target)

        assert "another origin" in refusal(guarded.one(DAY))
        assert other.asked == []


def test_an_echoed_secret_reaches_no_error_log_or_raw(api, guarded, caplog):
    caplog.set_level(logging.DEBUG)
    api.answer = lambda asked: Answer({"data": [{"id": 1}], "self": asked.target}, 200 if DAY in asked.target else 400)

    delivery, failed = guarded.fetch(DAY, "2025-05-02")

    kept = guarded.context.store.raw(delivery.parts[0].sha256).read_text()
    assert "key=***" in kept
    assert "s3cr3t" not in f"{delivery} {refusal(failed)} {caplog.text} {kept}"
    assert guarded.ids(delivery) == [1]


def test_a_record_that_equals_a_variable_stays_as_it_is(project, api, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    api.script({"region": "north", "self": "/north", "data": [{"id": "north"}]})

    assert orders(project, api, url=api.url + "/${REGION}/{date}", columns={"id": "text"}).ids_by_day(DAY) == [
        ["north"]
    ]


def test_a_key_inside_a_url_from_the_environment_is_hidden_too(project, api, monkeypatch):
    monkeypatch.setenv("FEED", api.url + "/?key=hunter2hunter2")
    api.script(Answer({"message": "bad key hunter2hunter2"}, 401))

    assert "bad key ***" in refusal(orders(project, api, url="${FEED}").one())


@pytest.mark.parametrize("value", [None, "hunter22\r\nX-Other: 1"])
def test_an_unset_or_unsendable_header_is_wrong_usage(project, api, monkeypatch, value):
    if value:
        monkeypatch.setenv("API_KEY", value)

    with pytest.raises(UsageError, match=r"API_KEY|X-Key") as raised:
        orders(project, api, headers={"X-Key": "${API_KEY}"}).one(DAY)

    assert "hunter22" not in str(raised.value)


def test_a_monthly_url_needs_a_date_column_and_is_then_asked_once(project, api):
    api.script({"data": [{"id": 1, "on": DAY}]})
    keys = {"url": api.url + "/{date:%Y-%m}", "columns": {"id": "int", "on": "date"}}

    with pytest.raises(UsageError, match="same on several days"):
        orders(project, api, **keys)
    assert orders(project, api, date_column="on", **keys).ids_by_day(DAY, "2025-05-02") == [[1], None]
    assert len(api.asked) == 1


@pytest.mark.parametrize("name", ["count", "take", "rows", "sysparm_limit", "size", "length", "max", "pagelen"])
def test_a_reply_that_fills_the_page_size_of_its_url_is_not_taken_for_all(project, api, name):
    api.script(page(1, 2))

    feed = orders(project, api, url=f"{api.url}/orders?day={{date}}&{name}=2")

    assert f"as many records as its {name} allows" in refusal(feed.one(DAY))


@pytest.mark.parametrize(
    "beside",
    [
        {"QueryResponse": {"startPosition": 1, "maxResults": 2}},
        {"meta": {"query": {"page": 1, "limit": 2}}},
        {"request": {"offset": 0, "limit": 2}},
    ],
)
def test_an_object_with_a_size_and_a_position_is_about_the_page_whatever_its_name(project, api, beside):
    api.script(page(1, 2, **beside))
    assert "as many records as its" in refusal(orders(project, api).one(DAY))

    for reply, ids in (page(1, **beside), [1]), (page(1, 2, plan={"limit": 2}), [1, 2]):
        api.script(reply)
        assert orders(project, api).ids_by_day(DAY) == [ids]


def test_a_start_that_is_a_date_is_no_position_among_the_records(project, api):
    api.script(page(1, 2, usage={"start": DAY, "end": "2025-05-31", "limit": 5000, "count": 812}))

    assert orders(project, api).ids_by_day(DAY) == [[1, 2]]


def test_records_may_lie_in_a_list_beside_their_count(project, api):
    pages = {"1": [{"id": 1}, {"id": 2}], "2": [{"id": 3}]}
    api.answer = lambda asked: [{"pages": 2, "total": 3}, pages.get(asked.query.get("page", "1"), [])]

    assert orders(project, api, records="1", paging={"page": "page"}).ids_by_day(DAY) == [[1, 2, 3]]
    assert "seems to count 3 records" in refusal(orders(project, api, records="1").one(DAY))
