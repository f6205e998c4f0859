import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from partita.core.errors import PartitaError, TransientError
from partita.targets.postgres import target as loading
from tests.support.postgres import find_binaries
from tests.support.shelf import MAY_1, MAY_2, ids, query

COUNTS = "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM totals)"


@pytest.fixture
def target(shelf, postgres_url):
    """Loaded with 3 orders and 1 total, while 4 and 2 are published."""
    target = shelf.target(type="postgres", database=postgres_url)
    shelf.publish("orders", MAY_1, ids(1, 2, 3))
    shelf.publish("totals", None, ids(1))
    shelf.load(target)
    shelf.publish("orders", MAY_1, ids(4, 5, 6, 7))
    shelf.publish("totals", None, ids(1, 2))
    return target


def waiting_loader(url):
    for _ in range(3000):
        if rows := query(
            url, "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        ):
            return rows[0][0]
        time.sleep(0.01)
    raise AssertionError("the load never waited")


@contextmanager
def load_held_at(statement, url, target, catalog):
    """Yields the load and its server process while a transaction that ran this statement keeps it waiting."""
    with ThreadPoolExecutor() as pool, psycopg.connect(url) as holder:
        holder.execute(statement)
        load = pool.submit(target.load, catalog)
        yield load, waiting_loader(url)


def test_readers_see_no_table_change_until_all_have(shelf, target, postgres_url):
    shelf.publish("orders", MAY_2, "SELECT 8 AS id, 'x' AS note")

    with load_held_at("SELECT FROM totals FOR UPDATE", postgres_url, target, shelf.catalog) as (load, _):
        assert query(postgres_url + "?options=-clock_timeout%3D2s", COUNTS) == [(3, 1)]

    load.result()
    assert query(postgres_url, COUNTS) == [(5, 2)]


def test_a_load_that_is_killed_midway_changes_nothing_and_recovers(shelf, target, postgres_url):
    with load_held_at("SELECT FROM totals FOR UPDATE", postgres_url, target, shelf.catalog) as (load, pid):
        query(postgres_url, f"SELECT pg_terminate_backend({pid})")
        assert isinstance(load.exception(), TransientError)

    assert query(postgres_url, COUNTS) == [(3, 1)]
    shelf.load(target)
    assert query(postgres_url, COUNTS) == [(4, 2)]


def test_a_load_that_the_target_rejects_changes_nothing_and_recovers(shelf, target, postgres_url):
    query(postgres_url, "ALTER TABLE totals ADD CONSTRAINT small CHECK (id < 2)")

    with pytest.raises(PartitaError, match=r'(?s)"totals" violates check constraint "small".*drop that constraint'):
        target.load(shelf.catalog)

    assert query(postgres_url, COUNTS) == [(3, 1)]
    query(postgres_url, "ALTER TABLE totals DROP CONSTRAINT small")
    shelf.load(target)
    assert query(postgres_url, COUNTS) == [(4, 2)]


def test_a_long_query_delays_a_new_column_but_not_other_readers(shelf, target, postgres_url):
    shelf.publish("orders", MAY_2, "SELECT 8 AS id, 'x' AS note")

    with load_held_at("TABLE orders", postgres_url, target, shelf.catalog) as (load, _):
        assert query(postgres_url + "?options=-clock_timeout%3D5s", COUNTS) == [(3, 1)]

    load.result()
    assert query(postgres_url, COUNTS) == [(5, 2)]


def test_a_query_that_never_ends_fails_the_load_as_a_transient_error(shelf, target, postgres_url, monkeypatch):
    monkeypatch.setattr(loading, "PATIENCE_SECONDS", 0.3)
    shelf.publish("orders", MAY_2, "SELECT 8 AS id, 'x' AS note")

    with load_held_at("TABLE orders", postgres_url, target, shelf.catalog) as (load, _):
        assert isinstance(load.exception(), TransientError)


def test_loaders_that_race_or_repeat_append_a_day_once(shelf, postgres_url):
    shelf.publish("orders", MAY_1, ids(1, 2))
    targets = [shelf.target(type="postgres", database=postgres_url, mode="append", schema="new") for _ in range(4)]

    with ThreadPoolExecutor() as pool:
        lines = list(pool.map(lambda target: target.load(shelf.catalog), targets))

    assert lines.count("schema new is up to date") == 3
    assert query(postgres_url, "SELECT count(*) FROM new.orders") == [(2,)]


def test_a_restored_dump_recovers(shelf, target, postgres_url):
    binaries = find_binaries()
    dump = subprocess.run([binaries / "pg_dump", "--clean", postgres_url], check=True, capture_output=True).stdout
    shelf.load(target)

    restore = [binaries / "psql", "-v", "ON_ERROR_STOP=1", postgres_url]
    subprocess.run(restore, input=dump, check=True, capture_output=True)

    assert query(postgres_url, COUNTS) == [(3, 1)]
    assert not target.is_current(shelf.catalog)
    shelf.load(target)
    assert query(postgres_url, COUNTS) == [(4, 2)]
