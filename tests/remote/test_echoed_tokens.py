"""A token that was sent is not kept when the server repeats it."""

import json
from urllib.parse import quote

import pandas as pd
import pytest

from tests.support.api import Answer
from tests.support.project import failed

DAY, WORDS, LETTERS = "2025-05-01", "opensesameplease", "qhzkvbtrwxnameplodusifgc"


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    monkeypatch.setattr("partita.core.redaction._settings", set())


def run(project, api, url, **keys):
    source = {"url": api.url + url, "columns": {"id": "int"}} | keys
    project.configure(start=DAY, end=DAY, sources={"feed": source})
    outcome = project.run()
    kept = (path.read_text("latin-1") for path in (project.folder / ".partita").rglob("*") if path.is_file())
    return failed(outcome).get("feed", ""), "".join([repr(outcome), *kept])


@pytest.mark.parametrize(
    ("token", "url", "keys"),
    [
        (WORDS, "/?appid=TOKEN", {}),
        (WORDS, "/?licence=TOKEN&status=completed", {}),
        ("sesameok", "/?k=TOKEN", {}),
        (LETTERS, "/v6/TOKEN/latest", {}),
        (WORDS, "/", {"body": '{"login": {"client": "TOKEN"}, "status": "completed"}'}),
        (WORDS, "/", {"headers": {"X-Client": "TOKEN"}}),
        (WORDS, "/", {"headers": {"Cookie": "lang=en; visitor=TOKEN"}}),
    ],
    ids=["appid", "any name", "short", "path", "json", "header", "cookie"],
)
def test_an_error_does_not_quote_it(project, api, token, url, keys):
    api.script(Answer({"error": f"{token} may not list completed orders"}, 403))
    keys = {
        key: value.replace("TOKEN", token)
        if key == "body"
        else {name: text.replace("TOKEN", token) for name, text in value.items()}
        for key, value in keys.items()
    }

    error, everything = run(project, api, url.replace("TOKEN", token), **keys)

    assert "*** may not list completed orders" in error
    assert token not in everything


def test_raw_does_not_keep_it_but_keeps_ordinary_values(project, api):
    api.answer = lambda asked: {"self": asked.target, "rows": [{"id": 1}]}

    error, everything = run(project, api, f"/?licence={WORDS}&shop=brighton", records="rows")

    assert (error, WORDS in everything, "licence=***&shop=brighton" in everything) == ("", False, True)


TOKEN = "tok8f3a9c1d7e5b2a4c6d/x"
IN_RECORDS = {
    "json": [{"id": 1, "link": f"/1?k={quote(TOKEN, safe='')}", "caller": {"key": TOKEN}}],
    "jsonl": json.dumps({"id": 1, "link": f"/1?k={TOKEN}"}).replace("/", "\\/").encode() + b"\n",
    "csv": f"id,link,caller\n1,/1?k={TOKEN},{TOKEN}\n".encode(),
}


@pytest.mark.parametrize("format_", IN_RECORDS)
@pytest.mark.parametrize(
    ("url", "keys"),
    [
        ("/?k=${SHOP_TOKEN}", {}),
        ("/${SHOP_TOKEN}/orders", {}),
        ("/?key=${SHOP}", {}),
        (f"/?api_key={TOKEN}", {}),
        ("/", {"headers": {"Authorization": "Bearer ${SHOP}"}}),
        ("/", {"headers": {"X-Shop-Token": TOKEN}}),
        ("/", {"body": '{"login": {"password": "${SHOP}"}}'}),
    ],
    ids=["variable", "path", "key", "written out", "bearer", "header", "body"],
)
def test_raw_does_not_keep_a_credential_that_the_records_repeat(project, api, monkeypatch, format_, url, keys):
    for name in "SHOP", "SHOP_TOKEN":
        monkeypatch.setenv(name, TOKEN)
    api.script(IN_RECORDS[format_])

    error, everything = run(project, api, url, format=format_, columns={"id": "int", "link": "text"}, **keys)

    assert (error, TOKEN[:16] in everything) == ("", False)
    assert project.query("select id, link from feed") == [(1, "/1?k=***")]


@pytest.mark.parametrize(
    ("query", "sent", "served"),
    [
        ("account=${SENT}", TOKEN, f"/accounts/{TOKEN}"),
        ("key=${SENT}", "MARKETING2025", "MARKETING2025-12"),
        ("token=${SENT}", "0x6b175474e89094c44da98b954", "0x6b175474e89094c44da98b954"),
        ("app_id=${SENT}", "id1234567890", "id1234567890_US"),
        ("account_key=${SENT}", "3f2a9c1e-77ab-4cde-9f10", "order:3f2a9c1e-77ab-4cde-9f10:17"),
        ("password=${SENT}", "sunshine", "sunshine hotel"),
        ("api_key=${SENT}", TOKEN, TOKEN[:-3] + "other"),
    ],
    ids=["an id", "a short key", "a declared column", "a campaign", "a compound id", "a word", "the same start"],
)
def test_records_keep_what_may_be_data(project, api, monkeypatch, query, sent, served):
    monkeypatch.setenv("SENT", sent)
    api.script([{"Subject": served}])

    assert run(project, api, f"/?{query}", columns={"subject": "text"})[0] == ""
    assert project.query("select subject from feed") == [(served,)]


KEY = "3f2a9c1e-77ab-4cde-9f10"


def served(format_, record):
    if format_ == "csv":
        return pd.DataFrame([{key: json.dumps(value) for key, value in record.items()}]).to_csv(index=False).encode()
    return [record] if format_ == "json" else json.dumps(record).encode() + b"\n"


@pytest.mark.parametrize("format_", ["json", "jsonl", "csv"])
@pytest.mark.parametrize(
    "value",
    [{"account_key": KEY}, {"lines": [{"key": f"{KEY}:17"}]}, [KEY], {KEY: 5}],
    ids=["a field", "a compound id", "a list", "a map's key"],
)
def test_a_json_column_keeps_an_id(project, api, monkeypatch, format_, value):
    monkeypatch.setenv("SENT", KEY)
    api.script(served(format_, {"Details": value}))
    columns = {"more": {"type": "json", "path": "Details"}}

    assert run(project, api, "/?account_key=${SENT}", format=format_, columns=columns)[0] == ""
    assert json.loads(project.query("select more from feed")[0][0]) == value


def test_a_path_into_a_list_keeps_an_id(project, api):
    api.script([{"accounts": [KEY]}])

    run(project, api, f"/?account_key={KEY}", columns={"first": {"type": "text", "path": "accounts.0"}})

    assert project.query("select first from feed") == [(KEY,)]


@pytest.mark.parametrize("value", [{"link": f"/1?k={KEY}"}, {"api_key": KEY}], ids=["a link", "a sure name"])
def test_a_json_column_does_not_keep_a_credential(project, api, value):
    api.script([{"more": value}])

    error, everything = run(project, api, f"/?token={KEY}", columns={"more": "json"})

    assert (error, KEY in everything) == ("", False)
    assert project.query("select more like '%***%' from feed") == [(True,)]


def test_a_field_beside_a_declared_one_does_not_keep_a_credential(project, api):
    api.script([{"caller": {"name": "etl", "uses": KEY}}])

    error, everything = run(project, api, f"/?token={KEY}", columns={"caller": {"type": "text", "path": "caller.name"}})

    assert (error, KEY in everything) == ("", False)


def test_a_variable_that_is_named_as_a_secret_leaves_no_doubt(project, api, monkeypatch):
    monkeypatch.setenv("SHOP_SECRET", KEY)
    api.script([{"more": {"token": KEY}}])

    error, everything = run(project, api, "/?token=${SHOP_SECRET}", columns={"more": "json"})

    assert (error, KEY in everything) == ("", False)
    assert project.query("select more ->> 'token' from feed") == [("***",)]


def test_what_may_be_either_in_a_json_column_is_neither_kept_nor_masked_until_the_source_says(project, api):
    api.script([{"more": {"token": KEY}}])

    error, everything = run(project, api, f"/?token={KEY}", columns={"more": "json"})
    assert ("an id or a credential" in error, KEY in everything) == (True, False)

    run(project, api, f"/?token={KEY}", columns={"more": "json", "coin": {"type": "text", "path": "more.token"}})
    assert project.query("select more ->> 'token', coin from feed") == [(KEY, KEY)]


@pytest.mark.parametrize(
    ("name", "is_kept"),
    [
        *((name, False) for name in ("API_TOKEN_PROD", "API_KEY_2", "API_KEY_EU", "FEED_PASS", "GITHUB_PAT", "JWT")),
        *((name, True) for name in ("API_KEY_ID", "TOKEN_ADDRESS", "COMPASS", "SHOP_2")),
    ],
)
def test_a_credentials_name_may_be_short_or_have_a_suffix(project, api, monkeypatch, name, is_kept):
    monkeypatch.setenv(name, value := "sk9Xq2Lm7Vb4Rt8Zp1Kd")
    api.answer = lambda asked: [{"link": asked.target}]

    run(project, api, f"/?t=${{{name}}}", columns={"link": "text"})

    assert project.query("select link from feed") == [(f"/?t={value if is_kept else '***'}",)]


@pytest.mark.parametrize(
    "headers",
    [
        {"Cookie": "shop=acme2025eu; sessionid=KEY; lang=en"},
        {"Authorization": "Token token=KEY"},
        {"Authorization": 'OAuth realm="acme2025eu", oauth_token="KEY", oauth_version="1.0"'},
    ],
    ids=str,
)
def test_records_lose_a_credential_that_is_one_member_of_a_header(project, api, headers):
    key = "sk9Xq2Lm7Vb4Rt8Zp1Kd"
    api.script([{"link": f"/acme2025eu?t={key}"}])
    headers = {name: value.replace("KEY", key) for name, value in headers.items()}

    error, kept = run(project, api, "/", headers=headers, columns={"link": "text"})

    assert (error, key in kept, project.query("select link from feed")) == ("", False, [("/acme2025eu?t=***",)])
