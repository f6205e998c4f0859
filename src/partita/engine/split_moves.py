"""Keeps a row that has moved between periods from counting twice, or not at all, in a model that failed on one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from partita.core.changeset import Changeset
from partita.core.period import Period, describe_periods
from partita.engine.context import Run
from partita.engine.row_sets import RowSets, identifier_columns, undated_columns
from partita.pipeline.spec import Kind, Table
from partita.planning.state import State
from partita.storage.session import DuckDBSession, open_session


def without_split_moves(state: State, run: Run) -> State:
    """Takes back the heads of a table, and of its dependants, if a reader has followed only one side of a move."""
    for name, table in state.pipeline.tables.items():
        if not (table.kind is Kind.SPLIT or (table.source and table.source.date_column)):
            continue
        for reader, behind, ahead in _half_built_readers(name, state):
            with open_session(run.workspace.context) as session:
                if not _trade_rows(table, behind, ahead, state, session):
                    continue
            run.log.warnings.append(
                f"{name} and what reads it are not published: rows have moved to or from {describe_periods(behind)}, "
                f"where {reader} has failed, and would count twice or not at all. Fix or accept that, then run again."
            )
            dropped = state.pipeline.dependants([name]) | {name}
            tables = state.changes.tables.items()
            kept = {key: replace(each, heads={}) if key in dropped else each for key, each in tables}
            state = State(state.pipeline, state.base, state.calendar).apply(Changeset(kept))
            break
    return state


def _half_built_readers(name: str, state: State) -> Iterator[tuple[str, list[Period], list[Period]]]:
    """Each reader that keeps old rows after a failure, with the table's changed periods that it lacks and has."""
    heads, before = state.changes.table(name).heads, state.base.tables[name]
    changed = sorted(key for key, head in heads.items() if key and head.build != before.head(key).build)
    for reader in sorted(state.pipeline.dependants([name])) if len(changed) > 1 else ():
        changes, snapshot = state.changes.table(reader), state.table(reader)
        failed = [key for key, each in changes.failures.items() if key and each and snapshot.head(key).latest]
        behind = [period for period in changed if any(map(period.overlaps, failed))]
        if behind and changes.heads and (ahead := [period for period in changed if period not in behind]):
            yield reader, behind, ahead


def _trade_rows(
    table: Table, one: Sequence[Period], other: Sequence[Period], state: State, session: DuckDBSession
) -> bool:
    snapshots = state.base.tables[table.name].published(), state.table(table.name).published()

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
