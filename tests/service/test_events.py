"""Which publications are announced. `test_operator.py` has the events on a server."""

import pytest

from partita.core.errors import PartitaError
from partita.core.request import Command
from partita.engine.executor import LocalExecutor
from partita.registry.flow_runs import unlinked_runs
from tests.support.shop import DAYS, MAY_1, MAY_2, NOT_NEGATIVE, Shop

pytestmark = pytest.mark.xdist_group("prefect")


class FailingLoad(LocalExecutor):
    def __init__(self, error):
        self.error = error

    def load(self, job):
        raise self.error


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def events(shop, table="orders"):
    """Of the newest run."""
    from partita.flows.events import publication_events

    with shop.open() as workspace:
        newest = unlinked_runs(workspace.registry, list(Command), None)[-1]
        found = list(publication_events(workspace.registry, newest))
    return [
        (each["payload"]["partitions"], each["payload"]["withdrawn"], each["resource"]["partita.loaded"])
        for each in found
        if each["payload"]["table"] == table
    ]


def test_a_partly_failed_run_announces_what_it_published_and_its_rollback_what_it_withdrew(shop):
    shop.expect("orders", NOT_NEGATIVE)
    shop.deliver(MAY_2, "1,-5,paid")
    passed = [day for day in DAYS if day != MAY_2]

    shop.run()
    assert events(shop) == [(passed, [], "true")]
    shop.rollback()
    assert events(shop) == [(passed, passed, "true")]


def test_a_change_is_announced_only_when_it_reaches_main(shop):
    shop.run()
    shop.fix_refunds()

    for review in (lambda: shop.reprocess(dry_run=True), shop.on("fix").reprocess):
        assert review()["diff"]
        assert events(shop, "daily") == []
    changed = [each["partition"] for each in shop.publish("fix")["published"] if each["table"] == "daily"]

    assert events(shop, "daily") == [(changed, [], "true")]
    assert MAY_2 in changed
    assert MAY_1 not in changed


def test_what_a_target_lacked_is_announced_again_by_the_run_that_loads_it(shop):
    shop.run(MAY_2, steps=FailingLoad(PartitaError("it is down")))
    assert events(shop) == [([MAY_2], [], "false")]
    with pytest.raises(KeyboardInterrupt):
        shop.run(MAY_1, steps=FailingLoad(KeyboardInterrupt()))
    assert events(shop) == [([MAY_1], [], "false")]
    shop.reprocess(dry_run=True)
    assert events(shop) == []

    shop.run(MAY_1)
    assert events(shop) == [([MAY_1, MAY_2], [], "true")]
    shop.run(MAY_1)
    assert events(shop) == []


def test_many_partitions_are_split_over_events_and_none_is_left_out(shop, monkeypatch):
    monkeypatch.setattr("partita.flows.events._PARTITIONS_IN_AN_EVENT", 3)

    shop.run()

    assert [partitions for partitions, *_ in events(shop)] == [DAYS[:3], DAYS[3:]]
