import json
import random

import pytest

from tests.crashes.books import ALL_TARGETS
from tests.crashes.kills import kill_at_random
from tests.crashes.trials import Trial
from tests.support.project import failed
from tests.support.shop import NOT_NEGATIVE, WatchedSteps

BEFORE_THE_COMMIT = ["publish", "registry INSERT INTO head", "commit"]


def kill(books, command, stop_at):
    books.run()
    trial = Trial(books, command)
    process = trial.start(stop_at).stopped()
    assert process.kill()
    return trial.recover_from(process), books.run_statuses().get(process.run_id)


@pytest.mark.parametrize(
    ("command", "stop_at", "has_published", "reused"),
    [
        pytest.param("backfill", ["rename .*/raw/"] * 2, False, 0, id="backfill, between two deliveries"),
        pytest.param("backfill", ["rename .*/builds/lines/"] * 2, False, 2, id="backfill, between two builds"),
        pytest.param("reprocess", ["registry INSERT INTO build_input"] * 2, False, 2, id="reprocess, recording"),
        pytest.param("reprocess", ["load duckdb", "registry UPDATE run"], True, 0, id="reprocess, all but recorded"),
        pytest.param("rollback", BEFORE_THE_COMMIT, False, 0, id="rollback, publishing"),
        pytest.param("rollback", ["load duckdb"], True, 0, id="rollback, published"),
        pytest.param("publish", BEFORE_THE_COMMIT, False, 4, id="publish, publishing"),
        pytest.param("publish", ["load duckdb"], True, 0, id="publish, published"),
    ],
)
def test_a_killed_run_leaves_the_old_state_or_the_new(new_books, command, stop_at, has_published, reused):
    assert kill(new_books(), command, stop_at) == ((has_published, reused), "crashed")


def test_repeating_a_rollback_that_was_killed_finishes_it_and_does_not_undo_it(new_books):
    books = new_books()
    books.run()
    trial = Trial(books, "rollback")
    assert trial.start(["load duckdb"]).stopped().kill()
    assert books.in_target("duckdb") == trial.old

    assert books.rollback()["published"] == []

    books.assert_everywhere(trial.new)


def test_a_run_killed_as_it_publishes_has_published_nothing_and_builds_nothing_again(registry, new_books):
    assert kill(new_books(), "backfill", BEFORE_THE_COMMIT) == ((False, 6), "crashed")


@pytest.mark.parametrize(
    ("target", "stop_at"),
    [
        pytest.param("duckdb", ["rename .*views.duckdb"], id="duckdb, temporary file written"),
        pytest.param("duckdb", ["rename .*views.duckdb", "read .*/stamps/"], id="duckdb, swapped in"),
        pytest.param("parquet", ["rename .*/data.parquet"] * 2, id="parquet, between two days"),
        pytest.param("parquet", ["rename .*/_manifest.json"], id="parquet, before a manifest"),
        pytest.param("postgres", ["target DELETE", "target"], id="postgres, old rows deleted"),
        pytest.param("postgres", ["target COMMIT"], id="postgres, before the commit"),
    ],
)
def test_a_killed_load_shows_the_old_rows_or_the_new_and_the_next_run_ends_it(new_books, target, stop_at):
    assert kill(new_books(target), "backfill", [f"load {target}", *stop_at]) == ((True, 0), "crashed")


@pytest.mark.parametrize("stop_at", [["free", "commit"], ["remove .*/builds/"] * 3], ids=["marking", "deleting"])
def test_a_killed_gc_has_taken_nothing_that_is_published(new_books, stop_at):
    assert kill(new_books(), "gc", stop_at) == ((False, 0), None)


def test_a_first_use_killed_while_it_creates_the_registry_leaves_none(registry, new_books):
    books = new_books()
    assert books.start("run", stop_at=["registry CREATE TABLE"] * 4).stopped().kill()

    assert books.run()["failed"] == []

    books.assert_everywhere(books.right_state())


def test_a_build_left_by_a_crash_still_has_to_pass_its_gate(new_books):
    books, steps = new_books(), WatchedSteps()
    books.write("expectations/orders.json", json.dumps({"expectations": [NOT_NEGATIVE]}))
    books.write(f"orders/{books.days[1]}.csv", "id,amount\n1,-5\n")
    assert books.start("run", stop_at=["registry INSERT INTO build_input", "commit", ""]).stopped().kill()

    outcome = books.run(steps=steps)

    assert list(failed(outcome)) == [f"orders/{books.days[1]}"]
    assert not [name for name in steps.built if name.startswith("orders")]
    assert books.query("select count(*), min(amount) > 0 from orders") == [(3, True)]


def test_kills_at_random_moments_lose_nothing(new_books):
    kills = list(kill_at_random(new_books(*ALL_TARGETS), ["backfill", "backfill", "publish"], random.Random(7)))

    assert len(kills) == 3
