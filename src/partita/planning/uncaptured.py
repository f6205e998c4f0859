"""The inputs that pass for empty in a period, though their source only was not captured then."""

from collections.abc import Iterator
from typing import NamedTuple

from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.pipeline.spec import Kind, Table
from partita.planning.reads import Read, later_start
from partita.planning.state import State
from partita.planning.status import PartitionStatus


class Uncaptured(NamedTuple):
    input: str
    source: str
    is_history: bool

    def refusal(self, reader: Table) -> PartitaError:
        when = f"until after this {reader.grain}" if self.is_history else f"for this {reader.grain}"
        instead = "a `full` model of each key's first version" if self.is_history else "an `scd2` of it"
        return PartitaError(
            f"{self.source} was not captured {when}, so the model's rows would be matched with an empty {self.input}",
            f"That past cannot be read. Join to {instead}, or give up on such {reader.grain}s with `partita skip "
            f"{reader.name} --start ... --end ... --reason ...`. If the rows are right without it, set "
            f"`optional_inputs: [{self.input}]` on {reader.name}.",
        )


def uncaptured_inputs(state: State, table: Table, period: Period, status: PartitionStatus) -> Iterator[Uncaptured]:
    """None if the period has no other rows that they could be matched with."""
    reads = status.inputs.reads
    if not any(build.file.rows for read in reads if read.dependency.is_own_period for build in read.builds):
        return
    filled = {read.table for read in reads if read.builds and not read.dependency.is_sliced}
    for read in reads:
        if read.table not in filled and read.table not in (table.model.optional_inputs or ()):
            is_history = not read.dependency.is_own_period
            source = (_captured_later if is_history else _not_captured)(state, read, period)
            if source and (is_history or not _only_lists_keys(state, table)):
                yield Uncaptured(read.table, source, is_history)


def _only_lists_keys(state: State, table: Table) -> bool:
    """For an scd2 of snapshots, which itself passes over a period that lacks an input."""
    if table.kind is Kind.SCD2:
        return table.model.feed != "changes"
    readers = [each for each in state.pipeline.tables.values() if table.name in each.inputs and each is not table]
    return bool(readers) and table.is_partitioned and all(_only_lists_keys(state, each) for each in readers)


def _source_behind(state: State, name: str) -> Table | None:
    """The captured source from which alone a table has its periods."""
    table = state.pipeline.tables[name]
    if table.source:
        return table if table.source.capture else None
    inputs = [each for each in state.pipeline.partitioned_inputs(table) if each != name]
    sources = [_source_behind(state, each) for each in inputs]
    return sources[0] if sources and all(sources) else None


def _not_captured(state: State, read: Read, period: Period) -> str | None:
    """A period with no capture of changes is only a quiet one."""
    table = _source_behind(state, read.table)
    if table and table.source and table.source.capture == "snapshot" and table.source.spans(period):
        return table.name
    return None


def _captured_later(state: State, read: Read, period: Period) -> str | None:
    if not later_start(read, period):
        return None
    if not (table := _source_behind(state, state.pipeline.tables[read.table].inputs[0])):
        return None
    # A table that was captured with no rows is known to have been empty.
    captures = filter(None, state.table(table.name).deliveries.newest)
    return None if any(each.first_mark <= period.last_mark for each in captures) else table.name
