"""An answer that waits, behind a close, a hold or a failure, until its day is no longer a late one."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.project import failed

COLUMNS = {"day": "date", "id": "int", "amount": "int"}


class Ledger:
    """Gains a row of 1 each day. The first two days are published."""

    def __init__(self, project, database):
        self.project, self.database = project, database
        database.run("create table ledger (day date, id int, amount int)")
        source = {"database": database.url, "table": "ledger", "date_column": "day", "columns": COLUMNS}
        project.configure(start="2025-05-01", sources={"ledger": source})
        project.now = datetime(2025, 5, 1, 6, tzinfo=UTC)
        self.nights(2)

    def nights(self, count=1):
        for _ in range(count):
            today = self.project.now
            self.database.run(f"insert into ledger values ('{today.date()}', {today.day}, 1)")
            self.project.now += timedelta(1)
            outcome = self.project.run()
        return outcome

    def add_late_row(self):
        self.database.run("insert into ledger values ('2025-05-01', 99, 100)")

    def redate(self, day, amount=100):
        self.database.run(f"update ledger set day = '{day}', amount = {amount} where id = 99")

    def late_rows(self):
        return self.project.query("select day::text, amount from ledger where id = 99")

    def restate(self):
        assert failed(self.project.on("late").reprocess()) == {}
        assert failed(self.project.publish("late", restate_closed=True, reason="audit")) == {}


@pytest.fixture
def ledger(project, database):
    return Ledger(project, database)


@pytest.mark.parametrize("way", ["reopen", "restate"])
def test_a_late_row_of_a_closed_day_counts_once_after_it_is_redated(project, ledger, way):
    project.close("2025-05-01")
    ledger.add_late_row()
    ledger.nights(3)
    ledger.redate("2025-05-06", 200)
    assert failed(ledger.nights()) == {}

    if way == "reopen":
        project.reopen("2025-05-01")
        project.run()
    else:
        ledger.restate()

    assert ledger.late_rows() == [("2025-05-06", 200)]


def test_so_does_one_that_was_rolled_back(project, ledger):
    ledger.add_late_row()
    project.run()
    project.rollback()
    ledger.nights(3)
    ledger.redate("2025-05-06")
    ledger.nights()

    project.reprocess(select=("ledger+",))

    assert ledger.late_rows() == [("2025-05-06", 100)]


@pytest.mark.parametrize("first", ["run", "reprocess"])
def test_so_does_one_that_could_not_be_read_until_its_column_was_widened(project, database, ledger, first):
    project.edit("pipeline.yaml", "amount: int", "amount: tinyint")
    project.reprocess()
    database.run("insert into ledger values ('2025-05-01', 99, 1000)")
    assert list(failed(ledger.nights(3))) == ["ledger/2025-05-01"]
    ledger.redate("2025-05-06")
    ledger.nights()
    project.edit("pipeline.yaml", "amount: tinyint", "amount: int")

    if first == "run":
        assert failed(project.run()) == {}
    else:
        assert "`partita run --date 2025-05-01`" in failed(project.reprocess())["ledger/2025-05-01"]
        project.run("2025-05-01")

    assert failed(project.reprocess()) == {}
    assert ledger.late_rows() == [("2025-05-06", 100)]


@pytest.mark.parametrize("nights", [1, 5])
def test_a_move_out_of_a_closed_day_that_is_undone_leaves_nothing_waiting(project, ledger, nights):
    ledger.add_late_row()
    ledger.nights(3)
    project.close("2025-05-01")
    ledger.redate("2025-05-06")
    assert "ledger/2025-05-06" in failed(ledger.nights(nights))
    ledger.redate("2025-05-01")

    outcome = ledger.nights()

    assert (failed(outcome), outcome["warnings"]) == ({}, [])
    ledger.restate()
    assert ledger.late_rows() == [("2025-05-01", 100)]


def test_a_run_names_the_backfill_that_reads_a_held_day_again(project, ledger):
    ledger.add_late_row()
    project.run()
    project.rollback()
    assert "backfill" not in str(project.run()["warnings"])
    ledger.nights(3)
    ledger.redate("2025-05-01", 10)

    assert "`partita backfill --start 2025-05-01 --end 2025-05-01`" in str(project.run()["warnings"])
    project.backfill("2025-05-01", "2025-05-01")

    assert ledger.late_rows() == [("2025-05-01", 10)]


def test_a_held_day_that_was_skipped_names_the_way_out_of_both(project, ledger):
    ledger.add_late_row()
    project.run()
    project.rollback()
    project.skip("ledger", "2025-05-01")

    [warning] = ledger.nights(3)["warnings"]

    assert "`partita skip ledger DAY --undo --reason ...`, then `partita reprocess --select ledger+`" in warning
