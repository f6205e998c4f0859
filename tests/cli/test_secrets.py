"""A secret is shown and recorded as ***, and ordinary text stays as it is."""

import base64
import sqlite3
from contextlib import closing

import pytest

from partita.core.redaction import redact, remember
from partita.sources.remote.urls import Secrets
from tests.support.api import Answer, running_api
from tests.support.prefect_server import Shell

SECRET = "hunter2-hunter2"


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    monkeypatch.setattr("partita.core.redaction._settings", set())
    monkeypatch.setattr("partita.core.redaction._variables", set())


def redacted(message):
    """pytest puts a test's parameters in a variable, where they would be found as secrets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_CURRENT_TEST")
        return redact(message)


def everything_shown_and_kept(partita, project):
    """Runs the pipeline. The code that the registry keeps, and the deliveries, hold no secret in these tests."""
    commands = [["run"], ["run", "--json"], ["status", "--json"], ["history", "--json"], ["report"]]
    shown = [result.out + result.err for result in (partita(*command) for command in commands)]
    kept = [path for path in (project.folder / ".partita").rglob("*") if path.is_file()]
    assert any(path.parent.name == "quality" for path in kept)
    return shown + [path.read_text("latin-1") for path in (*kept, project.folder / "report.html")]


def raising(project, expression):
    project.write("models/copy.py", f"import os\ndef model(events):\n    raise ValueError({expression})\n")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WAREHOUSE_URL", f"postgresql://app:{SECRET}@db/shop"),
        ("WAREHOUSE", f"host=db password={SECRET}"),
        ("ERP", f"Driver={{ODBC Driver 18}};Server=db;Uid=etl;Pwd={SECRET}"),
        ("ALERTS", f"https://hooks.example.com/services/{SECRET}-abcdef"),
        ("VENDOR_API_KEY", SECRET),
        ("VENDOR", SECRET),
    ],
)
def test_a_secret_that_a_model_raises_is_redacted_everywhere(partita, feed, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    raising(project := feed([1]), f"'cannot use ' + os.environ[{name!r}]")

    texts = everything_shown_and_kept(partita, project)

    assert "cannot use ***" in texts[0]
    assert not [text for text in texts if "hunter2" in text]


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        (f"http://HOST/{{date}}?api_key={SECRET}", {}),
        (f"http://app:{SECRET}@HOST/{{date}}", {}),
        (f"http://HOST/{SECRET}-abcdef/{{date}}", {}),
        ("http://HOST/{date}", {"Authorization": f"Bearer {SECRET}"}),
        ("http://HOST/{date}", {"X-Shop": SECRET}),
    ],
)
def test_a_token_written_in_the_pipeline_is_redacted_when_a_server_echoes_it(partita, project, url, headers):
    def echo(asked):
        sent = [asked.target, asked.headers.get("Authorization", " ").split(" ")[1], asked.headers.get("X-Shop")]
        return Answer(sent, 400) if "01-02" in asked.target else {"data": [{"id": 1}]}

    with running_api() as api:
        api.answer = echo
        source = {"url": url.replace("HOST", api.url.removeprefix("http://")), "headers": headers}
        source |= {"records": "data", "columns": {"id": "int"}}
        project.configure(start="2025-01-01", end="2025-01-02", sources={"events": source})

        texts = everything_shown_and_kept(partita, project)

    encoded = base64.b64encode(f"app:{SECRET}".encode()).decode()
    assert "***" in texts[0]
    assert not [text for text in texts if "hunter2" in text or encoded in text]


@pytest.mark.parametrize(
    ("rest", "value"),
    [("/v6/${VENDOR}/{date}", "9f3c1a7be2d04455"), ("/{date}?appid=${VENDOR}", "correcthorsebattery")],
)
def test_a_variable_of_a_url_is_redacted_whatever_its_name(partita, project, monkeypatch, rest, value):
    monkeypatch.setenv("VENDOR", value)
    with running_api() as api:
        api.answer = lambda asked: Answer(
            {"data": [{"id": 1}], "self": asked.target}, 400 if "01-02" in asked.target else 200
        )
        source = {"url": api.url + rest, "records": "data", "columns": {"id": "int"}}
        project.configure(start="2025-01-01", end="2025-01-02", sources={"events": source})

        texts = everything_shown_and_kept(partita, project)

    assert "***" in texts[0]
    assert not [text for text in texts if value in text]


def test_a_secret_that_a_check_quotes_is_redacted(partita, feed, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", SECRET * 20)
    project = feed([1])
    project.write(
        "models/copy.py", "import os\ndef model(events):\n    return events.assign(t=os.environ['VENDOR_TOKEN'])"
    )
    check = "{type: expect_column_values_to_be_in_set, kwargs: {column: t, value_set: [a]}}"
    project.write("expectations/copy.yaml", f"expectations: [{check}]")

    result = partita("run")

    [report] = (project.folder / ".partita" / "quality").iterdir()
    with closing(sqlite3.connect(project.folder / ".partita/registry.db")) as registry:
        recorded = "".join(registry.iterdump())
    assert "***" in result.err
    assert "hunter2" not in result.out + result.err + report.read_text() + recorded


def test_a_secret_recorded_before_it_was_known_is_not_shown(partita, feed, monkeypatch):
    raising(project := feed([1]), "'hunter2-' + 'HUNTER2'.lower()")
    assert SECRET in partita("run").err
    monkeypatch.setenv("VENDOR_TOKEN", SECRET)

    shown = partita("status", "--json").out + partita("history").out + partita("report").out

    assert SECRET not in shown + (project.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATA_DIR", "/srv/data/2025-exports"),
        ("REGION", "north"),
        ("SORT_KEY", "order_id"),
        ("API_URL", "https://api.example.com/v2"),
        ("TOKEN_FILE", "/run/secrets/token1"),
        ("USE_TOKEN", "true"),
        ("API_KEY", "1"),
        ("PGPASSWORD", "partita"),
    ],
)
def test_ordinary_text_is_not_redacted(partita, feed, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    raising(feed([1]), f"'no ' + os.environ[{name!r}] + ' on 2025-01-01'")

    assert f"no {value} on 2025-01-01" in partita("run").err


def test_the_traceback_of_a_bug_is_redacted():
    script = "import os, sys, partita.cli.app as app\napp.invoke = lambda _: {}[os.environ['A_TOKEN']]\n"

    result = Shell(A_TOKEN=SECRET).run(
        "python", "-c", f"{script}from partita.cli import main\nsys.exit(main())", status=1
    )

    assert result.stderr.startswith("Traceback")
    assert result.stderr.endswith("KeyError: '***'\n")


def test_the_reason_for_a_rejected_row_is_redacted(partita, feed, monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", SECRET)
    project = feed([1], bad_rows=1)
    project.write("events/2025-01-01.csv", f"id,kind\n1,1\n2,{SECRET}\n")
    partita("run")
    monkeypatch.delenv("VENDOR_TOKEN")

    [rejected] = partita("explain", "events", "2025-01-01", "--json").json["chain"][0]["set_aside"]["rows"]

    assert "***" in rejected["reason"]


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ('{"id": "etl", "oauth": {"client_secret": "plain words"}}', "plain words"),
        ('[{"id": "etl", "db": "postgresql://app:sesame@db/shop"}]', "sesame"),
        ("https://shop.example.com/orders?appid=Zq7Xk29pLm4V", "Zq7Xk29pLm4V"),
        ("https://shop.example.com/orders?code=Zq7Xk29pLm4V", "Zq7Xk29pLm4V"),
        ("postgresql://app:sesame/shop", "sesame"),
        ("Uid=etl;PWD={open;sesame};Server=db", "open;sesame"),
        ("Uid=etl; Password = open sesame;Server=db", "open sesame"),
    ],
)
def test_a_secret_inside_a_variable_is_redacted_on_its_own(monkeypatch, value, secret):
    monkeypatch.setenv("VENDOR", value)

    assert redacted(f"etl was refused with {secret}") == "etl was refused with ***"


@pytest.mark.parametrize(
    "message",
    [
        "401 for url: https://example.com/o?day=1&api_key=SECRET&page=2",
        "GET /o?token=SECRET failed",
        "{'Authorization': 'SECRET', 'Accept': 'text/csv'}",
        "sent Bearer SECRET",
        "Authorization: Basic SECRET",
        "X-Api-Key: SECRET",
        '{"client_secret": "SECRET"}',
        "Server=db;Pwd=SECRET;Uid=etl",
        "Config(host='db', client_secret='SECRET')",
        'password = "SECRET"',
        "HOST=db\nVENDOR_TOKEN=SECRET\n",
        "line 2, column 11:\n    password: SECRET",
        "oauth: unknown key client_secret:SECRET",
    ],
)
def test_a_secret_from_elsewhere_is_known_by_its_name_in_the_message(message):
    assert redacted(message.replace("SECRET", SECRET)) == message.replace("SECRET", "***")


@pytest.mark.parametrize(
    "message",
    [
        "Bearer authentication is required",
        "GET /o?key=order_id&sort_key=amount2025&page_token=ab12cd34ef",
        "write ?api_key=${VENDOR_KEY} or password=PASSWORD",
        "{'key': 'order_id', 'url': 'https://example.com/v2abc'}",
        "connect(password=os.environ['X'])",
        "oauth.client_secret: must be text",
        "next_page_token='ab12cd34ef', key='AB12345678', token = sha256(name)",
        'client_secret: "${SHOP2_SECRET}"',
        'client_secret: "{{ prefect.blocks.secret.shop }}"',
    ],
)
def test_a_message_that_only_speaks_of_secrets_is_kept(message):
    assert redacted(message) == message


@pytest.mark.parametrize(
    "spelling",
    [
        r"ab\u002BhunterZ/p9==",
        r"ab+hunterZ\/p9\u003d\u003d",
        r"ab\\u002BhunterZ\\\/p9==",
        "ab%2bhunterZ%2fp9%3d%3d",
        "ab%252BhunterZ%252Fp9%253D%253D",
        "ab&#43;hunterZ&#x2F;p9==",
        "ab hunterZ/p9==",
    ],
)
def test_a_secret_is_redacted_however_a_server_escapes_it(monkeypatch, spelling):
    monkeypatch.setenv("VENDOR_KEY", "ab+hunterZ/p9==")
    monkeypatch.setenv("VENDOR", "ab+hunterZ/p9==")
    assert redacted(f"no such key: {spelling}.") == "no such key: ***."

    monkeypatch.delenv("VENDOR_KEY")
    monkeypatch.delenv("PYTEST_CURRENT_TEST", raising=False)
    assert Secrets("http://host/?appid=${VENDOR}", []).hide(f"no such key: {spelling}.") == "no such key: ***."


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        *((name, True) for name in ("SFTP_PW", "DBPASS", "API_KEY_STRIPE", "VENDOR_KEY_PROD", "DB_PWD_2")),
        *((name, False) for name in ("OLDPWD", "PWD", "BYPASS", "API_KEY_FILE", "KEY_COLUMN")),
    ],
)
def test_a_variable_is_a_secret_by_its_name(monkeypatch, name, is_secret):
    monkeypatch.setenv(name, "opensesame")

    assert redacted("opensesame") == ("***" if is_secret else "opensesame")


def test_the_password_in_a_basic_header_and_a_token_among_oauths_params_are_redacted(monkeypatch):
    monkeypatch.setenv("LOGIN", base64.b64encode(b"etl:opensesame").decode())
    monkeypatch.setenv("GRANT", "eyJ0eXAi.eyJzdWIi.Zq8Kx7vW")
    monkeypatch.setenv("AUDIENCE", "orders")

    params = {"assertion": "${GRANT}", "audience": "${AUDIENCE}"}
    remember({"headers": {"Authorization": "Basic ${LOGIN}"}, "oauth": {"params": params}})

    assert redacted("etl:opensesame, eyJ0eXAi.eyJzdWIi.Zq8Kx7vW, orders") == "etl:***, ***, orders"


@pytest.mark.parametrize("password", ["p@hunter2", "p@hunter2/hunter3"])
def test_a_password_with_a_bare_at_sign_is_not_taken_for_a_host(partita, project, monkeypatch, password):
    monkeypatch.setattr("psycopg.connect", lambda *_, **__: pytest.fail("a part of the password was looked up"))
    url = f"postgresql://app:{password}@127.0.0.1/shop"
    project.configure(start="2025-01-01", sources={"events": {"database": url, "table": "t", "columns": {"id": "int"}}})
    as_source = partita("run")
    monkeypatch.setenv("PARTITA_REGISTRY_URL", url)

    for result in (as_source, partita("status")):
        assert "%40" in result.out + result.err
        assert "hunter" not in result.out + result.err


@pytest.mark.parametrize("mark", "*!")
def test_a_password_that_yaml_takes_for_an_alias_or_a_tag_is_not_quoted(partita, project, mark):
    project.write("pipeline.yaml", f"name: shop\nsources:\n  events:\n    headers:\n      X-Key: {mark}{SECRET}\n")

    error = partita("plan").err

    assert "pipeline.yaml:5" in error
    assert "hunter2" not in error


@pytest.mark.parametrize(
    "arguments",
    [
        'user="etl", password="hunter2x"',
        'auth=("etl", "hunter2x")',
        "ftp.login('etl', 'hunter2x')",
        '"sk_live_51hunter2Zq7Xk29pLm4V"',
        'os.environ.get("VENDOR_API_KEY", "hunter2x")',
    ],
)
def test_a_credential_on_the_line_of_a_source_that_failed_is_not_quoted(partita, project, monkeypatch, arguments):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    project.write("vendor.py", f'def fetch(day):\n    return connect("shop", {arguments})\n')
    source = {"python": "vendor:fetch", "columns": {"id": "int"}}
    project.configure(start="2025-01-01", end="2025-01-01", sources={"events": source})

    texts = everything_shown_and_kept(partita, project)

    assert 'return connect("shop", ' in texts[0]
    assert not [text for text in texts if "hunter2" in text]


@pytest.mark.parametrize("name", ["{date}.csv", "*.csv"])
def test_a_secret_in_a_path_is_kept_as_its_variable(partita, project, monkeypatch, name):
    monkeypatch.setenv("VENDOR_TOKEN", SECRET)
    # A file that is this new would not be remembered by the scan.
    monkeypatch.setattr("partita.storage.filesystem._SETTLING_NANOSECONDS", 0)
    source = {"path": f"in/${{VENDOR_TOKEN}}/{name}", "columns": {"n": "int"}}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"events": source})
    project.write(f"in/{SECRET}/2025-05-01.csv", "n\n7\n")
    project.write("expectations/events.json", '{"expectations": []}')

    texts = everything_shown_and_kept(partita, project)

    assert project.query("select n from events") == [(7,)]
    assert not [text for text in texts if "hunter2" in text]
    assert "in/${VENDOR_TOKEN}/2025-05-01.csv" in (project.folder / ".partita/cache/events.survey").read_text("latin-1")
