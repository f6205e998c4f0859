"""From what a SQL or Python model returns to its partition: the declared types, and only the day's own rows."""

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.schema import Column, Columns, widen
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.storage.relations import PARTITION, scan
from partita.storage.session import DuckDBSession, ScratchFile
from partita.transforms.columns import find_column, find_date_column, find_lost_value
from partita.transforms.inputs import count_rows_in
from partita.transforms.parquet_losses import refusing_losses

_OUTPUT = "the model's output"


def write_output(table: Table, spec: BuildSpec, select: str, columns: Columns, session: DuckDBSession) -> Build:
    """`select` starts on the first line of the statement that runs it, so DuckDB's line numbers are the model's."""
    select, columns = _without_partition(select, columns)
    select = refusing_losses(select, columns, session)
    if table.model.date_column and spec.period:
        column = find_date_column(columns, table.model.date_column, "date_column", _OUTPUT)
        written = _write_own_day(table, spec, select, columns, column, session)
    else:
        written = session.write(select, columns)
    if table.declared_columns:
        written = _as_declared(written, table.declared_columns, session)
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


def _write_own_day(
    table: Table, spec: BuildSpec, select: str, columns: Columns, column: Column, session: DuckDBSession
) -> ScratchFile:
    name = identifier(column.name)
    is_own = f"{name}::DATE = {literal(spec.period)}"
    # Without earlier days or its own past in view, a row of another day is a late row that no partition will hold.
    expects_other_days = (
        table.model.lookback or table.reads_itself or not any(seen.is_partitioned for seen in spec.inputs)
    )
    if expects_other_days:
        select = f"FROM ({select}\n) WHERE {is_own} OR {name} IS NULL"
    written = session.write(select, columns)
    [(undated, others, other_day)] = session.db.execute(
        f"SELECT count(*) - count({name}), count(*) FILTER (NOT {is_own}), "
        f"(min({name}::DATE) FILTER (NOT {is_own}))::VARCHAR FROM {scan(written.path)}"
    ).fetchall()
    if undated:
        raise PartitaError(
            f"the date_column {column.name} is NULL in {undated:,} of the model's rows, which belong to no day",
            "Give those rows a date, or leave them out with a WHERE.",
        )
    if others:
        raise PartitaError(
            f"the date_column {column.name} is another day, such as {other_day}, in {others:,} of the model's rows, "
            "which no partition would hold",
            "To file late rows under their own day, use kind: upsert with a date_column. "
            f"To leave them out, keep only the rows whose {column.name} is $date.",
        )
    return written


def _as_declared(written: ScratchFile, declared: Columns, session: DuckDBSession) -> ScratchFile:
    """The declared columns first and in their order, as a model that reads itself sees them on its first day."""
    pairs = [(find_column(written.columns, wanted.name, "columns", _OUTPUT), wanted) for wanted in declared]
    named = {found for found, _ in pairs}
    pairs += [(found, found) for found in written.columns if found not in named]
    columns = tuple(wanted for _, wanted in pairs)
    if columns == written.columns:
        return written
    for found, wanted in pairs:
        if widen(found.type, wanted.type) != wanted.type:
            _refuse_loss(written, found, wanted, session)
    fields = ", ".join(f"{identifier(found.name)}::{type_} AS {identifier(name)}" for found, (name, type_) in pairs)
    return session.write(refusing_losses(f"SELECT {fields} FROM {scan(written.path)}", columns, session), columns)


def _refuse_loss(written: ScratchFile, found: Column, wanted: Column, session: DuckDBSession) -> None:
    if (lost := find_lost_value(session, scan(written.path), found, wanted.type)) is not None:
        raise PartitaError(
            f"column {found.name} is declared {wanted.type}, which cannot hold the {found.type} {lost[:80]}",
            "Round or cast the column in the model, or declare a wider type under `columns`.",
        )
