"""A token that is written out in pipeline.yaml is not kept when the server repeats it."""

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
