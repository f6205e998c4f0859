"""What one day sees of a keyed table: the table as it stood, or the rows that belong to the day."""

from datetime import date

from partita.core.build import Build, Input
from partita.core.period import PartitionKey
from partita.core.sql import identifier, literal
from partita.storage.relations import PARTITION, scan, select_input
from partita.storage.store import Store

OPEN_END = date(9999, 12, 31)
"""The `valid_to` of a version that has not closed."""
SINCE = "_partita_since"
UNTIL = "_partita_until"
"""In a upsert's history: the day on which a row became its key's newest, and the day it gave way."""


def select_seen(store: Store, seen: Input, period: PartitionKey, with_partition: bool = False) -> str:
    """A SELECT of the rows that a partition may see of an input."""
    if not seen.is_sliced or period is None:
        return select_input(store, seen, with_partition)
    [build], day = seen.builds, period.last_day
    keyed = build.keyed
    assert keyed is not None
    if keyed.valid_to:
        return _select_versions(store, build, keyed.valid_to, day)
    if keyed.history:
        return (
            f"SELECT * EXCLUDE ({SINCE}, {UNTIL}) FROM {scan(store.local(keyed.history.key))} "
            f"WHERE {SINCE} <= {literal(day)} AND ({UNTIL} IS NULL OR {UNTIL} > {literal(day)})"
        )
    label = f", {literal(period)} AS {PARTITION.name}" if with_partition else ""
    own_day = identifier(keyed.date_column or "")
    return f"SELECT *{label} FROM {scan(store.local(build.file.key))} WHERE {own_day}::DATE = {literal(day)}"


def closing_day(style: str) -> str:
    """The first day on which a closed version no longer holds."""
    return "(valid_to + 1)" if style == "inclusive" else "valid_to"


def _select_versions(store: Store, build: Build, valid_to: str, day: date) -> str:
    still_open = f"{closing_day(valid_to)} > {literal(day)}"
    return (
        f"SELECT * REPLACE (CASE WHEN {still_open} THEN {literal(OPEN_END)} ELSE valid_to END AS valid_to, "
        f"{still_open} AS is_current) FROM {scan(store.local(build.file.key))} WHERE valid_from <= {literal(day)}"
    )
