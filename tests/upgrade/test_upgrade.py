"""What the release wrote opens whole in today's code, on SQLite and on PostgreSQL."""

import json
from decimal import Decimal

import duckdb
import psycopg
import pytest

from tests.support.project import failed, published
from tests.upgrade import bakery, fixture
from tests.upgrade.bakery import ask, published_rows, run_id

# Sentences for people, which may be reworded.
PROSE = {"detail"}


@pytest.fixture(params=["sqlite", "postgres"])
def released(request, project, new_database, monkeypatch):
    """Restores the release's pipeline into `project`, and returns what the release said of it."""
    project.warehouse_url = new_database()
    registry_url = new_database() if request.param == "postgres" else None
    monkeypatch.setenv("WAREHOUSE_URL", project.warehouse_url)
    if registry_url:
        monkeypatch.setenv("PARTITA_REGISTRY_URL", registry_url)
    fixture.restore(fixture.FIXTURES / request.param, project.folder, project.warehouse_url, registry_url)
    project.now = bakery.morning_after(4)
    return fixture.read_answers(fixture.FIXTURES / request.param)


def differences(old, new, path=""):
    """Where `new` departs from `old`, other than by keys that it adds."""
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = [(key, old[key], new.get(key, "<absent>")) for key in old if key not in PROSE]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = zip(range(len(old)), old, new, strict=True)
    else:
        return [] if old == new else [f"{path}: was {old!r}, is {new!r}"]
    return [found for key, before, after in pairs for found in differences(before, after, f"{path}/{key}")]


def revenue_in_targets(project):
    """The total of each copy of `daily_sales` and `total_sales`."""
    totals = []
    with duckdb.connect(project.folder / "warehouse.duckdb", read_only=True) as db:
        exports = [f"'{project.folder}/out/{table}/**/data.parquet'" for table in ("daily_sales", "total_sales")]
        for table in ("daily_sales", "total_sales", *exports):
            totals += db.execute(f"SELECT sum(revenue) FROM {table}").fetchone()
    with psycopg.connect(project.warehouse_url) as db:
        for table in ("daily_sales", "total_sales", "archive.daily_sales_latest"):
            totals += db.execute(f"SELECT sum(revenue) FROM {table}").fetchone()
    return set(totals)


def test_rows_states_history_and_explanations_are_those_of_the_release(project, released):
    status = ask(project, "status")

    assert {row["state"] for row in status["partitions"]} == {"current", "held", "skipped"}
    assert differences(released["status"], status) == []
    assert published_rows(project) == released["rows"]
    assert published_rows(project, "--as-of", run_id("day 4")) == released["rows of the first version"]
    assert differences(released["history"], ask(project, "history")) == []
    # The release named the internal table of an upsert.
    explanations = json.loads(json.dumps(released["explanations"]).replace('latest_orders.all"', 'latest_orders"'))
    assert differences(explanations, bakery.explanations(project)) == []


def test_the_first_run_builds_nothing_and_the_targets_need_no_step(project, released):
    assert revenue_in_targets(project) == {Decimal("282.50")}

    for outcome in project.run(), project.reprocess():
        assert (published(outcome), failed(outcome), outcome["verified"]) == ([], {}, 0)

    assert differences(released["status"], ask(project, "status")) == []
    assert ask(project, "plan")["targets"] == []
    assert revenue_in_targets(project) == {Decimal("282.50")}
    assert [path.name for path in project.folder.glob("*.duckdb")] == ["warehouse.duckdb"]
    with psycopg.connect(project.warehouse_url) as db:
        # Four days of the first version, and the two that the second changed.
        assert db.execute("SELECT count(*) FROM archive.daily_sales").fetchone() == (6,)


def test_a_new_day_builds_as_the_release_would_have_built_it(project, released):
    bakery.deliver(project, 5)

    outcome = project.run(run_id=run_id("day 5"))

    assert failed(outcome) == {}
    assert published_rows(project) == released["rows after day 5"]
    assert revenue_in_targets(project) == {Decimal("330.50")}
    assert set(project.states().values()) == {"current", "held", "skipped"}


def test_a_run_of_the_release_can_be_rolled_back(project, released):
    outcome = project.rollback(run_id("second version"))

    assert failed(outcome) == {}
    assert published_rows(project) == released["rows of the first version"]
    assert revenue_in_targets(project) == {Decimal("342.50")}
    assert project.states()["daily_sales/2025-06-02"] == "held"


def test_what_the_release_published_is_intact_after_gc_and_recomputes_to_the_same_rows(project, released):
    assert ask(project, "gc", "--keep-days", "0")["builds"] > 0

    found = ask(project, "verify", "--recompute")

    assert found["problems"] == []
    assert found["recomputed"] > 40
    assert published_rows(project) == released["rows"]
