"""Keeps a row that has moved between periods from counting twice, or not at all, when one is left behind."""

from collections.abc import Iterator, Mapping, Sequence

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey, Period, describe_periods
from partita.engine.context import Run
from partita.engine.row_sets import RowSets, identifier_columns, undated_columns
from partita.pipeline.spec import Table
from partita.planning.rollback import Rollback, UndoneRun
from partita.planning.state import State
from partita.planning.status import PartitionState, RebuildReason
from partita.storage.session import DuckDBSession, open_session
from partita.workspace.workspace import Workspace

Builds = Mapping[PartitionKey, Build]


def without_split_moves(state: State, run: Run) -> State:
    """Takes back the heads of a table, and of its dependants, if a reader has followed only one side of a move."""
    for name, table in state.pipeline.tables.items():
        if not table.can_move_rows:
            continue
        for reader, trouble, behind, ahead in _half_built_readers(name, state):
            snapshots = state.base.tables[name].published(), state.table(name).published()
            with open_session(run.workspace.context) as session:
                if not _trade_rows(table, behind, ahead, snapshots, session):
                    continue
            run.log.warnings.append(
                f"{name} and what reads it are not published: rows have moved to or from {describe_periods(behind)}, "
                f"where {reader} {trouble}, and would count twice or not at all. Fix or accept that, then run again."
            )
            state = state.without_heads_of(state.pipeline.dependants([name]) | {name})
            break
    return state


def require_whole_moves(undone: UndoneRun, rollback: Rollback, state: State, workspace: Workspace) -> None:
    """Refuses a rollback that would discard only one side of a later move."""
    if not (overtaken := _overtaken_periods(undone, rollback, state)):
        return
    heads = workspace.registry.heads(workspace.registry.find_run(undone.run_id)[2])[1]
    for name, table in state.pipeline.tables.items():
        if not table.can_move_rows:
            continue
        then = {key: head.latest for key, head in heads.get(name, {}).items() if head.latest}
        now = state.table(name).published()
        changed = sorted(key for key in {*then, *now} if key and _file(then.get(key)) != _file(now.get(key)))
        for reader in sorted(overtaken.keys() & {name, *state.pipeline.dependants([name])}):
            undone_periods = {*overtaken[reader], *filter(None, rollback.inverse.table(reader).heads)}
            discarded = [period for period in changed if any(map(period.overlaps, undone_periods))]
            kept = sorted(set(changed).difference(discarded))
            with open_session(workspace.context) as session:
                is_split = discarded and kept and _trade_rows(table, discarded, kept, (then, now), session)
            if is_split:
                raise PartitaError(
                    f"run {undone.run_id} cannot be rolled back: rows of {name} have since moved to or from "
                    f"{describe_periods(discarded)}, and would count twice or not at all in {reader}",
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


def _half_built_readers(name: str, state: State) -> Iterator[tuple[str, str, list[Period], list[Period]]]:
    """Each reader that keeps old rows, with the reason and the table's changed periods that it lacks and has."""
    heads, before = state.changes.table(name).heads, state.base.tables[name]
    changed = sorted(key for key, head in heads.items() if key and head.build != before.head(key).build)
    for reader in sorted(state.pipeline.dependants([name])) if len(changed) > 1 else ():
        changes, snapshot = state.changes.table(reader), state.table(reader)
        failed = [key for key, each in changes.failures.items() if key and each and snapshot.head(key).latest]
        waiting = [
            key
            for key, each in (state.statuses(reader).items() if changes.heads else ())
            if key and each.state is PartitionState.WAITING and each.own_reason is RebuildReason.UPSTREAM
        ]
        behind = [period for period in changed if any(map(period.overlaps, (*failed, *waiting)))]
        if behind and changes.heads and (ahead := [period for period in changed if period not in behind]):
            yield reader, "has failed" if failed else "waits for another input", behind, ahead


def _trade_rows(
    table: Table,
    one: Sequence[Period],
    other: Sequence[Period],
    snapshots: tuple[Builds, Builds],
    session: DuckDBSession,
) -> bool:
    def sides(rows: RowSets, periods: Sequence[Period]) -> list[str]:
        return [rows.stored(builds[period] for period in periods if period in builds) for builds in snapshots]

    def trade(rows: RowSets) -> bool:
        (old, new), (other_old, other_new) = sides(rows, one), sides(rows, other)
        has_left = f"({old} EXCEPT ALL {new}) INTERSECT ({other_new} EXCEPT ALL {other_old})"
        has_come = f"({new} EXCEPT ALL {old}) INTERSECT ({other_old} EXCEPT ALL {other_new})"
        return rows.exists(has_left) or rows.exists(has_come)

    if table.source is None:
        return trade(RowSets(table.model.key, session))
    # A row that was edited as it moved is told by an id that no two rows share.
    ids = (RowSets([name], session) for name in identifier_columns(table.source))
    unique = (rows for rows in ids if not any(map(rows.has_repeats, sides(rows, [*one, *other]))))
    return trade(RowSets(undated_columns(table.source), session)) or any(map(trade, unique))
