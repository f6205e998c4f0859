"""dlt's own `rest_api` and hand-written resources, against a server on loopback."""

import logging
import os
import sys
import textwrap
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from partita.core.errors import UsageError
from tests.support.api import Answer
from tests.support.project import failed, published
from tests.support.remote import Feed, refusal

DAY = "2025-05-01"
LINKED = {"paginator": {"type": "json_link", "next_url_path": "next"}, "data_selector": "data"}


@pytest.fixture(autouse=True)
def one_try(monkeypatch):
    monkeypatch.setenv("RUNTIME__REQUEST_MAX_ATTEMPTS", "1")


def page(*ids, **envelope):
    return {"data": [{"id": id_} for id_ in ids], **envelope}


def rest_api(project, api, endpoint=LINKED, more=(), **keys):
    resources = [{"name": "orders", "endpoint": {"path": "orders/DAY"} | endpoint}, *more]
    config = repr({"client": {"base_url": api.url}, "resources": resources}).replace("DAY'", "' + str(day)")
    project.write(
        "shop.py",
        f"from dlt.sources.rest_api import rest_api_source\n\ndef source(day):\n    return rest_api_source({config})\n",
    )
    return {"dlt": "shop:source", "columns": {"id": "int"}} | keys


def written(project, code, **keys):
    project.write("shop.py", "import dlt\nimport requests\n" + textwrap.dedent(code))
    return Feed(project, **{"dlt": "shop:source", "columns": {"id": "int"}} | keys)


def test_a_rest_api_source_is_published_and_a_failure_on_its_second_page_publishes_nothing(project, api):
    project.configure(start=DAY, sources={"feed": rest_api(project, api)})
    project.now = datetime(2025, 5, 2, 6, tzinfo=UTC)
    first = page(1, 2, next=api.url + "/2")

    api.script(first, Answer(status=500))
    outcome = project.run()
    assert (published(outcome), "500" in failed(outcome)[f"feed/{DAY}"]) == ([], True)

    api.script(first, page(3))
    assert published(project.run()) == [f"feed/{DAY}"]
    assert api.asked[0].target == f"/orders/{DAY}"

    api.script(page(7, next=api.url + "/2"), Answer(status=403))
    assert published(project.run()) == []

    api.script(Answer(status=500))
    assert failed(project.reprocess(full_refresh=True)) == {}
    assert (project.query("select id from feed order by id"), api.asked) == ([(1,), (2,), (3,)], [])


IGNORING = LINKED | {"response_actions": [{"status_code": code, "action": "ignore"} for code in (404, 500)]}
OFFSET = {"paginator": {"type": "offset", "limit": 2, "total_path": None}}
CAPPED = {"paginator": {"type": "page_number", "base_page": 1, "maximum_page": 2, "total_path": None}}


@pytest.mark.parametrize(
    ("endpoint", "answers", "cause"),
    [
        (LINKED, [page(1, next="/2"), page(error="quota exceeded")], "quota exceeded"),
        (LINKED, [page(1, next="/2"), {"message": "down for repairs"}], "no list of records at data"),
        ({}, [page(1, next="/2"), {"message": "down for repairs"}], "`data_selector`"),
        ({}, [{"warnings": [], "orders": [{"id": 1}]}], "`data_selector`"),
        ({}, [[{"id": 1}]], "did not detect"),
        ({}, [page(1, has_more=True)], "there is more"),
        ({}, [page(1, next_token="b")], "loops"),
        (LINKED, [page(1, nextPage="/2")], "seems to name a next page"),
        (LINKED, [page(1, total=3)], "seems to count 3"),
        (LINKED, [page(1, 2, next="/2"), page(2, 3)], "overlap"),
        (LINKED, [{"data": [{"id": 1}, {"fault": "lost"}]}], "none of the declared columns"),
        (IGNORING, [page(1, next="/2"), Answer(status=404)], "next page"),
        (IGNORING, [Answer(status=500)], "500"),
        (OFFSET, [page(1), page(3), page()], "passes over some"),
        (CAPPED, [page(1)], "stopped before"),
    ],
)
def test_an_error_or_a_part_never_passes_for_the_day(project, api, endpoint, answers, cause):
    api.script(*answers)

    assert cause in Feed(project, **rest_api(project, api, endpoint, allow_empty=True)).one(DAY).error


@pytest.mark.parametrize(
    ("endpoint", "answers", "keys", "ids"),
    [
        ({}, [page(1, next="/2"), page(2, next=None)], {}, [1, 2]),
        ({}, [page(1, next=None)], {}, [1]),
        ({}, [page()], {}, []),
        ({"paginator": "single_page"}, [[{"id": 1}]], {}, [1]),
        (LINKED, [page(1, next_day=2, next_id=5, total=9)], {"paging": "none", "total": "none"}, [1]),
        (LINKED | {"data_selector": "data[*]"}, [page(1, next="/2"), page()], {}, [1]),
        (OFFSET, [page(1, 2), page(3), page()], {}, [1, 2, 3]),
    ],
)
def test_a_whole_answer_passes(project, api, endpoint, answers, keys, ids):
    api.script(*answers)

    assert Feed(project, **rest_api(project, api, endpoint, **keys)).ids_by_day(DAY) == [ids]


def test_an_error_is_one_though_its_envelope_shares_a_name_with_the_records(project, api):
    api.script(page(1, next="/2"), page(total=0, error="quota exceeded"))
    columns = {"id": "int", "total": {"type": "int", "optional": True}}

    assert "quota exceeded" in refusal(Feed(project, **rest_api(project, api, columns=columns)).one(DAY))


def test_amounts_keep_every_digit_also_inside_nested_values(project, api):
    api.script(b'{"data": [{"a": 19.99, "b": {"c": 1234567890123456.78}}, {"a": 12345678901234567.89, "b": null}]}')
    columns = {"a": "decimal(20,2)", "c": {"type": "decimal(20,2)", "path": "b.c"}}
    feed = Feed(project, **rest_api(project, api, columns=columns))

    assert feed.read(feed.one(DAY)) == [
        (Decimal("12345678901234567.89"), None),
        (Decimal("19.99"), Decimal("1234567890123456.78")),
    ]


def test_one_of_several_resources_is_named_and_its_parent_gives_no_rows(project, api):
    payments = {"name": "payments", "endpoint": {"path": "payments/{resources.orders.id}"}}
    source = rest_api(project, api, more=[payments])
    api.script(page(1, 2), {"id": 10, "status": "failed", "total": 99}, {"id": 20, "status": "paid", "total": 5})

    assert "several resources: orders, payments" in refusal(Feed(project, **source).one(DAY))
    assert "Did you mean payments?" in refusal(Feed(project, **source, resource="payment").one(DAY))
    assert Feed(project, **source, resource="payments").ids_by_day(DAY) == [[10, 20]]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [({"ok": False}, "reports an error"), (Answer({}, 403), "reports an error"), (page(1, has_more=True), "is more")],
)
def test_a_resource_that_asks_for_itself_is_watched_too(project, api, answer, cause):
    code = f"""
        @dlt.resource
        def source(day):
            yield requests.get("{api.url}").json().get("data", [])
    """
    api.script(answer)

    assert cause in refusal(written(project, code, allow_empty=True).one(DAY))


@pytest.mark.parametrize(
    "second",
    [Answer(status=None), Answer(b"[", headers={"Content-Length": 9}), Answer(status=403, headers={"Retry-After": 1})],
    ids=["dropped", "cut", "throttled"],
)
def test_a_page_that_the_resource_gives_up_on_fails_the_day(project, api, second):
    code = f"""
        @dlt.resource
        def source(day):
            for page in (1, 2):
                try:
                    reply = requests.get(f"{api.url}/{{page}}")
                    reply.raise_for_status()
                except requests.RequestException:
                    return
                yield reply.json()
    """
    api.script([{"id": 1}], second)

    assert "the dlt source went on" in refusal(written(project, code).one(DAY), transient=True)


def test_a_request_that_succeeds_on_a_later_try_is_no_failure(project, api, monkeypatch):
    monkeypatch.setenv("RUNTIME__REQUEST_MAX_ATTEMPTS", "2")
    monkeypatch.setenv("RUNTIME__REQUEST_BACKOFF_FACTOR", "0")
    api.script(Answer(status=503), page(1))

    assert Feed(project, **rest_api(project, api)).ids_by_day(DAY) == [[1]]


def test_a_server_that_is_down_is_not_asked_for_every_day(project, api):
    api.script(Answer(status=503))

    results = Feed(project, **rest_api(project, api)).fetch(*(f"2025-05-{day}" for day in range(10, 20)))

    assert all("503" in refusal(result, transient=True) for result in results)
    assert len(api.asked) == 3


def test_credentials_come_from_the_pipelines_folder_and_are_never_shown(project, api, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    project.write(".dlt/secrets.toml", '[sources.shop]\nlogin = "plum-pudding"\n')
    code = f"""
        @dlt.source
        def source(login=dlt.secrets.value, day=None):
            @dlt.resource
            def orders():
                reply = requests.get("{api.url}", {{"who": login, "u": "short"}}, headers={{"X-Token": "fig-roll"}})
                raise ValueError(f"{{login}} fig-roll {{reply.url}}")
                yield

            return orders
    """
    api.script([])

    error = refusal(written(project, code).one(DAY))

    assert api.asked[0].query["who"] == "plum-pudding"
    assert error.startswith(f"shop.py:9: ValueError: *** *** {api.url}/\n")
    assert "pudding" not in caplog.text + str(capfd.readouterr())


def test_telemetry_is_off_whatever_the_settings_say(project, api):
    project.write(".dlt/config.toml", f'[runtime]\ndlthub_telemetry = true\ndlthub_telemetry_endpoint = "{api.url}"\n')
    code = """
        @dlt.resource
        def source(day):
            yield {"id": int(dlt.current.run_context().runtime_config.dlthub_telemetry)}
    """

    assert written(project, code).ids_by_day(DAY) == [[0]]
    assert (api.asked, os.environ.get("RUNTIME__DLTHUB_TELEMETRY")) == ([], None)


INCREMENTAL = """
    @dlt.resource(primary_key="id")
    def rows(at=None):
        yield [{"id": 1, "at": "2025-05-01"}, {"id": 2, "at": "2025-05-02"}]

    def source(start, end):
        rows.apply_hints(incremental=dlt.sources.incremental("at", str(start.date()), END))
        return rows
"""


def test_an_incremental_remembers_nothing_and_must_end_with_its_day(project):
    days = "2025-05-02", DAY, DAY
    bounded = written(project, INCREMENTAL.replace("END", "end_value=str(end.date())"))
    assert bounded.ids_by_day(*days) == [[2], [1], [1]]

    open_ended = INCREMENTAL.replace("END", "")
    assert "`end_value`" in refusal(written(project, open_ended).one(DAY))
    split = written(project, open_ended, date_column="at", columns={"id": "int", "at": "date"})
    assert split.ids_by_day(*days[:2]) == [[2], [1]]


def test_a_source_with_no_day_is_captured_and_may_yield_tables(project, sqlite):
    sqlite.run("create table live (id int); insert into live values (1), (2), (3)")
    code = f"""
        from dlt.sources.sql_database import sql_table

        source = sql_table("sqlite:///{project.folder}/app.db", "live", backend="pyarrow", chunk_size=2)
    """

    assert "capture: snapshot" in refusal(written(project, code).one(DAY))
    assert written(project, code, capture="snapshot").ids_by_day(DAY) == [[1, 2, 3]]
    assert "add_limit" in refusal(written(project, code + "    source.add_limit(1)", capture="snapshot").one(DAY))


def test_a_missing_extra_gets_the_command_that_installs_it(project, api, monkeypatch):
    monkeypatch.setitem(sys.modules, "dlt.common.runtime.run_context", None)

    with pytest.raises(UsageError, match=r"pip install --constraint constraints.txt '\.\[dlt\]'"):
        Feed(project, **rest_api(project, api)).one(DAY)


@pytest.mark.parametrize(
    "get", ["requests.get(url).content", "httpx.get(url).content", "urllib3.request('GET', url).data"]
)
def test_an_sdk_that_leaves_pages_unread_fails_the_day(project, api, get):
    code = f"""
        import json, httpx, urllib3

        @dlt.resource
        def source(day):
            url = "{api.url}/orders"
            yield json.loads({get})["data"]
    """
    feed, as_json = written(project, code), {"Content-Type": "application/json"}

    api.script(Answer(page(1, 2, has_more=True), headers=as_json))
    assert "has_more" in refusal(feed.one(DAY))
    api.script(Answer(page(1, 2, totalCount=5), headers=as_json))
    assert "totalCount" in refusal(feed.one(DAY))
    api.script(Answer(page(1, 2, has_more=False), headers=as_json))
    assert feed.ids(feed.one(DAY)) == [1, 2]


@pytest.mark.parametrize(
    ("limit", "step", "is_whole"), [(9, 1, False), (2, 2, False), (2, 1, True)], ids=["capped", "pages", "right"]
)
def test_an_offset_that_steps_past_the_end_loses_no_records(project, api, limit, step, is_whole):
    api.answer = lambda asked: page(*range(4)[int(asked.query["offset"]) * step :][:2])
    feed = Feed(project, **rest_api(project, api, {"paginator": OFFSET["paginator"] | {"limit": limit}}))

    if is_whole:
        assert feed.ids_by_day(DAY) == [[0, 1, 2, 3]]
    else:
        assert "passes over some" in refusal(feed.one(DAY))


def test_an_offset_that_counts_pages_from_one_fails(project, api):
    api.answer = lambda asked: page(*range(5)[2 * max(int(asked.query["offset"]) - 1, 0) :][:2])

    assert "passes over some" in refusal(Feed(project, **rest_api(project, api, OFFSET)).one(DAY))


def test_an_api_may_refuse_the_second_offset(project, api):
    api.script(page(1), page(), Answer({"error": "not a multiple of the limit"}, 400))

    assert Feed(project, **rest_api(project, api, OFFSET)).ids_by_day(DAY) == [[1]]


def test_records_lose_a_credential_that_was_sent_and_keep_a_cursor(project, api):
    key, cursor = "sk9Xq2Lm7Vb4Rt8Zp1Kd", "cu7Rs3Or9Ab2Cd4Ef6Gh"
    api.script(
        {"data": [{"link": {"to": f"/1?api_key={key}"}}], "next": f"/2?token={cursor}"},
        {"data": [{"link": {"to": f"/{cursor}"}}]},
    )
    columns = {"to": {"type": "text", "path": "link.to"}}
    feed = Feed(project, **rest_api(project, api, LINKED | {"params": {"api_key": key}}, columns=columns))

    assert feed.ids_by_day(DAY) == [["/1?api_key=***", f"/{cursor}"]]


@pytest.mark.parametrize("make", ["pandas.DataFrame", "pyarrow.Table.from_pylist"])
def test_a_frame_or_table_loses_a_credential_that_was_sent(project, api, make):
    key = "sk9Xq2Lm7Vb4Rt8Zp1Kd"
    api.script([{"link": f"/1?api_key={key}"}, {"link": "/2"}])
    code = f"""
        import pandas, pyarrow

        @dlt.resource
        def source(day):
            yield {make}(requests.get("{api.url}", params={{"api_key": "{key}"}}).json())
        """

    assert written(project, code, columns={"link": "text"}).ids_by_day(DAY) == [["/1?api_key=***", "/2"]]


def test_a_message_beside_records_is_no_error(project, api):
    api.script(page(1, message="Totals are cached. Try again for fresh ones", next=None))

    assert Feed(project, **rest_api(project, api)).ids_by_day(DAY) == [[1]]


@pytest.mark.parametrize("login", [("shop", "KEY"), ("KEY", ""), ("KEY", "X")])
def test_records_lose_the_secret_of_a_basic_header(project, api, login):
    key = "sk9Xq2Lm7Vb4Rt8Zp1Kd"
    api.script([{"link": f"/shop?api_key={key}"}])
    code = f"""
        @dlt.resource
        def source(day):
            yield requests.get("{api.url}", auth={repr(login).replace("KEY", key)}).json()
        """

    assert written(project, code, columns={"link": "text"}).ids_by_day(DAY) == [["/shop?api_key=***"]]


def test_a_column_does_not_take_the_first_page_of_a_nested_list(project, api):
    api.script({"data": [{"id": 1, "lines": {"data": [5], "has_more": True}}], "next": None})

    cut = Feed(project, **rest_api(project, api, columns={"id": "int", "lines": "json"}))
    assert "lines.has_more says" in refusal(cut.one(DAY))
    assert Feed(project, **rest_api(project, api)).ids_by_day(DAY) == [[1]]


@pytest.mark.parametrize(
    "call",
    [
        'post(URL, data={"api_key": KEY, "shop": SHOP})',
        'get(f"{URL}/{SHOP}/{os.environ[NAME]}")',
        'get(URL, params={"k": os.environ[NAME], "shop": SHOP})',
        'get(URL, cookies={"shop": SHOP, "sid": KEY})',
    ],
)
def test_records_lose_a_credential_from_a_form_a_cookie_or_a_variable(project, api, monkeypatch, call):
    key, shop = "sk9Xq2Lm7Vb4Rt8Zp1Kd", "acme2025eu7shop9north"
    monkeypatch.setenv("VENDOR_API_KEY", key if "NAME" in call else "")
    monkeypatch.setenv("VENDOR_SHOP", shop)
    api.script([{"link": f"/{shop}?t={key}"}])
    code = f"""
        import os

        URL, KEY, SHOP, NAME = "{api.url}", "{key}", "{shop}", "VENDOR_API_KEY"

        @dlt.resource
        def source(day):
            yield requests.{call}.json()
        """

    assert written(project, code, columns={"link": "text"}).ids_by_day(DAY) == [[f"/{shop}?t=***"]]
