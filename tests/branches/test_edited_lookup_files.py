"""A seed or a lookup file that is edited with the code that reads it is published with that code."""

import pytest
import yaml

from partita.core.request import Command
from partita.engine.idle import outcome_if_idle
from tests.support.project import failed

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


def test_a_selection_that_leaves_the_file_out_says_so(fees):
    give_it_as_a_fraction(fees)

    assert warns(fees.reprocess(select=("charge",), dry_run=True))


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
