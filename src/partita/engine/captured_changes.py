"""Keeps a model from misreading captures of changes that were made before it had its present form."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from partita.core.build import Input
from partita.core.delivery import StoredDelivery
from partita.core.errors import PartitaError
from partita.pipeline.spec import Table, reach
from partita.pipeline.state_readers import state_readers
from partita.planning.state import State


def double_count(model: Table, state: State) -> PartitaError | None:
    """While a model sums a source, no second state of a row is filed. But one may have been filed before."""
    for table in _captures_behind(model, state, lambda each: not each.is_keyed):
        source = table.source
        if not (source and source.cursor) or source.allow_duplicates:
            continue
        key = next((each.changed_by for each in _published(table, state) if each.changed_by), ())
        # A longer key of the source's own says that these are new rows.
        is_changed = key and {name.lower() for name in table.diff_key} <= {name.lower() for name in key}
        if is_changed and model.name in state_readers(state.pipeline, table.name, source.cursor).summing:
            listed = ", ".join(key)
            return PartitaError(
                f"rows of {table.name} have changed after being captured, going by {listed}, "
                f"and {model.name} would count both states",
                f"Read them from an `upsert` or `scd2` with `key: [{listed}]`. "
                "If each state is meant to be a row of its own, set `allow_duplicates: true` on the source.",
            )
    return None


def with_changes_marked(history: Table, feed: Input, state: State) -> Input:
    """A period that was captured as changes lists only some keys, though earlier or later ones list all."""
    if feed.grain is None:
        return feed
    sources = [
        table
        for table in _captures_behind(history, state, _keeps_periods_apart)
        if table.source and table.source.capture == "snapshot"
    ]
    for table in _captures_behind(history, state, _passes_one_period_on):
        if table.source and table.source.capture == "changes":
            _require_a_full_list(table, state)
            sources.append(table)
    periods = {
        period
        for table in sources
        for each in _published(table, state)
        if each.period and each.holds_only_changes
        for period in each.period.overlapping(feed.grain, state.pipeline.timezone)
    }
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
