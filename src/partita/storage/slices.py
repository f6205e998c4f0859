"""What one period sees of a keyed table: the table as it stood at the period's end, or the rows that belong to it."""

from datetime import date

from partita.core.build import Build, Input
from partita.core.period import PartitionKey, Period
from partita.core.schema import Columns
from partita.core.sql import identifier, literal
from partita.storage.periods import is_in, is_reached
from partita.storage.relations import PARTITION, scan_file, select_input
from partita.storage.store import Store

OPEN_END = date(9999, 12, 31)
"""The `valid_to` of a version that has not closed."""
SINCE = "_partita_since"
UNTIL = "_partita_until"
"""In an upsert's history: the `_partition` with which a row became its key's newest, and with which it gave way."""


def select_seen(store: Store, seen: Input, period: PartitionKey, with_partition: bool = False) -> str:
    """A SELECT of the rows that a partition may see of an input."""
    is_only_for_terms = bool(seen.replaced) and seen.is_partitioned and not with_partition
    select = _select_stored(store, seen, period, with_partition or is_only_for_terms)
    if seen.replaced:
        hidden = f"EXCLUDE ({PARTITION.name}) " * is_only_for_terms
        select = f"SELECT * {hidden}REPLACE ({', '.join(seen.replaced)}) FROM ({select})"
    parts = [*(select_seen(store, each, period, with_partition) for each in seen.earlier), select]
    return " UNION ALL ".join(f"FROM ({each})" for each in parts) if seen.earlier else select


def _select_stored(store: Store, seen: Input, period: PartitionKey, with_partition: bool) -> str:
    if not seen.is_sliced or period is None:
        return select_input(store, seen, with_partition)
    [build] = seen.builds
    keyed = build.keyed
    assert keyed is not None
    if keyed.valid_to:
        return _select_versions(store, build, keyed.valid_to, period)
    if keyed.history:
        type_ = _type_of(SINCE, keyed.history.columns)
        return (
            f"SELECT * EXCLUDE ({SINCE}, {UNTIL}) FROM {scan_file(store, keyed.history)} "
            f"WHERE {is_reached(SINCE, type_, period)} AND ({UNTIL} IS NULL OR NOT {is_reached(UNTIL, type_, period)})"
        )
    label = f", {literal(period)} AS {PARTITION.name}" if with_partition else ""
    is_own = is_in(identifier(keyed.date_column or ""), period)
    return f"SELECT *{label} FROM {scan_file(store, build.file)} WHERE {is_own}"


def open_end(type_: str) -> str:
    return f"{literal(OPEN_END)}::{type_}"


def closing_day(style: str) -> str:
    """The first day, or hour, in which a closed version no longer holds."""
    return "(valid_to + 1)" if style == "inclusive" else "valid_to"


def _select_versions(store: Store, build: Build, valid_to: str, period: Period) -> str:
    type_ = _type_of("valid_from", build.file.columns)
    still_open = f"(is_current OR NOT {is_reached(closing_day(valid_to), type_, period)})"
    return (
        f"SELECT * REPLACE (CASE WHEN {still_open} THEN {open_end(type_)} ELSE valid_to END AS valid_to, "
        f"{still_open} AS is_current) FROM {scan_file(store, build.file)} "
        f"WHERE {is_reached('valid_from', type_, period)}"
    )


def _type_of(name: str, columns: Columns) -> str:
    return next(column.type for column in columns if column.name == name)
