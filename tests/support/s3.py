"""A throwaway S3 server, SeaweedFS, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import pytest

from tests.support.postgres import free_port
from tests.support.project import ROOT

BUCKET = "partita"
ACCESS_KEY, SECRET_KEY = "partita-test", "not-a-real-secret"
PORTS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def s3_environment(endpoint):
    """With these, the AWS library asks no other address for a region or for credentials."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_SESSION_TOKEN": "",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def client(endpoint):
    """Call it only with `s3_environment` set."""
    from pyarrow.fs import S3FileSystem

    return S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)


@contextmanager
def running_s3(weed):
    """Yields the server's URL."""
    with tempfile.TemporaryDirectory(prefix="partita-s3-") as folder, open(f"{folder}/log", "w") as log:
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identities = [{"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}]
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        numbers = set()
        while len(numbers) < len(PORTS):
            numbers.add(free_port())
        ports = dict(zip(PORTS, numbers, strict=True))
        command = [
            *(weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"),
            *(f"-s3.localSocket={folder}/s3.sock", f"-filer.localSocket={folder}/filer.sock"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0"),
            *(f"{flag}={port}" for flag, port in ports.items()),
        ]
        with subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
            try:
                yield _wait_until_writable(server, ports["-s3.port"], Path(log.name))
            finally:
                server.kill()


def _wait_until_writable(server, port, log):
    endpoint, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 120
    with mock.patch.dict(os.environ, s3_environment(endpoint)):
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", port)).close()
                client(endpoint).create_dir(BUCKET)
                with client(endpoint).open_output_stream(f"{BUCKET}/ready") as stream:
                    stream.write(b"ready")
                return endpoint
            time.sleep(0.3)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")


@pytest.fixture(scope="session")
def s3_server():
    weed = shutil.which("weed") or shutil.which("weed", path=ROOT / ".tools" / "bin")
    if weed is None:
        pytest.skip("SeaweedFS's weed is not installed")
    with running_s3(weed) as endpoint:
        yield endpoint


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """An empty `s3://BUCKET/PREFIX`, with the AWS variables set for this process and its children."""
    for name, value in s3_environment(s3_server).items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def s3(s3_server, s3_url):
    """A pyarrow file system, rooted at `s3_url`."""
    from pyarrow.fs import SubTreeFileSystem

    return SubTreeFileSystem(s3_url.removeprefix("s3://"), client(s3_server))


def write_object(s3, key, content):
    with s3.open_output_stream(key, compression=None) as stream:
        stream.write(content)
