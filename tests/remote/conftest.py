import sqlite3
from contextlib import closing
from typing import NamedTuple

import psycopg
import pytest

from partita.sources.http import client
from tests.support.api import running_api


class Database(NamedTuple):
    url: str
    connect: object

    def run(self, script):
        with closing(self.connect()) as connection:
            getattr(connection, "executescript", connection.execute)(script)


@pytest.fixture
def sqlite(project):
    return Database("sqlite:///app.db", lambda: sqlite3.connect(project.folder / "app.db"))


@pytest.fixture
def postgres(postgres_url):
    return Database(postgres_url, lambda: psycopg.connect(postgres_url, autocommit=True))


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def api():
    with running_api() as server:
        yield server


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client would have slept."""
    asked = []
    monkeypatch.setattr(client, "sleep", asked.append)
    return asked
