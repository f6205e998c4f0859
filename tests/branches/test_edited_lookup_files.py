"""A seed or a lookup file is edited with the code that reads it, but only `run` on main reads files."""

import pytest
import yaml

from partita.core.request import Command
from partita.engine.idle import outcome_if_idle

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


def test_a_branch_and_its_publish_say_that_they_lack_a_checkouts_edit(fees, checkout):
    colleague = checkout()
    give_it_as_a_fraction(colleague)

    assert warns(colleague.on("fraction").reprocess())
    assert warns(colleague.on("fraction").run())
    assert warns(colleague.publish("fraction"))


def test_a_reprocess_says_so_until_a_run_has_read_the_file(fees):
    give_it_as_a_fraction(fees)

    assert warns(fees.reprocess(dry_run=True))
    assert warns(fees.reprocess(select=("charge",), dry_run=True))
    assert not warns(fees.run())
    assert not warns(fees.reprocess())
    assert fees.query("select charge from charge") == [(12,)]


def test_a_reprocess_with_nothing_to_do_says_so(fees):
    fees.write("fees.csv", "fee\n6\n")

    assert warns(outcome_if_idle(fees.location, fees.request(Command.REPROCESS)))


def test_a_file_that_is_unchanged_absent_or_not_read_by_the_selection_is_not_named(fees, checkout):
    assert not warns(fees.on("same").reprocess())
    assert not warns(checkout().on("absent").reprocess())
    fees.write("fees.csv", "fee\n6\n")
    assert not warns(fees.reprocess(select=("orders",)))
