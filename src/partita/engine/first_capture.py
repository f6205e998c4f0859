"""A first capture of changes takes every row, also those that were read by their dates before `capture` was set."""

from collections.abc import Container, Mapping

from partita.core.build import Build
from partita.core.delivery import StoredDelivery
from partita.core.errors import PartitaError
from partita.core.partition import Partition
from partita.core.period import PartitionKey, in_order
from partita.core.snapshot import Head
from partita.engine.builder import new_builds
from partita.engine.row_sets import RowSets, shared_columns
from partita.pipeline.spec import PipelineSpec, Table
from partita.pipeline.state_readers import state_readers
from partita.planning.rollback import Rollback
from partita.planning.state import State
from partita.storage.session import DuckDBSession, ExecutionContext, open_session


def refuse_recaptured_rows(
    table: Table, state: State, heads: Mapping[PartitionKey, Head], context: ExecutionContext
) -> dict[PartitionKey, str]:
    return _recaptured(table, state, heads, new_builds(state.table(table.name), heads), context)


def require_no_recaptured_rows(
    rollback: Rollback, earlier: Container[Partition], state: State, context: ExecutionContext
) -> None:
    """Refuses to bring back dropped periods beside their capture. `earlier` ones preceded the undone run."""
    for name, changes in rollback.inverse.tables.items():
        published = state.table(name).published()
        if name in state.pipeline.tables and new_builds(state.table(name), changes.heads).keys() - published.keys():
            since = {
                key: each for key, each in published.items() if not (key in changes.heads or (name, key) in earlier)
            }
            if found := in_order(_recaptured(state.pipeline.tables[name], state, changes.heads, since, context)):
                raise PartitaError(
                    f"rolling back run {rollback.run_id} would bring back rows of {name} that the capture of "
                    f"{found[0]} has too, and they would count twice",
                    "Nothing was changed. First roll back the runs that published that capture and the later ones.",
                )


def _recaptured(
    table: Table,
    state: State,
    heads: Mapping[PartitionKey, Head],
    new: Mapping[PartitionKey, Build],
    context: ExecutionContext,
) -> dict[PartitionKey, str]:
    source, snapshot = table.source, state.table(table.name)
    if not (source and source.cursor and snapshot.uncaptured) or source.allow_duplicates:
        return {}
    captures: dict[PartitionKey, StoredDelivery] = {}
    dated: list[Build] = []
    for period, head in {**snapshot.heads, **heads}.items():
        if not (head.latest and head.latest.file.rows and (kept := snapshot.deliveries.behind(head.latest))):
            continue
        if kept.holds_only_changes:
            captures[period] = kept
        # A database's rows count as captured, so one that comes again is a further copy.
        elif kept.id in snapshot.uncaptured and not (kept.settings.cut and kept.parts[0].is_from_a_database):
            dated.append(head.latest)
    first = min(filter(None, captures), default=None)
    # A capture that was made without an earlier one takes that one's rows too.
    again = {period for period, kept in captures.items() if any(part.without for part in kept.parts)}
    whole = [period for period in new if period == first or period in again]
    if not (dated and first and whole) or _is_read_by_key(table.name, source.cursor, state.pipeline):
        return {}
    error = (
        "the capture has rows that were read by their dates before, and they would count twice\n"
        f"  Set the source's `start` to {first.first_day}, drop earlier days with `partita reprocess`, and run again."
    )
    with open_session(context) as session:
        return {period: error for period in whole if _shares_a_row(new[period], dated, session)}


def _shares_a_row(capture: Build, dated: list[Build], session: DuckDBSession) -> bool:
    rows = RowSets(shared_columns(capture, *dated), session)
    return rows.exists(f"{rows.stored([capture])} INTERSECT {rows.stored(dated)}")


def _is_read_by_key(name: str, cursor: str, pipeline: PipelineSpec) -> bool:
    is_keyed = any(pipeline.tables[each].is_keyed for each in pipeline.dependants([name]))
    return is_keyed and not state_readers(pipeline, name, cursor).summing
