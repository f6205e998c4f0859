"""A seed or a lookup file that is edited with the code that reads it is published with that code."""

import pytest
import yaml

from partita.core.errors import UsageError
from partita.core.request import Command
from partita.engine.idle import outcome_if_idle
from tests.support.git import commit
from tests.support.project import failed
from tests.support.shop import MAY_4

UNREAD = "fees: its file differs from the delivery that was kept"


@pytest.fixture
def fees(shop):
    """The fee is given in percent."""
    sources = yaml.safe_load((shop.folder / "pipeline.yaml").read_text())["sources"]
    shop.configure(sources=sources | {"fees": {"path": "fees.csv", "columns": {"fee": "decimal(6,2)"}}})
    shop.write("fees.csv", "fee\n5\n")
    shop.write("models/charge.sql", "select 200 * fee / 100 as charge from fees")
    shop.run()
    return shop


def give_it_as_a_fraction(project):
    project.write("fees.csv", "fee\n0.06\n")
    project.write("models/charge.sql", "select 200 * fee as charge from fees")


def warns(outcome):
    return any(UNREAD in warning for warning in outcome["warnings"])


def charge(project):
    [(value,)] = project.query("select charge from charge")
    return value


@pytest.mark.parametrize("select", [(), ("+charge",), ("fees+",)])
def test_a_reprocess_reads_the_file_with_the_code(fees, select):
    give_it_as_a_fraction(fees)

    fees.reprocess(select=select, dry_run=True)
    assert charge(fees) == 10
    assert not warns(fees.reprocess(select=select))
    assert charge(fees) == 12
    fees.rollback()
    assert charge(fees) == 10
    fees.run()
    assert charge(fees) == 10


@pytest.mark.parametrize(("select", "left_out"), [("charge", "fees, small_charge"), ("+charge", "small_charge")])
def test_a_selection_that_parts_the_file_from_its_code_is_refused(fees, select, left_out):
    fees.write("models/small_charge.sql", "select 100 * fee / 100 as charge from fees")
    fees.run()
    give_it_as_a_fraction(fees)
    fees.write("models/small_charge.sql", "select 100 * fee as charge from fees")

    with pytest.raises(UsageError, match=f"leaves out {left_out}"):
        fees.reprocess(select=(select,))
    assert charge(fees) == 10
    fees.reprocess(select=(select, "fees+"))
    assert (charge(fees), fees.query("select charge from small_charge")) == (12, [(6,)])


def test_so_is_a_run_that_leaves_out_a_tracked_file(fees):
    commit(fees.folder)
    give_it_as_a_fraction(fees)

    with pytest.raises(UsageError, match="leaves out fees"):
        fees.run(select=("charge",))
    assert charge(fees) == 10


@pytest.mark.parametrize("has_git", [True, False])
def test_a_protected_main_that_has_the_merge_keeps_the_old_file_until_the_publish(fees, checkout, has_git):
    fees.configure(protected=True)
    fees.run()
    colleague = checkout()
    give_it_as_a_fraction(colleague)
    colleague.on("fraction").reprocess()
    give_it_as_a_fraction(fees)
    if has_git:
        commit(fees.folder)

    assert failed(fees.gain_a_day()) == {}
    assert charge(fees) == 10
    assert failed(fees.publish("fraction")) == failed(fees.run()) == {}
    assert charge(fees) == 12


@pytest.mark.parametrize("has_git", [True, False])
def test_a_scheduled_run_leaves_a_previewed_file_alone_with_its_draft(fees, has_git):
    fees.write("models/daily_fee.sql", "select count(*) * any_value(fee) as fee from orders, fees")
    models = yaml.safe_load((fees.folder / "pipeline.yaml").read_text())["models"]
    fees.configure(models=models | {"daily_fee": {"kind": "partitioned"}})
    fees.run()
    if has_git:
        commit(fees.folder)
    give_it_as_a_fraction(fees)
    fees.reprocess(dry_run=True)

    assert failed(fees.gain_a_day(is_unattended=True)) == {}
    assert charge(fees) == 10
    assert fees.query(f"select fee from daily_fee where _partition = '{MAY_4}'") == [(10,)]
    fees.reprocess()
    assert charge(fees) == 12


def test_a_scheduled_run_fails_on_a_tracked_file_that_is_edited_beside_a_draft(fees):
    commit(fees.folder)
    give_it_as_a_fraction(fees)

    assert "and so is charge" in failed(fees.run(is_unattended=True))["fees"]
    assert charge(fees) == 10
    commit(fees.folder)
    assert failed(fees.run(is_unattended=True)) == {}
    assert charge(fees) == 12


def test_a_file_that_git_does_not_track_is_data_beside_a_draft(fees):
    fees.write(".gitignore", "fees.csv\n")
    commit(fees.folder)
    fees.write("fees.csv", "fee\n6\n")
    fees.write("models/charge.sql", "select 300 * fee / 100 as charge from fees")

    assert failed(fees.run(is_unattended=True)) == {}
    assert charge(fees) == 12


def test_a_previewed_edit_that_is_taken_back_is_not_published(fees):
    give_it_as_a_fraction(fees)
    fees.reprocess(dry_run=True)
    fees.write("fees.csv", "fee\n5\n")
    fees.write("models/charge.sql", "select 300 * fee / 100 as charge from fees")

    fees.reprocess()

    assert charge(fees) == 15


def test_a_branch_has_the_edit_and_main_keeps_it_before_and_after_it_pulls(fees, checkout):
    colleague = checkout()
    give_it_as_a_fraction(colleague)

    assert not warns(colleague.on("fraction").reprocess())
    assert (charge(colleague.on("fraction")), charge(fees)) == (12, 10)
    assert failed(fees.run()) == failed(colleague.publish("fraction")) == {}
    assert charge(fees) == 12
    assert warns(fees.run())
    assert charge(fees) == 12
    give_it_as_a_fraction(fees)
    assert not warns(fees.run())
    assert charge(fees) == 12
    fees.write("fees.csv", "fee\n0.07\n")
    fees.run()
    assert charge(fees) == 14


def test_a_branch_follows_an_edit_that_is_taken_back(fees, checkout):
    colleague = checkout()
    give_it_as_a_fraction(colleague)
    colleague.on("fraction").reprocess()
    colleague.write("fees.csv", "fee\n5\n")
    colleague.write("models/charge.sql", "select 300 * fee / 100 as charge from fees")

    colleague.on("fraction").reprocess()

    assert charge(colleague.on("fraction")) == 15


def test_a_checkout_that_has_not_pulled_does_not_take_the_file_back(fees, checkout):
    colleague = checkout()
    colleague.write("fees.csv", "fee\n5\n")
    fees.write("fees.csv", "fee\n6\n")
    fees.run()
    colleague.write("models/charge.sql", "select 300 * fee / 100 as charge from fees")

    assert warns(colleague.on("more").reprocess())
    assert charge(colleague.on("more")) == 18


def test_a_reprocess_leaves_an_edit_of_the_file_alone_to_the_next_run(fees):
    fees.write("fees.csv", "fee\n6\n")

    assert warns(outcome_if_idle(fees.location, fees.request(Command.REPROCESS)))


def test_a_file_that_is_unchanged_absent_or_not_read_by_the_selection_is_not_named(fees, checkout):
    assert not warns(fees.on("same").reprocess())
    assert not warns(checkout().on("absent").reprocess())
    fees.write("fees.csv", "fee\n6\n")
    assert not warns(fees.reprocess(select=("orders",)))
