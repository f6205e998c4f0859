"""Keeps a row that has moved between periods from counting twice, or not at all, when one is left behind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.partition import Partition, public_name
from partita.core.period import PartitionKey, Period, describe_periods
from partita.core.snapshot import Stage
from partita.engine.context import Run
from partita.engine.file_moves import FileMoves
from partita.engine.row_sets import RowSets, candidate_ids, undated_columns, with_damaged_read_again
from partita.pipeline.spec import Table
from partita.planning.rollback import Rollback, UndoneRun
from partita.planning.state import State
from partita.planning.status import PartitionState, RebuildReason
from partita.storage.session import DuckDBSession, open_session
from partita.workspace.workspace import Workspace

Builds = Mapping[PartitionKey, Build]

_TROUBLES = {PartitionState.FAILED: "has failed", PartitionState.WAITING: "waits for another input"}
_REMEDIES = {
    "is closed": "Lift the close with `partita reopen`",
    "is held": "Override the hold with `partita reprocess --select`",
    "is skipped": "End that with `partita skip --undo`, and fix or accept it",
    "is stale": "Leave out the dates",
}


class _HalfBuilt(NamedTuple):
    """A reader that has followed some of a table's changed periods, and keeps old rows for others."""

    reader: str
    trouble: str
    behind: list[Period]
    ahead: list[Period]
    old: Builds
    """The table's builds before the change."""


def without_split_moves(state: State, run: Run) -> State:
    """Takes back the heads of a table, and of its dependants, if a reader has followed only one side of a move."""
    for name, _, message in _split_moves(state, run):
        run.log.warnings.append(message)
        return state.without_heads_of(state.pipeline.dependants([name]) | {name})
    return state


def fail_split_moves(state: State, run: Run) -> None:
    """For a run that publishes all or nothing."""
    for _, found, message in _split_moves(state, run):
        run.log.fail(Partition(public_name(found.reader), None), Stage.BUILD, message)


def _split_moves(state: State, run: Run) -> Iterator[tuple[str, _HalfBuilt, str]]:
    for name, table in state.pipeline.tables.items():
        has_own_files = table.is_partitioned and table.source and table.source.is_watched
        may_move = table.can_move_rows or (has_own_files and not state.pipeline.is_feed(table))
        for found in _half_built_readers(name, state, run.workspace) if may_move else ():
            with open_session(run.workspace.context) as session:
                if not _trade_rows(table, found.behind, found.ahead, found.old, state, session):
                    continue
            message = (
                f"{name} and what reads it are not published: rows have moved to or from "
                f"{describe_periods(found.behind)}, where {found.reader} {found.trouble}, and would count twice or not "
                f"at all. {_REMEDIES.get(found.trouble, 'Fix or accept that')}, then run again."
            )
            yield name, found, message
            break


def require_whole_moves(undone: UndoneRun, rollback: Rollback, state: State, workspace: Workspace) -> None:
    """Refuses a rollback that would discard only one side of a later move."""
    _require_both_steps(undone, rollback, state, workspace)
    if not (overtaken := _overtaken_periods(undone, rollback, state)):
        return
    for name, table in state.pipeline.tables.items():
        if not table.can_move_rows:
            continue
        then = _builds_after(undone.run_id, name, workspace)
        changed = _changed_periods(then, state.table(name).published())
        for reader in sorted(overtaken.keys() & {name, *state.pipeline.dependants([name])}):
            undone_periods = {*overtaken[reader], *filter(None, rollback.inverse.table(reader).heads)}
            discarded = [period for period in changed if any(map(period.overlaps, undone_periods))]
            kept = sorted(set(changed).difference(discarded))
            with open_session(workspace.context) as session:
                is_split = discarded and kept and _trade_rows(table, discarded, kept, then, state, session)
            if is_split:
                raise _half_undone(undone, name, discarded, reader)


def _require_both_steps(undone: UndoneRun, rollback: Rollback, state: State, workspace: Workspace) -> None:
    """A row may have left one period with the undone run and joined another with a later one, or the reverse."""
    for name, changes in rollback.inverse.tables.items():
        table, now = state.pipeline.tables[name], state.table(name).published()
        if not table.source or table.source.capture or state.pipeline.is_feed(table):
            continue
        then = _builds_after(undone.run_id, name, workspace)
        back = {period: head.latest for period, head in changes.heads.items() if head.latest}
        before = {period: build for period, build in then.items() if period not in changes.heads} | back
        changed = _changed_periods(before, now)
        restored = [period for period in changed if period in changes.heads]
        kept = [period for period in changed if period not in changes.heads]
        if not (restored and kept):
            continue
        # With a file for each period, only an id tells a row that has moved from one that is like it.
        whole_rows = [undated_columns(table.source)] if table.can_move_rows else []
        with open_session(workspace.context) as session:
            snapshots = _readable(table, changed, before, state, session)
            ids = candidate_ids(table.source, session)
            for rows in (*(RowSets(names, session) for names in whole_rows), *ids):
                # Over two runs, like values are often chance. They tell a row only if no two of the table share them.
                if _trade(rows, restored, kept, snapshots) and not any(
                    rows.has_repeats(rows.stored(builds.values())) for builds in snapshots
                ):
                    raise _half_undone(undone, name, restored, name)


def _half_undone(undone: UndoneRun, name: str, periods: Sequence[Period], reader: str) -> PartitaError:
    return PartitaError(
        f"run {undone.run_id} cannot be rolled back: rows of {name} have since moved to or from "
        f"{describe_periods(periods)}, and would count twice or not at all in {reader}",
        "Nothing was changed. Roll back the later runs first, or correct the data or the code.",
    )


def _overtaken_periods(undone: UndoneRun, rollback: Rollback, state: State) -> dict[str, list[Period]]:
    """Those that the run changed and a later one changed again, in the tables that the rollback touches."""
    found: dict[str, list[Period]] = {}
    for (name, period), _, after in undone.moves:
        is_touched = rollback.inverse.table(name).heads
        if period and is_touched and _file(state.table(name).head(period).latest) != _file(after.latest):
            found.setdefault(name, []).append(period)
    return found


def _file(build: Build | None) -> str | None:
    return build.file.key if build else None


def _builds_after(run_id: str, name: str, workspace: Workspace) -> Builds:
    heads = workspace.registry.heads(workspace.registry.find_run(run_id)[2])[1]
    return {key: head.latest for key, head in heads.get(name, {}).items() if head.latest}


def _changed_periods(then: Builds, now: Builds) -> list[Period]:
    return sorted(key for key in {*then, *now} if key and _file(then.get(key)) != _file(now.get(key)))


def _half_built_readers(name: str, state: State, workspace: Workspace) -> Iterator[_HalfBuilt]:
    now, before = state.table(name).published(), state.base.tables[name].published()
    for reader in sorted(state.pipeline.dependants([name])):
        changes = state.changes.table(reader)
        if not (built := list(filter(None, changes.heads))):
            continue
        lagging = {
            key: each
            for key, each in state.statuses(reader).items()
            if key and each.published and (each.own_reason is RebuildReason.UPSTREAM or changes.failures.get(key))
        }
        if not lagging:
            continue
        # The table may have changed in this run, or in an earlier one that left the reader out.
        newest = max((each.published for each in lagging.values() if each.published), key=lambda build: build.id)
        for old in before, _builds_after(newest.run_id, name, workspace):
            changed = _changed_periods(old, now)
            behind = [period for period in changed if any(map(period.overlaps, lagging))]
            others = (period for period in changed if period not in behind)
            if behind and (ahead := [period for period in others if any(map(period.overlaps, built))]):
                first = next(each for key, each in lagging.items() if key.overlaps(behind[0]))
                yield _HalfBuilt(reader, _TROUBLES.get(first.state, f"is {first.state}"), behind, ahead, old)


def _readable(
    table: Table, periods: Sequence[Period], old: Builds, state: State, session: DuckDBSession
) -> tuple[Builds, Builds]:
    """The old builds and today's, with the rows of these periods at hand."""
    snapshot = state.table(table.name)
    return (
        with_damaged_read_again(old, periods, table, snapshot, session),
        with_damaged_read_again(snapshot.published(), periods, table, snapshot, session),
    )


def _trade_rows(
    table: Table, one: Sequence[Period], other: Sequence[Period], old: Builds, state: State, session: DuckDBSession
) -> bool:
    snapshots = _readable(table, [*one, *other], old, state, session)

    def trade(rows: RowSets) -> bool:
        return _trade(rows, one, other, snapshots)

    if table.source is None:
        return trade(RowSets(table.model.key, session))
    if not table.can_move_rows:
        old, new = snapshots
        moves = FileMoves(table.source, old, {key: new[key] for key in other if key in new}, session)
        return any(moves.trades(period, new.get(period)) for period in one)
    # A row that was edited as it moved is told by an id that no two rows share.
    ids = candidate_ids(table.source, session)
    unique = (rows for rows in ids if not any(map(rows.has_repeats, _sides(rows, [*one, *other], snapshots))))
    return trade(RowSets(undated_columns(table.source), session)) or any(map(trade, unique))


def _sides(rows: RowSets, periods: Sequence[Period], snapshots: tuple[Builds, Builds]) -> list[str]:
    return [rows.stored(builds[period] for period in periods if period in builds) for builds in snapshots]


def _trade(rows: RowSets, one: Sequence[Period], other: Sequence[Period], snapshots: tuple[Builds, Builds]) -> bool:
    (old, new), (other_old, other_new) = _sides(rows, one, snapshots), _sides(rows, other, snapshots)
    has_left = f"({old} EXCEPT ALL {new}) INTERSECT ({other_new} EXCEPT ALL {other_old})"
    has_come = f"({new} EXCEPT ALL {old}) INTERSECT ({other_old} EXCEPT ALL {other_new})"
    return rows.exists(has_left) or rows.exists(has_come)
