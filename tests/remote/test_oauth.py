"""Client credentials, against a token server and an API on two origins."""

import base64
import logging
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote_plus

import pytest

from partita.sources.http import oauth
from tests.support.api import Answer, running_api
from tests.support.project import failed
from tests.support.remote import Feed, refusal

DAY = "2025-05-01"
SECRET = "plum+pudding/="
BASIC = base64.b64encode(f"shop:{quote_plus(SECRET)}".encode()).decode()


@pytest.fixture
def issuer(monkeypatch):
    """Only the newest of its `tokens` is valid."""

    def grant(asked):
        form = dict(parse_qsl(asked.body.decode()))
        known = {
            "header": asked.headers["Authorization"] == f"Basic {BASIC}",
            "form": (form.get("client_id"), form.get("client_secret")) == ("shop", SECRET),
        }
        if not known[server.wants] or form["grant_type"] != "client_credentials":
            return Answer({"error": "invalid_client", "got": form.get("client_secret")}, 401)
        server.tokens.append("granted-" + "abcdefgh"[len(server.tokens)])
        return {"access_token": server.tokens[-1], "token_type": "bearer", "expires_in": 600, "scope": "read write"}

    monkeypatch.setenv("SHOP_LOGIN", SECRET)
    with running_api() as server:
        server.answer, server.tokens, server.wants = grant, [], "header"
        yield server


def source(api, issuer, **keys):
    login = {"token_url": issuer.url + "/token", "client_id": "shop", "client_secret": "${SHOP_LOGIN}"}
    return {
        "url": api.url + "/{date}",
        "oauth": login | keys,
        "headers": {"X-Account": "north"},
        "records": "data",
        "paging": {"cursor": "next"},
        "columns": {"id": "int"},
    }


def serve_pages(api, issuer, after_first_page=lambda: None):
    def answer(asked):
        if asked.headers["Authorization"] != f"Bearer {issuer.tokens[-1]}":
            return Answer(status=401)
        if "p" in asked.query:
            return {"data": [{"id": 2}], "seen": issuer.tokens[-1]}
        after_first_page()
        return {"data": [{"id": 1}], "next": "?p=2"}

    api.answer = answer


@pytest.mark.parametrize("wants", ["header", "form"])
def test_one_token_serves_every_page_and_day(project, api, issuer, wants):
    issuer.wants = wants
    serve_pages(api, issuer)
    feed = Feed(project, **source(api, issuer, scope=["read", "list"], params={"audience": "orders"}))

    assert feed.ids_by_day(DAY, "2025-05-02") == [[1, 2], [1, 2]]

    assert len(issuer.tokens) == 1
    assert {("scope", "read list"), ("audience", "orders")} < set(parse_qsl(issuer.asked[-1].body.decode()))
    assert "X-Account" not in issuer.asked[-1].headers


def test_a_token_that_is_withdrawn_midway_is_renewed_and_none_is_stored_or_logged(project, api, issuer, caplog):
    caplog.set_level(logging.DEBUG)
    serve_pages(api, issuer, lambda: issuer.tokens.append("another client's"))
    project.configure(start=DAY, sources={"feed": source(api, issuer)})
    project.now = datetime(2025, 5, 2, 6, tzinfo=UTC)

    assert failed(project.run()) == {}

    assert project.query("select id from feed order by id") == [(1,), (2,)]
    written = b"".join(path.read_bytes() for path in project.folder.rglob("*") if path.is_file()) + caplog.text.encode()
    assert [secret for secret in ("granted-", "pudding", BASIC) if secret.encode() in written] == []


def test_a_granted_token_is_not_kept_in_the_records(project, api, issuer):
    issuer.script({"access_token": "9f8e7d6c5b4a", "token_type": "bearer"})
    api.answer = lambda asked: {"data": [{"id": 1, "caller": asked.headers["Authorization"]}]}
    feed = Feed(project, **source(api, issuer))

    [part] = feed.one(DAY).parts

    assert b'"Bearer ***"' in feed.context.store.raw(part.sha256).read_bytes()


def test_a_token_is_renewed_when_its_time_is_up_before_the_api_refuses_it(project, api, issuer, monkeypatch):
    clock = [0]
    monkeypatch.setattr(oauth, "monotonic", lambda: clock[-1])
    serve_pages(api, issuer, lambda: clock.append(590))

    assert Feed(project, **source(api, issuer)).ids_by_day(DAY) == [[1, 2]]
    assert [asked.headers["Authorization"] for asked in api.asked] == ["Bearer granted-a", "Bearer granted-b"]


def test_a_new_token_that_is_refused_too_fails_the_day_without_being_shown(project, api, issuer):
    api.answer = lambda asked: Answer(f"{issuer.tokens[-1]} is not allowed".encode(), 401)

    assert "*** is not allowed" in refusal(Feed(project, **source(api, issuer)).one(DAY))
    assert len(api.asked) == 2


def test_wrong_credentials_name_the_setting_and_are_not_tried_for_every_day(project, api, issuer):
    feed = Feed(project, **source(api, issuer, client_secret="written-out"))

    errors = [refusal(result) for result in feed.fetch(*(f"2025-05-{day}" for day in range(10, 20)))]

    assert all("invalid_client" in error and "`oauth`" in error and "written-out" not in error for error in errors)
    assert (len(issuer.asked), api.asked) == (6, [])


def test_a_token_server_that_is_down_is_named_and_tried_again(project, api, issuer, waits):
    issuer.script(Answer(status=None))

    assert "asked for a token" in refusal(Feed(project, **source(api, issuer)).one(DAY), transient=True)


@pytest.mark.parametrize("reply", [{"token": "odd-name"}, b"<html>odd-name", ["odd-name"], {"access_token": None}])
def test_a_reply_with_no_token_is_not_shown(project, api, issuer, reply):
    issuer.script(reply)

    error = refusal(Feed(project, **source(api, issuer)).one(DAY))

    assert "no access_token" in error and "odd-name" not in error


def test_neither_token_nor_secret_goes_to_another_origin(project, api, issuer):
    with running_api() as other:
        other.script({"data": [{"id": 2}]})
        feed = Feed(project, **source(api, issuer))
        api.script({"data": [{"id": 1}], "next": other.url})
        assert feed.ids_by_day(DAY) == [[1, 2]]

        api.answer = lambda asked: {"data": [{"id": 1}], "next": f"{other.url}?t={issuer.tokens[-1]}"}
        assert "another origin" in refusal(feed.one(DAY))

        issuer.script(Answer(status=307, headers={"Location": other.url}))
        assert "307" in refusal(feed.one(DAY))

        assert [asked.headers["Authorization"] for asked in other.asked] == [None]
