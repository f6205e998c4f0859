"""The kept deliveries that were never published, and that their source has corrected or withdrawn since."""

from collections.abc import Iterator
from dataclasses import replace

from partita.core.errors import UsageError
from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.core.request import Command
from partita.core.snapshot import Scan
from partita.pipeline.spec import Table
from partita.planning.deliveries import DeliveryReader
from partita.planning.scope import Scope, located_sources
from partita.planning.state import State
from partita.planning.status import PartitionState
from partita.workspace.scan import scan_files
from partita.workspace.workspace import Workspace

_BUILDS_KEPT_DELIVERIES = (Command.RUN, Command.BACKFILL, Command.REPROCESS)


def superseded_deliveries(workspace: Workspace, state: State, scope: Scope) -> frozenset[Partition]:
    """An interrupted, failed or undone run leaves such a delivery behind, and only `run` would look at the files."""
    if scope.request.command not in _BUILDS_KEPT_DELIVERIES:
        return frozenset()
    unread = (located_sources(state.pipeline) & scope.tables) - scope.sources
    return frozenset(
        Partition(name, period)
        for name in unread
        for period in _superseded(workspace, state.pipeline.tables[name], state, scope)
        if scope.covers(name, period)
    )


def _superseded(workspace: Workspace, table: Table, state: State, scope: Scope) -> Iterator[PartitionKey]:
    assert table.source is not None
    waiting = {
        period: stored.digest
        for period, status in (state.statuses(table.name).items() if table.source.is_watched else ())
        if (stored := status.inputs.delivery) and status.has_other_delivery
        if stored.settings.cut == table.fetch_settings.cut
    }
    # The files are main's, also for a branch in another checkout.
    home = workspace.location.home
    try:
        found = scan_files(workspace, table, state.planner(table.name).periods(), home).deliveries if waiting else None
    except (UsageError, OSError):
        # A checkout needs no credentials for the files, and then the kept deliveries stand.
        return
    if found is not None:
        scanned = replace(state.table(table.name), scan=Scan(found))
        reader = DeliveryReader(table.source, scanned, state.calendar[table.name])
        waiting = {
            period: digest
            for period, digest in waiting.items()
            if not ((late := reader.outlasting_correction(period)) and late.digest == digest)
        }
    if found and (digests := {period: each.digest for period, each in found.items() if each.digest}):
        changed = [period for period, digest in waiting.items() if digests.get(period) != digest]
        # Rows may have moved between the periods of one file, which must not be published apart.
        yield from waiting if changed and table.source.date_column else changed
    else:
        # They may have been withdrawn, or only cleared away. One that a run has reported is known to be waiting.
        for period, digest in waiting.items():
            if not (_is_reported(table, period, digest, state) or _is_named(table, period, scope)):
                yield period


def _is_reported(table: Table, period: PartitionKey, digest: str, state: State) -> bool:
    snapshot = state.table(table.name)
    failure, is_held = snapshot.failures.get(period), state.statuses(table.name)[period].state is PartitionState.HELD
    return is_held or bool(failure and failure.fingerprint.delivery == digest) or snapshot.is_closed(period)


def _is_named(table: Table, period: PartitionKey, scope: Scope) -> bool:
    if period is None:
        return scope.allows_rejected_delivery(table.name, period)
    return scope.picked is not None and scope.picked.is_only(period)
