"""Which publications are announced. `test_operator.py` has the events on a server."""

from datetime import UTC, datetime

import pytest

from partita.core.errors import PartitaError
from partita.core.request import Command
from partita.engine.idle import outcome_if_idle
from partita.registry.flow_runs import unlinked_runs
from partita.reports.outcome import summary
from tests.periods import mixed
from tests.support.shop import DAYS, MAY_1, MAY_2, NOT_NEGATIVE, FailingLoad, Shop

pytestmark = pytest.mark.xdist_group("prefect")


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def events_of(shop, table):
    """Of the newest run."""
    from partita.flows.events import publication_events

    with shop.open() as workspace:
        newest = unlinked_runs(workspace.registry, list(Command), None)[-1]
        return [each for each in publication_events(workspace.registry, newest) if each["payload"]["table"] == table]


def events(shop, table="orders"):
    return [
        (each["payload"]["partitions"], each["payload"]["withdrawn"], each["resource"]["partita.loaded"])
        for each in events_of(shop, table)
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


def test_a_held_back_run_loads_the_targets_and_says_so_but_a_held_back_publish_does_not(shop):
    shop.run()
    shop.fix_refunds()
    shop.on("fix").reprocess()
    shop.edit("models/lines.sql", " where status <> 'refunded'", "")
    shop.deliver(MAY_2, "1,11,paid", "2,6,refunded")
    shop.run(steps=FailingLoad(PartitaError("it is down")))

    assert shop.publish("fix")["held_back"]
    assert events(shop) == []
    shop.write("models/total.sql", "select 'ten'::int as revenue from daily")
    assert shop.reprocess()["held_back"]
    assert events(shop) == [([MAY_2], [], "true")]


def test_a_partial_period_of_a_stopped_run_is_announced_as_partial(project):
    mixed.mixed(project, {"by_month": {"every": "month", "partial": True}}, mixed.DAYS[-2:])

    with pytest.raises(KeyboardInterrupt):
        project.run(steps=FailingLoad(KeyboardInterrupt()))
    [stopped] = events_of(project, "by_month")
    project.run()
    [loaded] = events_of(project, "by_month")

    for event in (stopped, loaded):
        assert (event["payload"]["partitions"], event["payload"]["partial"]) == (["2025-10", "2025-11"], ["2025-11"])


def test_many_partitions_are_split_over_events_and_none_is_left_out(shop, monkeypatch):
    monkeypatch.setattr("partita.flows.events._PARTITIONS_IN_AN_EVENT", 3)

    shop.run()

    assert [partitions for partitions, *_ in events(shop)] == [DAYS[:3], DAYS[3:]]


def run_a_day_at_its_noon(project):
    day = "2025-05-01"
    sources = {"orders": {"path": "{date}.csv", "columns": {"id": "int"}}}
    project.configure(start=day, end=day, targets=[], sources=sources, models={"daily": "partitioned"})
    project.write("models/daily.sql", "select count(*) as n from orders")
    project.write(f"{day}.csv", "id\n1\n")
    project.now = datetime(2025, 5, 1, 12, tzinfo=UTC)
    project.run(day)
    return day


def test_a_partial_period_that_becomes_whole_with_the_same_rows_is_announced_once_more(project):
    def announced(table):
        return [(each["payload"]["partitions"], each["payload"]["partial"]) for each in events_of(project, table)]

    day = run_a_day_at_its_noon(project)
    assert announced("daily") == [([day], [day])]
    project.edit("models/daily.sql", "count(*)", "count(id)")
    project.run(day)
    assert announced("daily") == []

    project.now = datetime(2025, 5, 2, 12, tzinfo=UTC)
    for without_the_source in (project.reprocess, lambda: project.run(select=["daily"])):
        without_the_source()
        assert announced("daily") == []
    assert outcome_if_idle(project.location, project.request(Command.RUN)) is None
    assert project.run()["published"] == []
    assert announced("orders") == announced("daily") == [([day], [])]
    assert outcome_if_idle(project.location, project.request(Command.RUN))
    project.run()
    assert announced("daily") == []


def test_a_rollback_that_is_stopped_or_retried_names_the_run_that_it_undoes(shop):
    from partita.flows.artifacts import render_stopped

    undone = shop.run()["run_id"]
    options = {"run_id": "the rollback", "undo_run_id": undone}
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            shop.execute(Command.ROLLBACK, FailingLoad(KeyboardInterrupt()), **options)
        with shop.open() as workspace:
            stopped = unlinked_runs(workspace.registry, [Command.ROLLBACK], None)[-1]
        assert f"back run {undone}" in render_stopped("shop", stopped, "Stopped.").markdown

    assert summary(shop.execute(Command.ROLLBACK, **options)).startswith(f"Rolled back run {undone}")


@pytest.mark.parametrize("was_found_whole", [False, True])
def test_a_rollback_announces_rows_as_partial_if_they_were_when_they_were_replaced(project, was_found_whole):
    day = run_a_day_at_its_noon(project)
    project.now = datetime(2025, 5, 2, 12, tzinfo=UTC)
    if was_found_whole:
        project.run()
    project.write(f"{day}.csv", "id\n1\n2\n")
    project.run()

    outcome = project.rollback()

    assert project.query("select n from daily") == [(1,)]
    for table in ("orders", "daily"):
        [event] = events_of(project, table)
        assert event["payload"]["partial"] == ([] if was_found_whole else [day])
    assert ["partial" in entry for entry in outcome["published"]] == [not was_found_whole] * 2
    project.run()
    assert events_of(project, "daily") == []
