"""Offsets, cursors, POST and CSV, as APIs commonly do them."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from partita.core.errors import UsageError
from partita.pipeline.loader import load_pipeline
from tests.support.api import Answer, running_api
from tests.support.project import failed
from tests.support.remote import Feed, refusal

DAY = "2025-05-01"
IDS = [1, 2, 3, 4, 5]
CSV = {"Content-Type": "text/csv; charset=utf-8"}


def orders(project, api, path="/orders/{date}", **keys):
    return Feed(project, **{"url": api.url + path, "records": "data", "columns": {"id": "int"}} | keys)


def page(ids, **envelope):
    return {"data": [{"id": id_} for id_ in ids], **envelope}


def ids_of(feed):
    return feed.ids(feed.one(DAY))


@pytest.mark.parametrize(("query", "first"), [("", 0), ("?limit=100", 0), ("?skip=1", 1)])
def test_an_offset_steps_by_the_records_that_came(project, api, query, first):
    api.answer = lambda asked: page(IDS[int(asked.query["skip"]) - first :][:2])

    assert ids_of(orders(project, api, "/{date}" + query, paging={"offset": "skip"})) == IDS


def test_an_offset_may_be_rounded_down_to_a_page(project, api):
    api.answer = lambda asked: page([*range(6)][int(asked.query["skip"]) // 3 * 3 :][:3])

    assert ids_of(orders(project, api, paging={"offset": "skip"})) == list(range(6))


def test_an_offset_past_a_stated_total_may_be_refused(project, api):
    api.script(page([1, 2], total=3), page([3], total=3), Answer(status=416))

    assert ids_of(orders(project, api, paging={"offset": "skip"}, total="total")) == [1, 2, 3]


@pytest.mark.parametrize(
    ("serve", "cause"),
    [
        (lambda skip: IDS[2 * skip :][:2], "gives records that no page had"),
        (lambda skip: IDS[2 * max(skip - 1, 0) :][:2], "skip=3 gives records that no page had"),
        (lambda skip: IDS[3 * max(skip - 1, 0) :][:3], "skip=2 gives records that no page had"),
        (lambda skip: IDS[max(skip - 1, 0) :][:2], "overlap"),
        (lambda skip: IDS[:2], "loops"),
    ],
    ids=["it counts pages", "pages of two from 1", "pages of three from 1", "it counts from 1", "it is ignored"],
)
def test_an_offset_that_is_something_else_fails_the_day(project, api, serve, cause):
    api.answer = lambda asked: page(serve(int(asked.query["skip"])))

    assert cause in refusal(orders(project, api, paging={"offset": "skip"}).one(DAY))


@pytest.mark.parametrize("param", [None, "after"])
@pytest.mark.parametrize(
    ("link", "target"),
    [("/orders?p=2", "/orders?p=2"), ("?p=2", f"/orders/{DAY}?p=2"), ("/orders/more/2", "/orders/more/2")],
)
def test_a_relative_next_url_is_followed(project, api, param, link, target):
    api.script(page([1], next=link), page([2], next=None))

    assert ids_of(orders(project, api, paging={"cursor": "next", "param": param})) == [1, 2]
    assert api.asked[1].target == target


def test_a_cursor_that_starts_with_a_slash_is_no_url(project, api):
    api.script(page([1], next="/9j/4A=="), page([2]))

    assert ids_of(orders(project, api, paging={"cursor": "next", "param": "after"})) == [1, 2]
    assert api.asked[1].query == {"after": "/9j/4A=="}


def test_a_cursor_that_is_no_url_needs_its_parameter(project, api):
    api.script(page([1], next="b"))

    assert "param: NAME" in refusal(orders(project, api, paging={"cursor": "next"}).one(DAY))


@pytest.mark.parametrize(("sign", "ids"), [("has_more", [1]), ("incomplete_results", [1, 2])])
def test_a_cursor_is_not_followed_from_a_page_that_says_it_is_the_last(project, api, sign, ids):
    api.script(page([1], next="b", **{sign: False}), page([2]))

    assert ids_of(orders(project, api, paging={"cursor": "next", "param": "after"})) == ids


@pytest.mark.parametrize("says_more", [True, False])
def test_the_last_records_id_can_be_the_cursor(project, api, says_more):
    def answer(asked):
        rest = IDS[int(asked.query.get("after", 0)) :]
        return page(rest[:2], **{"has_more": len(rest) > 2} if says_more else {})

    api.answer = answer

    assert ids_of(orders(project, api, paging={"cursor": "data.-1.id", "param": "after"})) == IDS
    assert "no cursor" in refusal(orders(project, api, paging={"cursor": "data.-1.key", "param": "after"}).one(DAY))


def test_a_403_is_waited_out_if_it_says_for_how_long(project, api, waits):
    api.script(Answer(status=403, headers={"Retry-After": 7}), page([1]))

    assert ids_of(orders(project, api)) == [1]
    assert waits == [7]


def test_a_body_is_posted_as_json_with_its_types_dates_and_variables(project, api, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", 'se"cret-1234')
    project.write(
        "pipeline.yaml",
        f"""
        name: test
        start: 2025-05-01
        sources:
          feed:
            url: {api.url}/search
            body:
              range: {{from: {{date}}, to: "{{next_date:%d.%m.%Y}}"}}
              key: ${{SHOP_KEY}}
              others: [10, "10", 007, 0.10, true, null, no, "{{ date }}"]
            records: data
            columns: {{id: int}}
        """,
    )
    project.now = datetime(2025, 5, 3, tzinfo=UTC)
    api.answer = lambda asked: page([int(asked.json["range"]["from"][-1])], echo=asked.json["key"])

    assert failed(project.run()) == {}

    assert project.query("select id, day(_partition) from feed order by id") == [(1, 1), (2, 2)]
    assert (api.asked[0].method, api.asked[0].headers["Content-Type"]) == ("POST", "application/json")
    assert api.asked[0].json == {
        "range": {"from": DAY, "to": "02.05.2025"},
        "key": 'se"cret-1234',
        "others": [10, "10", "007", 0.1, True, None, "no", "{ date }"],
    }
    assert [path for path in project.folder.rglob("*") if path.is_file() and b"cret-1234" in path.read_bytes()] == []


def test_a_secret_written_into_a_body_is_not_shown_and_a_new_one_is_no_edit(project, api):
    api.script(Answer(b"unknown key hunter2-hunter2", 400))
    feed = orders(project, api, body={"api_key": "hunter2-hunter2", "kind": "a"})

    assert "unknown key ***" in refusal(feed.one(DAY))
    rotated = orders(project, api, body={"api_key": "other", "kind": "a"}).table
    edited = orders(project, api, body={"api_key": "other", "kind": "b"}).table
    assert feed.table.fetch_settings == rotated.fetch_settings != edited.fetch_settings
    assert edited.definition == orders(project, api).table.definition


@pytest.mark.parametrize("paging", [{"offset": "page.from"}, {"cursor": "data.-1.id", "param": "page.from"}])
def test_the_page_of_a_post_is_named_in_its_body(project, api, paging):
    def answer(asked):
        ids = IDS if asked.json["day"] == DAY else []
        return page(ids[asked.json["page"].get("from", 0) :][: asked.json["page"]["size"]])

    api.answer = answer

    assert ids_of(orders(project, api, "/search", body={"day": "{date}", "page": {"size": 2}}, paging=paging)) == IDS


def test_the_page_of_a_post_is_named_in_its_url_if_that_has_the_parameter(project, api):
    api.answer = lambda asked: page(IDS[int(asked.query["skip"]) :][:2] if asked.json == {"day": DAY} else [])

    assert ids_of(orders(project, api, "/search?skip=0", body={"day": "{date}"}, paging={"offset": "skip"})) == IDS


@pytest.mark.parametrize(("status", "method"), [(301, "POST"), (303, "GET"), (307, "POST")])
def test_a_redirect_keeps_the_body_unless_it_points_to_the_result(project, api, status, method):
    api.script(Answer(status=status, headers={"Location": "/moved"}), page([1]))

    assert ids_of(orders(project, api, body={"a": 1})) == [1]
    assert (api.asked[1].method, bool(api.asked[1].body)) == (method, method == "POST")


def test_a_body_goes_to_no_other_origin(project, api):
    with running_api() as other:
        api.script(Answer(status=307, headers={"Location": other.url}))

        assert "another origin" in refusal(orders(project, api, body={"a": 1}).one(DAY))
        assert other.asked == []


def test_a_404_is_no_absent_day_if_only_the_body_names_the_day(project, api):
    assert "404" in refusal(orders(project, api, "/serach", body={"day": "{date}"}).one(DAY))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"body": "a=1"}, "body is not JSON"),
        ({"body": {"from": "{day}"}}, "{day} in body is not understood"),
        ({"body": {"a": 1}, "method": "get"}, "a GET has no body"),
        ({"body": {"from": "{date:%Y-%m}"}}, "the same on several days"),
    ],
)
def test_a_request_that_cannot_be_meant_is_a_definition_error(project, keys, cause):
    project.configure(start=DAY, sources={"feed": {"url": "http://api.invalid", "columns": {"id": "int"}} | keys})

    with pytest.raises(UsageError, match=r"pipeline.yaml:\d+") as error:
        load_pipeline(project.folder)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("path", "headers", "keys"),
    [("/{date}", CSV, {}), ("/{date}.csv", {}, {}), ("/{date}", {"Content-Type": "text/plain"}, {"format": "csv"})],
)
def test_a_csv_reply_is_read_as_a_file_is(project, api, path, headers, keys):
    api.script(Answer(b'\xef\xbb\xbfID;Amount\r\n1;"19.90"\r\n2;5\r\n', headers=headers))
    feed = orders(project, api, path, records=None, columns={"id": "int", "amount": "decimal(9,2)"}, **keys)

    assert feed.read(feed.one(DAY)) == [(1, Decimal("19.90")), (2, Decimal(5))]


def test_csv_pages_give_the_same_delivery_wherever_they_break(project, api):
    def serving(size):
        def answer(asked):
            rows = "".join(f"{id_},x\n" for id_ in IDS[int(asked.query["skip"]) :][:size])
            return Answer(f"id,note\n{rows}".encode(), headers=CSV)

        api.answer = answer
        return feed.one(DAY)

    feed = orders(project, api, records=None, paging={"offset": "skip"})

    assert feed.ids(serving(2)) == IDS
    assert serving(2).digest == serving(3).digest


@pytest.mark.parametrize(
    ("answer", "keys", "cause"),
    [
        (Answer({"error": "quota"}, headers=CSV), {}, "quota"),
        (Answer({"error": "quota"}), {"format": "csv"}, "cannot be read as csv"),
        (Answer(b"<html>Sign in</html>\n", headers=CSV), {}, "no column id"),
        (Answer(b"id\n1\n", headers=CSV | {"Link": "</2>; rel=next"}), {}, "paging: link"),
        (Answer(b"id\n1\n", headers=CSV), {"paging": {"cursor": "next", "param": "p"}}, "no cursor"),
        (Answer(b"id\n1\n2", headers=CSV | {"Content-Length": None}), {}, "cut off"),
    ],
)
def test_a_csv_reply_that_is_an_error_or_a_part_fails_the_day(project, api, answer, keys, cause):
    api.script(answer)

    assert cause in orders(project, api, records=None, **keys).one(DAY).error


@pytest.mark.parametrize("body", [{"limit": 2}, {"page": {"size": 2}}, {"query": "{ orders(first: 2) { id } }"}])
def test_a_reply_that_just_fills_the_page_size_in_the_body_is_not_taken_for_all(project, api, body):
    feed = Feed(project, url=api.url, body=body, columns={"id": "int"})

    api.script([{"id": 1}, {"id": 2}])
    assert "there may be more" in refusal(feed.one())
    api.script([{"id": 1}])
    assert feed.ids(feed.one()) == [1]


def test_a_search_that_timed_out_is_not_taken_for_all(project, api):
    api.script({"timed_out": True, "hits": {"hits": [{"id": 1}]}})

    assert "timed_out" in refusal(Feed(project, url=api.url, records="hits.hits", columns={"id": "int"}).one())


TOKEN = "s3cr3t+tok/en=XYZ12345"


@pytest.mark.parametrize(
    "answer",
    [
        {"data": [{"id": 1}], "quota": {TOKEN: 5}},
        Answer(f"Key: {TOKEN}\nid,n\n1,2\n\nSource: the key {TOKEN}\n".encode(), headers=CSV),
    ],
    ids=["a key", "a title and a footnote"],
)
def test_raw_holds_no_secret_that_stands_beside_the_records(project, api, monkeypatch, answer):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    api.script(answer)
    records = {"records": "data"} if isinstance(answer, dict) else {}
    feed = Feed(project, url=api.url + "/{date}?key=${SHOP_TOKEN}", columns={"id": "int"}, **records)

    delivery = feed.one(DAY)

    assert feed.ids(delivery) == [1]
    assert b"XYZ12345" not in feed.context.store.raw(delivery.parts[0].sha256).read_bytes()


def test_an_error_page_shows_no_secret_that_it_spells_with_entities(project, api, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    api.script(Answer(f"<p>Bad key {TOKEN.replace('+', '&#43;').replace('/', '&#x2F;')}".encode(), 403))
    feed = Feed(project, url=api.url + "/{date}?key=${SHOP_TOKEN}", columns={"id": "int"})

    assert "Bad key ***" in refusal(feed.one(DAY))


def test_null_is_an_empty_page_only_where_the_reply_says_that_it_succeeded(project, api):
    feed = orders(project, api, paging={"page": "page"})

    api.answer = lambda asked: page(IDS) if asked.query["page"] == "1" else {"success": True, "data": None}
    assert ids_of(feed) == IDS
    api.script(page(IDS), {"data": None})
    assert "no list of records" in refusal(feed.one(DAY))
    api.script(page(IDS), {"success": True, "data": None, "error": "try again"})
    assert "reports an error" in refusal(feed.one(DAY))
