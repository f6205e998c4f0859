"""Several processes at once. Each test runs on a SQLite registry and on a PostgreSQL one."""

import pytest
from sqlalchemy import func, select

from partita.registry import rows
from tests.support.project import published

pytestmark = pytest.mark.usefixtures("registry")


def most_publications_of_a_partition(books):
    changes = select(func.count()).where(rows.PUBLICATION.c.action == "published")
    return max(books.recorded(changes.group_by(*rows.PUBLICATION.c["table_name", "day"])))[0]


def all_at_once(processes):
    for process in processes:
        process.stopped()
    return [process.resume() for process in processes]


def test_two_runs_of_one_day_both_succeed_and_publish_it_once(new_books):
    books = new_books("duckdb", "postgres", days=1)
    first = books.start("run", books.days[0], stop_at=["build lines"]).stopped()
    second = books.start("run", books.days[0])

    assert f"run {first.run_id} (process {first.pid} " in second.waiting()
    outcomes = first.resume().succeed(), second.succeed()

    assert [len(published(outcome)) for outcome in outcomes] == [4, 0]
    assert (books.query("select count(*) from orders"), most_publications_of_a_partition(books)) == ([(3,)], 1)
    books.assert_everywhere(books.right_state())


def test_four_overlapping_backfills_on_a_new_registry_all_succeed_and_equal_one_clean_run(new_books):
    books = new_books("duckdb", "parquet", "postgres", days=5)
    ranges = [(books.days[first], books.days[last]) for first, last in [(0, 2), (1, 3), (2, 4), (1, 4)]]

    processes = all_at_once([books.start("backfill", *days, stop_at=["start"]) for days in ranges])
    days = [name for process in processes for name in published(process.succeed()) if "/" in name]

    assert len(days) == len(set(days)) == 10
    assert books.state_of_a_clean_run() == books.right_state()
    books.assert_everywhere(books.right_state())
    assert list(books.run_statuses().values()) == ["completed"] * 4


def test_a_registry_that_several_processes_find_empty_is_created_once(registry, new_books):
    books = new_books(days=1)
    migrating = "registry BEGIN IMMEDIATE" if registry == "sqlite" else "registry SELECT pg_advisory_xact_lock"

    writer, *readers = all_at_once([books.start(name, stop_at=[migrating]) for name in ("run", "status", "status")])

    assert [len(reader.succeed()) for reader in readers] == [4, 4]
    assert len(published(writer.succeed())) == 4


def test_a_reprocess_and_a_run_that_waits_for_it_both_take_effect(new_books):
    books = new_books()
    books.run()
    books.change_code()
    reprocess = books.start("reprocess", stop_at=["build lines"]).stopped()
    books.deliver(books.days[0])
    run = books.start("run")
    run.waiting()
    # It must not publish the file that it would have found before it waited.
    books.deliver(books.days[0])

    reprocess.resume().succeed()
    run.succeed()

    books.assert_everywhere(books.right_state())


def test_of_publishes_that_race_only_the_first_takes_effect(new_books):
    books = new_books(days=1)
    books.run()
    for branch in ("other", "one"):
        books.change_code()
        books.on(branch).reprocess()
    first = books.start("publish", "one", stop_at=["registry INSERT INTO head"]).stopped()
    same, other = books.start("publish", "one"), books.start("publish", "other")
    assert f"publish {first.run_id}" in same.waiting()
    other.waiting()

    first.resume().succeed()

    assert "has been published" in same.finish().refusal
    assert "gained other code for lines" in other.finish().refusal
    books.assert_everywhere(books.right_state())


def test_a_run_on_a_branch_does_not_hold_up_a_run_on_main(new_books):
    books = new_books(days=1)
    books.run()
    branch = books.start("reprocess", on="slow", full_refresh=True, stop_at=["build lines"]).stopped()
    books.deliver()

    assert len(published(books.start("run").succeed())) == 4

    branch.resume().succeed()
    books.assert_everywhere(books.right_state())


def test_a_rollback_that_waits_for_a_correction_does_not_discard_it(new_books):
    books = new_books()
    books.run()
    books.deliver()
    earlier = books.run()["run_id"]
    books.deliver()
    run = books.start("run", stop_at=["build total"]).stopped()
    rollback = books.start("rollback", earlier)
    rollback.waiting()

    run.resume().succeed()

    assert "--force" in rollback.finish().refusal
    books.assert_everywhere(books.right_state())


def test_gc_waits_for_a_run_and_takes_none_of_the_files_that_it_has_yet_to_record(new_books):
    books = new_books()
    books.run()
    books.deliver()
    run = books.start("run", stop_at=["build lines", "registry"]).stopped()
    gc = books.start("gc")
    gc.waiting()

    run.resume().succeed()

    assert gc.succeed()["raw"] == 2
    books.assert_everywhere(books.right_state())


def test_a_run_that_waits_for_gc_keeps_a_returned_file_that_gc_was_freeing(new_books):
    books = new_books(days=1)
    file, first = books.folder / f"orders/{books.days[0]}.csv", books.right_state()
    text = file.read_text()
    books.run()
    books.deliver()
    books.run()
    gc = books.start("gc", stop_at=["remove .*/builds/"]).stopped()
    file.write_text(text)
    run = books.start("run")
    run.waiting()

    gc.resume().succeed()
    run.succeed()

    books.assert_everywhere(first)


def test_a_file_that_changes_while_it_is_read_is_published_whole_and_never_goes_back(new_books):
    books = new_books(days=1)
    books.run()
    books.deliver()
    run = books.start("run", stop_at=["fetch orders", "read .*/store/scratch/"]).stopped()
    # It has hashed the file and opened it again, to copy it.
    books.deliver()
    second = books.right_state()
    run.resume(stop_at=["build orders"]).stopped()
    books.deliver()

    run.resume().succeed()

    books.assert_everywhere(second)
    assert books.states()[f"orders/{books.days[0]}"] == "stale:source"
    books.run()
    books.assert_everywhere(books.right_state())


def test_readers_neither_wait_nor_fail_at_any_point_of_a_write(new_books):
    books = new_books("duckdb", "postgres")
    books.run()
    old = books.right_state()
    books.deliver()
    new = books.right_state()
    run = books.start("run", stop_at=["plan", "commit"])
    points = [["registry INSERT INTO build_input", "commit"], ["registry INSERT INTO head", "commit"]]

    seen = []
    for stop_at in [*points, ["load postgres", "target COMMIT"], []]:
        # The writer stands still inside a transaction, so a reader that waited for it would never answer.
        run.stopped()
        seen.append((books.assert_old_or_new(old, new), books.status()[f"orders/{books.days[0]}"]["rows"]))
        run.resume(stop_at)

    run.succeed()
    assert seen == [(old, 3), (old, 3), (old, 3), (new, 4)]
