"""What one day sees of a keyed table: the table as it stood, or the rows that belong to the day."""

from datetime import date

from partita.core.partition import Day
from partita.core.records import Built
from partita.core.sql import identifier, literal
from partita.jobs import Input
from partita.storage.relations import PARTITION, scan, select_input
from partita.storage.store import Store

OPEN_END = date(9999, 12, 31)
"""The `valid_to` of a version that has not closed."""
SINCE = "_partita_since"
UNTIL = "_partita_until"
"""In a whole upsert's companion: the day on which a row became its key's newest, and the day it gave way."""


def select_seen(store: Store, seen: Input, day: Day, with_partition: bool = False) -> str:
    """A SELECT of the rows that the partition of `day` may see of an input."""
    built = seen.keyed
    if built is None or day is None:
        return select_input(store, seen, with_partition)
    if "date_column" in built.notes:
        label = f", {literal(day)} AS {PARTITION.name}" if with_partition else ""
        own_day = identifier(built.notes["date_column"])
        return f"SELECT *{label} FROM {scan(store.local(built.file.key))} WHERE {own_day}::DATE = {literal(day)}"
    if built.companion and "valid_to" not in built.notes:
        return (
            f"SELECT * EXCLUDE ({SINCE}, {UNTIL}) FROM {scan(store.local(built.companion.key))} "
            f"WHERE {SINCE} <= {literal(day)} AND ({UNTIL} IS NULL OR {UNTIL} > {literal(day)})"
        )
    return _select_versions(store, built, day)


def closing_day(style: str) -> str:
    """The first day on which a closed version no longer holds."""
    return "(valid_to + 1)" if style == "inclusive" else "valid_to"


def _select_versions(store: Store, built: Built, day: date) -> str:
    still_open = f"{closing_day(built.notes['valid_to'])} > {literal(day)}"
    return (
        f"SELECT * REPLACE (CASE WHEN {still_open} THEN {literal(OPEN_END)} ELSE valid_to END AS valid_to, "
        f"{still_open} AS is_current) FROM {scan(store.local(built.file.key))} WHERE valid_from <= {literal(day)}"
    )
