"""A rollback, an accept and a skip each cover exactly what they were about."""

import uuid

import duckdb
import pytest

from partita.core.errors import PartitaError, UsageError
from partita.core.request import Command
from tests.support.project import failed, published
from tests.support.shop import MAY_1, MAY_2, MAY_4, NOT_NEGATIVE, WatchedSteps

MAY_5, MAY_6 = "2025-05-05", "2025-05-06"


def add_day(shop, day, row):
    shop.configure(end=day)
    shop.deliver(day, row)


class BrokenTarget(WatchedSteps):
    def load(self, job):
        raise PartitaError("the target is down")


@pytest.mark.parametrize("named", [None, MAY_5])
def test_a_rolled_back_version_never_builds_a_new_day(shop, named):
    shop.edit("models/daily.sql", "sum(amount)", "sum(amount) * 100")
    shop.reprocess()
    rollback = shop.rollback()["run_id"]
    add_day(shop, MAY_5, "1,20,paid")

    outcome = shop.run(named)

    assert (rollback in outcome["warnings"][0], failed(outcome)) == (True, {})
    assert (shop.revenues(), shop.total()) == ([10, 15, 10, 10, 20], 65)


def test_a_version_that_built_only_a_new_day_is_rejected_with_that_day(shop):
    shop.edit("models/daily.sql", "sum(amount)", "sum(amount) * 100")
    add_day(shop, MAY_5, "1,20,paid")
    shop.run()
    shop.rollback()
    add_day(shop, MAY_6, "1,30,paid")

    shop.run()

    assert max(shop.revenues()) < 100


def test_a_rejected_unpartitioned_model_is_not_rebuilt_by_new_data(shop):
    shop.edit("models/total.sql", "sum(revenue)", "sum(revenue) * 100")
    shop.run()
    shop.rollback()
    add_day(shop, MAY_5, "1,20,paid")

    shop.run()

    assert shop.total() < 100


def test_the_corrected_files_of_a_first_run_that_was_rolled_back_are_built(shop):
    shop.rollback()
    shop.deliver(MAY_1, "1,11,paid")
    shop.write("rates.csv", "rate\n2\n")

    assert (shop.run()["failed"], shop.revenues()) == ([], [22])


@pytest.mark.parametrize("day", [MAY_1, MAY_5])
def test_a_rejected_file_stays_rejected_when_its_source_is_edited(shop, day):
    shop.configure(end=max(day, MAY_4))
    shop.deliver(day, "1,9000,paid")
    shop.run()
    shop.rollback()
    shop.edit("pipeline.yaml", "id: int", "id: bigint")

    shop.run()
    shop.reprocess()

    assert (shop.total(), shop.states()[f"orders/{day}"]) == (45, "held")


def test_the_retry_of_a_rollback_loads_the_targets_and_undoes_nothing_more(shop):
    shop.deliver(MAY_1, "1,9000,paid")
    shop.run()
    flow_run = str(uuid.uuid4())
    assert shop.execute(Command.ROLLBACK, BrokenTarget(), flow_run, last=True)["failed"]

    outcome = shop.execute(Command.ROLLBACK, None, flow_run, last=True)

    assert (outcome["failed"], shop.total()) == ([], 45)
    with duckdb.connect(shop.folder / "warehouse.duckdb", read_only=True) as warehouse:
        assert warehouse.sql("select revenue from total").fetchall() == [(45,)]


def test_the_retry_of_a_backfill_does_not_override_its_rollback(shop):
    shop.deliver(MAY_1, "1,9000,paid")
    flow_run = shop.backfill(MAY_1, MAY_4, steps=BrokenTarget())["run_id"]
    shop.rollback()

    shop.backfill(MAY_1, MAY_4, run_id=flow_run)

    assert shop.total() == 45


def test_the_retry_of_a_reprocess_publishes_no_code_written_since(shop):
    shop.fix_refunds()
    flow_run = shop.reprocess(steps=BrokenTarget())["run_id"]
    shop.edit("models/daily.sql", "sum(amount)", "sum(amount) * 100")

    assert (published(shop.reprocess(run_id=flow_run)), shop.total()) == ([], 40)


def test_the_retry_of_a_run_builds_the_day_that_failed(new_shop):
    new_shop.deliver(MAY_2, "1,oops,paid")
    flow_run = new_shop.run()["run_id"]
    new_shop.deliver(MAY_2, "1,15,paid")

    assert (new_shop.run(run_id=flow_run)["failed"], new_shop.total()) == ([], 45)


def test_a_skip_ends_when_an_unpartitioned_input_changes(project):
    project.configure(start=MAY_1, end=MAY_1, sources={"given": {"path": "given.csv", "columns": {"x": "text"}}})
    project.write("models/parsed.sql", "select x::int as x from given")
    for value in ("1", "x"):
        project.write("given.csv", f"x\n{value}\n")
        project.run()
    project.skip("parsed", None)
    assert (project.run()["failed"], project.states()["parsed"]) == ([], "skipped")

    project.write("given.csv", "x\n7\n")
    project.run()

    assert (project.query("select x from parsed"), project.states()["parsed"]) == ([(7,)], "current")


def test_an_accept_ends_when_an_input_changes_though_the_rows_do_not(shop):
    shop.expect("lines", NOT_NEGATIVE)
    shop.deliver(MAY_1, "1,-5,paid")
    shop.run()
    shop.accept("lines", MAY_1)
    assert shop.run()["failed"] == []

    shop.deliver(MAY_1, "1,-5,refunded")

    assert list(failed(shop.run())) == [f"lines/{MAY_1}"]


def test_an_accept_covers_the_checks_that_had_failed_and_no_other(shop):
    shop.expect("orders", NOT_NEGATIVE)
    shop.deliver(MAY_1, "0,-5,paid")
    shop.run()
    shop.accept("orders", MAY_1)
    positive_id = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "id", "min_value": 1}}

    shop.expect("orders", NOT_NEGATIVE, positive_id)

    [error] = failed(shop.run()).values()
    assert "(id)" in error and "(amount)" not in error
    assert shop.states()[f"orders/{MAY_1}"] == "failed"


def test_a_query_as_of_a_dry_run_is_refused(shop):
    shop.fix_refunds()
    dry_run = shop.reprocess(dry_run=True)["run_id"]

    with pytest.raises(UsageError, match="was a dry run"):
        shop.revenues(as_of=dry_run)
