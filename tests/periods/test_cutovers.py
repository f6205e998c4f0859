"""Two sources that take turns by their `start` and `end`, when that day is moved."""

import pytest

from partita.core.errors import PartitaError
from tests.support.project import failed

AMOUNT = {"columns": {"amount": "int"}}


def cut_over(project, day):
    old = {"path": "old/{date}.csv", "end": f"2026-02-0{day}"} | AMOUNT
    new = {"path": "new/{date}.csv", "start": f"2026-02-0{day + 1}"} | AMOUNT
    project.configure(start="2026-02-01", end="2026-02-03", sources={"old": old, "new": new})


@pytest.fixture
def migration(project):
    for day in (1, 2, 3):
        project.write(f"old/2026-02-0{day}.csv", "amount\n1\n")
        project.write(f"new/2026-02-0{day}.csv", "amount\n10\n")
    project.write("models/total.sql", "select sum(amount) as amount from (from old union all from new)")
    cut_over(project, 2)
    project.run()
    return project


@pytest.mark.parametrize("is_on_a_branch", [False, True])
def test_the_rollback_of_a_moved_cutover_counts_no_day_in_both_sources(migration, is_on_a_branch):
    cut_over(migration, 1)
    moved = migration.on("move" if is_on_a_branch else None).reprocess()
    moved = migration.publish("move") if is_on_a_branch else moved
    migration.run()

    with pytest.raises(PartitaError, match=r"old/2026-02-02.*new/2026-02-02.*count twice"):
        migration.rollback(moved["run_id"])

    assert migration.query("select amount from total") == [(21,)]
    migration.rollback()
    migration.rollback(moved["run_id"])
    assert migration.query("select amount from total") == [(12,)]


def test_a_day_that_a_rollback_has_brought_back_names_the_reprocess_that_withdraws_it(migration):
    cut_over(migration, 1)
    migration.reprocess()
    migration.rollback()

    assert "`partita reprocess --select old+`" in failed(migration.run())["new/2026-02-02"]

    migration.reprocess(select=("old+",))
    assert not migration.run()["failed"]
    assert migration.query("select amount from total") == [(21,)]


def test_a_rollback_brings_a_day_back_beside_one_that_was_there_before(migration):
    sources = {name: {"path": name + "/{date}.csv", "start": "2026-02-01"} | AMOUNT for name in ("old", "new")}
    migration.configure(sources=sources)
    migration.run()
    migration.configure(sources=sources | {"old": sources["old"] | {"start": "2026-02-02"}})
    migration.reprocess()

    migration.rollback()

    assert migration.query("select amount from total") == [(33,)]


@pytest.mark.parametrize(("last_old", "total"), [(1, 21), (3, 3)], ids=["earlier", "later"])
@pytest.mark.parametrize("runs_first", [True, False])
def test_a_moved_cutover_counts_no_day_in_both_sources(project, migration, last_old, total, runs_first):
    cut_over(project, last_old)

    if runs_first:
        [error] = failed(project.run()).values()
        assert "would count twice" in error
        assert project.query("select amount from total") == [(12,)]

    assert not project.reprocess()["failed"]
    assert not project.run()["failed"]
    assert project.query("select amount from total") == [(total,)]
