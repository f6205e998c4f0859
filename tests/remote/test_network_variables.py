"""Proxies and certificates. Every proxy here is the test's own, or is refused before a connection is made."""

import os
import subprocess
import sys

import pytest

from partita.core.errors import UsageError
from partita.storage.filesystem import filesystem_of
from tests.support.api import Answer, running_api
from tests.support.remote import Feed
from tests.support.s3 import s3_environment


@pytest.fixture
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with running_api() as server:
        yield server


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks5://ada:hunter2@{address}"),
        ("https_proxy", "ftp://ada:hunter2@{address}"),
        ("HTTP_PROXY", "http://{address}x"),
        ("no_proxy", "localhost,fd00::/8"),
        ("SSL_CERT_FILE", "{folder}/absent.pem"),
        ("SSL_CERT_FILE", "{folder}/pipeline.yaml"),
    ],
)
def test_a_variable_that_cannot_be_used_is_named(project, api, proxy, monkeypatch, name, value):
    feed = Feed(project, url=api.url, columns={"id": "int"})
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv(name, value.format(address=proxy.url.removeprefix("http://"), folder=project.folder))

    with pytest.raises(UsageError, match=f"^{name} ") as error:
        feed.one()

    assert "hunter2" not in str(error.value)
    assert api.asked == proxy.asked == []


@pytest.fixture
def has_object(api, proxy, monkeypatch):
    for name, value in s3_environment(api.url).items():
        monkeypatch.setenv(name, value)
    api.script(Answer(b"x"))
    proxy.script(Answer(b"x"))
    return lambda: filesystem_of("s3://lake").exists("s3://lake/orders.csv")


def test_s3_goes_through_the_proxy_unless_its_host_is_exempt(api, proxy, has_object, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert has_object()
    assert ([asked.target for asked in proxy.asked], api.asked) == ([f"{api.url}/lake/orders.csv"], [])

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert has_object()
    assert (len(proxy.asked), len(api.asked)) == (1, 1)


def test_s3_names_a_proxy_that_it_cannot_use(api, proxy, has_object, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("http", "socks5"))

    with pytest.raises(UsageError, match="ALL_PROXY"):
        has_object()
    assert api.asked == proxy.asked == []


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("AWS_SHARED_CREDENTIALS_FILE", "[lake]\naws_access_key_id = OWN\naws_secret_access_key = x\n"),
        ("AWS_CONFIG_FILE", "[profile lake]\ncredential_process = cat keys.json\n"),
    ],
)
def test_s3_takes_its_credentials_from_a_profile(api, proxy, tmp_path, file, text):
    (tmp_path / "profile").write_text(text)
    (tmp_path / "keys.json").write_text('{"Version": 1, "AccessKeyId": "OWN", "SecretAccessKey": "x"}')
    variables = {name: value for name, value in s3_environment(api.url).items() if "KEY" not in name and value}
    variables |= {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "AWS_PROFILE": "lake", file: "profile"}
    api.script(Answer(b"x"))
    # The AWS library reads these files once a process.
    script = "from partita.storage.filesystem import S3; S3().exists('s3://lake/orders.csv')"

    subprocess.run([sys.executable, "-c", script], env=variables, cwd=tmp_path, check=True)

    assert "Credential=OWN/" in api.asked[0].headers["Authorization"]
