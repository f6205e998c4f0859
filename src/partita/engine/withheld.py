"""Tells by its rows that a changed delivery is no correction, so that the published rows stay."""

from collections.abc import Iterator, Sequence

from partita.core.build import Build
from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import UNPUBLISHED, Head, Stage, TableSnapshot
from partita.core.sql import identifier
from partita.engine.cut_periods import cut_builds
from partita.engine.rejected_rows import repeats_rejected_capture, repeats_rejected_rows
from partita.engine.row_sets import RowSets
from partita.pipeline.spec import Table
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.storage.periods import fetchable, period_start, read_period
from partita.storage.relations import select_files
from partita.storage.session import ExecutionContext, open_session


def withheld_builds(
    table: Table, state: State, builds: Sequence[Build], scope: Scope, context: ExecutionContext
) -> Iterator[tuple[Build, Stage]]:
    snapshot = state.table(table.name)
    is_snapshot = table.source is not None and table.source.capture == "snapshot"
    held: set[PartitionKey] = set()
    for build in builds:
        reviewed = scope.reviewed.get(Partition(table.name, build.period), UNPUBLISHED).latest
        is_reviewed = reviewed is not None and reviewed.fingerprint == build.fingerprint
        is_named = scope.allows_rejected_delivery(table.name, build.period)
        is_let_in = is_reviewed or (is_named and not _is_named_unawares(snapshot, build.period, scope))
        is_new_snapshot = is_snapshot and not snapshot.head(build.period).latest
        if _replaces_rejected_delivery(snapshot.head(build.period), build) and not is_let_in:
            with open_session(context) as session:
                if repeats_rejected_rows(table, snapshot, build, session):
                    held.add(build.period)
                    yield build, Stage.HOLD
        elif is_new_snapshot and not is_let_in and repeats_rejected_capture(table, state, build, context):
            held.add(build.period)
            yield build, Stage.HOLD
    yield from ((each, Stage.LOSS) for each in cut_builds(table, snapshot, builds, context) if each.period not in held)


def dropped_periods(table: Table, built: State, context: ExecutionContext) -> list[Period]:
    """On a change of `every`, the old periods that a rolling file no longer holds, though their new ones are built."""
    source, snapshot, zone = table.source, built.table(table.name), built.pipeline.timezone
    if not (source and source.path and source.date_column):
        return []
    published, old_periods = snapshot.published(), built.planner(table.name).old_periods
    new = {period: build for period, build in published.items() if period and table.has_period(period)}
    replaced = [
        old
        for old in old_periods
        if published[old].file.rows and any(each in new for each in old.overlapping(source.every, zone))
    ]
    if not replaced:
        return []
    cut = {period for period, failure in snapshot.failures.items() if failure.stage is Stage.LOSS}
    with open_session(context) as session:
        grain, rows = replaced[0].grain, RowSets(source.columns, session)
        files = [build.file for build in new.values()]
        start = fetchable(period_start(identifier(source.date_column), grain), grain)
        starts = session.db.execute(
            f"SELECT DISTINCT {start} FROM ({select_files(session.store, files, files[0].columns, {})})"
        ).fetchall()
        dated = {read_period(each, grain, zone) for (each,) in starts}
        # Under another `date_column` or `timezone`, its rows may only lie elsewhere.
        kept = rows.stored(new.values())
        return [
            old
            for old in replaced
            if old in cut or not (old in dated or rows.exists(f"{rows.stored([published[old]])} INTERSECT {kept}"))
        ]


def _is_named_unawares(snapshot: TableSnapshot, period: PartitionKey, scope: Scope) -> bool:
    """A scheduler names each new day, which overrides no hold that is yet to come."""
    failure = snapshot.failures.get(period)
    was_held = snapshot.head(period).rejected_deliveries or (failure and failure.stage is Stage.HOLD)
    return bool(period and scope.reads_sources and scope.picked and scope.picked.is_only(period) and not was_held)


def _replaces_rejected_delivery(head: Head, build: Build) -> bool:
    return bool(head.rejected_deliveries) and not (
        head.latest and build.fingerprint.delivery == head.latest.fingerprint.delivery
    )
