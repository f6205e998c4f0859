"""Keeps a model from misreading changes that a source delivered before either had its present form."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from partita.core.build import Input
from partita.core.delivery import StoredDelivery
from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.engine.row_sets import RowSets, shared_columns
from partita.pipeline.spec import Table, reach
from partita.pipeline.state_readers import state_readers
from partita.planning.state import State
from partita.storage.session import ExecutionContext, open_session


def double_count(model: Table, state: State) -> PartitaError | None:
    """While a model sums a source, no second state of a row is filed. But one may have been filed before.

    A model that only counts does not hold the capture up, if other readers go by a key."""
    for table in _captures_behind(model, state, lambda each: not each.is_keyed):
        source = table.source
        if not (source and source.cursor) or source.allow_duplicates:
            continue
        key = next((each.changed_by for each in _published(table, state) if each.changed_by), ())
        # A longer key of the source's own says that these are new rows.
        is_changed = key and {name.lower() for name in table.diff_key} <= {name.lower() for name in key}
        if not is_changed:
            continue
        readers, listed = state_readers(state.pipeline, table.name, source.cursor, key), ", ".join(key)
        # Python that prepares a feed may take a length for any purpose.
        counts = model.name in readers.counting and (model.sql or not state.pipeline.is_feed(model))
        if counts or model.name in readers.summing:
            count = f"To count changes, write `count(DISTINCT ({listed}, {source.cursor}))`. " if counts else ""
            return PartitaError(
                f"rows of {table.name} have changed after being captured, going by {listed}, "
                f"and {model.name} would count both states",
                f"Read them from an `upsert` or `scd2` with `key: [{listed}]`. {count}"
                "If each state is meant to be a row of its own, set `allow_duplicates: true` on the source.",
            )
    return None


def with_changes_marked(history: Table, feed: Input, state: State, context: ExecutionContext) -> Input:
    """A period that was captured as changes lists only some keys, though earlier or later ones list all.

    So may one that was read by its date before the source was captured."""
    if feed.grain is None:
        return feed
    captures = _captures_behind(history, state, _keeps_periods_apart)
    sources = [table for table in captures if table.source and table.source.capture == "snapshot"]
    uncaptured = {each for table in sources for each in state.table(table.name).uncaptured}
    dated = _periods(feed, sources, state, lambda each: each.id in uncaptured or bool(each.settings.cut))
    for table in _captures_behind(history, state, _passes_one_period_on):
        if table.source and table.source.capture == "changes":
            _require_a_full_list(table, state)
            sources.append(table)
    feed = _marked(feed, _periods(feed, sources, state, lambda each: each.holds_only_changes))
    return _marked(feed, dated) if dated and not _list_all_keys(history, feed, dated, context) else feed


def _list_all_keys(history: Table, feed: Input, dated: Collection[Period], context: ExecutionContext) -> bool:
    """Such periods held either the table's daily lists or its changes. What is in an early one and still in the first
    snapshot was there all along, so a list has it in the last one too."""
    lists = [build for build in feed.builds if build.file.rows and not build.incomplete]
    earlier = [build for build in lists if build.period in dated]
    if len(earlier) < 2:
        return False
    snapshot = next((build for build in lists if build.period not in dated), None)
    if snapshot is None:
        raise PartitaError(
            f"{feed.table} was read by date so far, and only a snapshot shows whether that gave all keys or changes",
            "Capture one with `partita run`.",
        )
    last = earlier.pop()
    with open_session(context) as session:
        # In a busy table, most keys are among any day's changes. Its unchanged rows are not.
        for names in (shared_columns(last, snapshot), history.model.key):
            rows = RowSets(names, session)
            lasting = f"{rows.stored(earlier)} INTERSECT {rows.stored([snapshot])}"
            if count := session.count(lasting):
                return 2 * session.count(f"{lasting} INTERSECT {rows.stored([last])}") > count
    return False


def _periods(feed: Input, sources: list[Table], state: State, is_such: Callable[[StoredDelivery], bool]) -> set[Period]:
    return {
        period
        for table in sources
        for each in _published(table, state)
        if each.period and feed.grain and is_such(each)
        for period in each.period.overlapping(feed.grain, state.pipeline.timezone)
    }


def _marked(feed: Input, periods: Collection[Period]) -> Input:
    builds = (build._replace(incomplete=True) if build.period in periods else build for build in feed.builds)
    return replace(feed, builds=tuple(builds))


def _require_a_full_list(source: Table, state: State) -> None:
    if all(each.holds_only_changes for each in _published(source, state)):
        raise PartitaError(
            f"feed: snapshot needs lists of all keys, and {source.name} has only captures of changes",
            f"Write feed: changes, or give {source.name} capture: snapshot, which also sees deletes.",
        )


def _passes_one_period_on(table: Table) -> bool:
    """With another input or a `lookback`, the keys may come from elsewhere."""
    return _keeps_periods_apart(table) and len(table.inputs) == 1 and not table.model.lookback


def _keeps_periods_apart(table: Table) -> bool:
    """Any other table may gather the changes into a full list."""
    return table.is_partitioned and not (table.is_keyed or table.reads_itself)


def _captures_behind(model: Table, state: State, passes_on: Callable[[Table], bool]) -> Iterator[Table]:
    tables = state.pipeline.tables
    further = reach(model.inputs, lambda each: tables[each].inputs if passes_on(tables[each]) else ())
    for name in sorted({*model.inputs, *further}):
        if (source := tables[name].source) and source.capture:
            yield tables[name]


def _published(table: Table, state: State) -> Iterator[StoredDelivery]:
    snapshot = state.table(table.name)
    return filter(None, map(snapshot.published_delivery, snapshot.published()))
