"""From what a SQL or Python model returns to its partition: the declared types, and only the period's own rows."""

from datetime import timedelta

import duckdb

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import Column, Columns, exact_digits, widen
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.storage.periods import INSTANT, is_in, is_repeated
from partita.storage.relations import PARTITION, scan
from partita.storage.session import DuckDBSession, ScratchFile
from partita.transforms.columns import find_column, find_date_column, find_lost_value, may_repeat, require_time_of_day
from partita.transforms.dated_lookups import refuse_early_dates, refuse_later_dates
from partita.transforms.inputs import count_rows_in
from partita.transforms.late_rows import RunModel, refuse_late_rows
from partita.transforms.long_reach import refuse_long_reach
from partita.transforms.next_period import refuse_later_rows
from partita.transforms.parquet_losses import refusing_losses
from partita.transforms.repeated_hours import refuse_repetition
from partita.transforms.sparse_windows import refuse_sparse_windows
from partita.transforms.stored_types import with_lasting_types
from partita.transforms.trials import Trials, carries_history
from partita.transforms.uncaptured import refuse_unmatched_facts

_OUTPUT = "the model's output"


def write_output(table: Table, spec: BuildSpec, run: RunModel, session: DuckDBSession) -> Build:
    """The SELECT starts on the first line of the statement that runs it, so DuckDB's lines are the model's."""
    select, columns = _without_partition(*run(spec))
    if table.needs_lasting_types:
        select, columns = with_lasting_types(table.name, select, columns)
    select = refusing_losses(select, columns, session)
    if table.model.date_column and spec.period:
        column = find_date_column(columns, table.model.date_column, "date_column", _OUTPUT)
        written = _write_own_rows(table, spec, spec.period, select, columns, column, session)
    else:
        written = _write_cast(select, columns, table.declared_columns, session) or session.write(select, columns)
    if table.declared_columns:
        written = _as_declared(written, table.declared_columns, session)
    refuse_late_rows(table, spec, run, session)
    if spec.period:
        trials = Trials(table, spec, run, session)
        refuse_unmatched_facts(trials, written.rows)
        if not carries_history(table, spec, f"FROM {scan(written.path)}", written.columns, session):
            refuse_long_reach(trials)
        refuse_sparse_windows(trials)
        refuse_early_dates(trials)
        refuse_later_dates(trials)
        refuse_later_rows(trials)
    rows_in = count_rows_in(table, spec, session)
    return Build(spec.period, written.as_build_file(), rows_in, max(0, rows_in - written.rows))


def _without_partition(select: str, columns: Columns) -> tuple[str, Columns]:
    kept = {place: column for place, column in enumerate(columns, 1) if column.name.lower() != PARTITION.name}
    if not kept:
        raise PartitaError("the model returns no column but _partition", "Give it another name with AS.")
    if len(kept) < len(columns):
        # By position, as a join may bring the name twice.
        fields = ", ".join(f"#{place} AS {identifier(column.name)}" for place, column in kept.items())
        select = f"SELECT {fields} FROM ({select}\n)"
    return select, tuple(kept.values())


def _write_own_rows(
    table: Table, spec: BuildSpec, period: Period, select: str, columns: Columns, column: Column, session: DuckDBSession
) -> ScratchFile:
    name, unit = identifier(column.name), period.grain
    require_time_of_day(column, unit)
    is_own, is_unsure = is_in(name, period), "false"
    if may_repeat(column, unit):
        is_own = f"({is_own} OR {_is_on_clock(name, period, session.timezone)})"
    if period.grain is Grain.HOUR and column.type == INSTANT:
        refuse_repetition(table, spec, period, select, column, session)
    if is_expected := _expected_rows(table, spec, period, name):
        select = f"FROM ({select}\n) WHERE {is_own} OR {name} IS NULL OR NOT {is_expected}"
        is_unsure = is_repeated(name) if may_repeat(column, unit) else is_unsure
    written = session.write(select, columns)
    shown = name if unit is Grain.HOUR else f"{name}::DATE"
    [(undated, others, other, unsure)] = session.db.execute(
        f"SELECT count(*) - count({name}), count(*) FILTER (NOT {is_own}), "
        f"(min({shown}) FILTER (NOT {is_own}))::VARCHAR, (min({name}) FILTER ({is_unsure}))::VARCHAR "
        f"FROM {scan(written.path)}"
    ).fetchall()
    if undated:
        raise PartitaError(
            f"the date_column {column.name} is NULL in {undated:,} of the model's rows, which belong to no {unit}",
            "Give those rows a date, or leave them out with a WHERE.",
        )
    if others:
        raise PartitaError(
            f"the date_column {column.name} is another {unit}, such as {other}, in {others:,} of the model's rows, "
            "which no partition would hold",
            _remedy_for_strays(table, column, unit),
        )
    if unsure:
        raise PartitaError(
            f"the date_column {column.name} has no time zone, and clocks in {session.timezone} show {unsure} twice",
            "Make it a timestamptz from the source on, or take it from `_partition` or $start.",
        )
    return written


def _remedy_for_strays(table: Table, column: Column, unit: Grain) -> str:
    if table.cuts_inputs:
        return (
            f"Give its inputs an event_time that lies in the same {unit} as {column.name}, "
            f"or build it whole, with {table.name}: full under models in pipeline.yaml."
        )
    own = "is $date" if unit is Grain.DAY else "is >= $start and < $end"
    return (
        f"To file late rows under their own {unit}, use kind: upsert with a date_column. "
        f"To leave them out, keep only the rows whose {column.name} {own}."
    )


def _expected_rows(table: Table, spec: BuildSpec, period: Period, name: str) -> str:
    """A condition for the rows that other partitions hold, if any do. Any other stray row came late."""
    grains = {seen.grain for seen in spec.inputs}
    finest = next((grain for grain in Grain if grain in grains), None)
    if table.cuts_inputs:
        return ""
    if table.model.lookback or table.reads_itself or finest is None:
        return "true"
    return is_in(name, Period.on(period.first_day, finest)) if period.grain.is_finer_than(finest) else ""


def _is_on_clock(name: str, hour: Period, zone: str) -> str:
    """Whether clocks show this timestamp during the hour."""
    start = hour.bounds(zone)[0].replace(tzinfo=None)
    end = start + timedelta(seconds=hour.shift(1, zone).instant - hour.instant)
    return f"({name} >= TIMESTAMP {literal(start)} AND {name} < TIMESTAMP {literal(end)})"


def _pair(columns: Columns, declared: Columns) -> list[tuple[Column, Column]]:
    """The declared columns first and in their order, as a model that reads itself sees them in its first period."""
    pairs = [(find_column(columns, wanted.name, "columns", _OUTPUT), wanted) for wanted in declared]
    named = {found for found, _ in pairs}
    return pairs + [(found, found) for found in columns if found not in named]


def _cast(pairs: list[tuple[Column, Column]]) -> str:
    return ", ".join(f"{identifier(found.name)}::{type_} AS {identifier(name)}" for found, (name, type_) in pairs)


def _write_cast(select: str, columns: Columns, declared: Columns, session: DuckDBSession) -> ScratchFile | None:
    """In one pass, if each cast is exact or fails. Otherwise `_as_declared` finds the value that would be lost."""
    if not declared or len({column.name.lower() for column in columns}) < len(columns):
        return None
    pairs = _pair(columns, declared)
    if not all(found.type == wanted.type or _keeps_places(found.type, wanted.type) for found, wanted in pairs):
        return None
    try:
        return session.write(f"SELECT {_cast(pairs)} FROM ({select}\n)", tuple(wanted for _, wanted in pairs))
    except (duckdb.ConversionException, duckdb.OutOfRangeException):
        return None


def _keeps_places(found: str, wanted: str) -> bool:
    before, after = exact_digits("DECIMAL(38,0)" if found == "HUGEINT" else found), exact_digits(wanted)
    return bool(before and after and after[1] >= before[1])


def _as_declared(written: ScratchFile, declared: Columns, session: DuckDBSession) -> ScratchFile:
    pairs = _pair(written.columns, declared)
    columns = tuple(wanted for _, wanted in pairs)
    if columns == written.columns:
        return written
    for found, wanted in pairs:
        if widen(found.type, wanted.type) != wanted.type:
            _refuse_loss(written, found, wanted, session)
    select = f"SELECT {_cast(pairs)} FROM {scan(written.path)}"
    return session.write(refusing_losses(select, columns, session), columns)


def _refuse_loss(written: ScratchFile, found: Column, wanted: Column, session: DuckDBSession) -> None:
    if (lost := find_lost_value(session, scan(written.path), found, wanted.type)) is not None:
        raise PartitaError(
            f"column {found.name} is declared {wanted.type}, which cannot hold the {found.type} {lost[:80]}",
            "Round or cast the column in the model, or declare a wider type under `columns`.",
        )
