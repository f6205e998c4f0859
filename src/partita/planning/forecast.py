"""What a run would do, supposing that every build passes and changes its rows."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from partita.core.build import Build, BuildFile, KeyedDetails
from partita.core.changeset import Changeset
from partita.core.delivery import StoredDelivery
from partita.core.partition import Partition
from partita.core.snapshot import UNPUBLISHED, Head
from partita.pipeline.spec import Table
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.planning.work import Action, Work, plan_table

_AFTER_EVERY_REAL_ID = 2**62


class Step(NamedTuple):
    partition: Partition
    action: Action
    reason: str


def forecast(state: State, scope: Scope) -> tuple[list[Step], State]:
    """Also returns the state that the run would leave."""
    steps: list[Step] = []
    ids = count(_AFTER_EVERY_REAL_ID)
    for name, table in state.pipeline.tables.items():
        snapshot = state.table(name)
        # Files that have been scanned need no guessing.
        asked = state.planner(name).to_fetch(scope) if snapshot.scan.deliveries is None else []
        new = {period: StoredDelivery(0, period, "supposed") for period in asked if period not in snapshot.delivered}
        steps += [Step(Partition(name, each), Action.FETCH, "missing" if each in new else "late") for each in asked]
        state = state.apply(Changeset.of(name, stored=tuple(new.values())))
        batch = plan_table(table, state, scope)
        while batch:
            for period, action, status in batch:
                steps.append(
                    Step(Partition(name, period), action, str(status.reason or status.own_reason or "refresh"))
                )
            heads = {work.period: _supposed_head(table, state, work, ids) for work in batch}
            state = state.apply(Changeset.of(name, heads=heads, failures=dict.fromkeys(heads)))
            batch = plan_table(table, state, scope, after=batch[-1].period) if batch[-1].period else []
    return steps, state


def _supposed_head(table: Table, state: State, work: Work, ids: Iterator[int]) -> Head:
    if work.action is Action.WITHDRAW:
        return UNPUBLISHED
    suite = state.planner(table.name).suite_digest(work.period, work.status.inputs)
    if work.action is Action.CHECK:
        return state.table(table.name).head(work.period)._replace(suite=suite)
    published, id_ = work.status.published, next(ids)
    build = Build(
        work.period,
        BuildFile("", str(id_), 0, ()),
        keyed=_supposed_timeline(table, state, published) if table.is_keyed else None,
        fingerprint=work.status.wanted,
        id=id_,
        delivery_id=published.delivery_id if published else None,
    )
    return Head(build, build, suite)


def _supposed_timeline(table: Table, state: State, published: Build | None) -> KeyedDetails:
    """Each changed period of the feed changes that period or, with no `date_column`, the table from then on."""
    [feed] = table.inputs
    same_code = published is not None and published.version == state.table(table.name).version
    changed = state.changes.table(feed).heads if same_code else state.table(feed).published()
    zone, own = state.pipeline.timezone, table.model.every if table.model.date_column else None
    supposed = {
        each: "supposed" for period in filter(None, changed) for each in period.overlapping(own or period.grain, zone)
    }
    known = dict(published.timeline if published else ())
    if supposed and not own:
        first = min(supposed)
        known = {period: digest for period, digest in known.items() if period.last_mark < first.first_mark}
    return KeyedDetails(tuple(sorted((known | supposed).items())))
