"""What a run would do, supposing that every build passes and changes its rows."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from partita.core.partition import Day, Partition
from partita.core.records import BuildFile, Timeline
from partita.pipeline.spec import Table
from partita.planning.asking import days_to_ask
from partita.planning.facts import NOTHING, Build, Head, StoredDelivery
from partita.planning.planner import Action, Planner, Work

_AFTER_EVERY_REAL_ID = 2**62


class Step(NamedTuple):
    partition: Partition
    action: Action
    reason: str


def forecast(planner: Planner) -> list[Step]:
    """Leaves the planner as that run would."""
    steps: list[Step] = []
    ids = count(_AFTER_EVERY_REAL_ID)
    for table in planner.pipeline.tables.values():
        if table.source and not table.source.is_watched:
            steps += _suppose_answers(planner, table)
        for batch in planner.batches(table):
            for work in batch:
                reason = work.standing.reason or work.standing.need or "refresh"
                steps.append(Step(Partition(table.shown_name, work.day), work.action, str(reason)))
                planner.snapshot.tables[table.name].failures.pop(work.day, None)
                planner.stage(table.name, work.day, _suppose_head(planner, table, work, next(ids)))
        if planner.replaced[table.name]:
            planner.assess(table)
    return steps


def _suppose_answers(planner: Planner, table: Table) -> Iterator[Step]:
    newest = planner.snapshot.tables[table.name].newest
    for day in days_to_ask(planner, table):
        yield Step(Partition(table.name, day), Action.FETCH, "late" if day in newest else "missing")
        newest.setdefault(day, StoredDelivery(0, "supposed"))


def _suppose_head(planner: Planner, table: Table, work: Work, build_id: int) -> Head:
    if work.action is Action.WITHDRAW:
        return NOTHING
    if work.action is Action.CHECK:
        return planner.snapshot.tables[table.name].heads[work.day]._replace(suite=table.suite.digest)
    timeline = _suppose_timeline(planner, table, work.standing.published) if table.keyed else ()
    published = work.standing.published
    build = Build(build_id, work.day, work.standing.recipe, BuildFile("", str(build_id), 0, ()), timeline=timeline)
    build = build._replace(delivery_id=published.delivery_id if published else None)
    return Head(build, build, table.suite.digest)


def _suppose_timeline(planner: Planner, table: Table, published: Build | None) -> Timeline:
    """Each changed day of the feed changes that day, or the table from that day on."""
    [feed] = table.inputs
    same_code = published is not None and published.recipe.version == planner.snapshot.tables[table.name].version
    changed: list[Day] = [*planner.replaced[feed]] if same_code else planner.snapshot.tables[feed].published_days()
    supposed = {day: "supposed" for day in changed if day}
    known = dict(published.timeline if published else ())
    if supposed and not table.hidden:
        first = min(supposed)
        known = {day: digest for day, digest in known.items() if day < first}
    return tuple(sorted((known | supposed).items()))
