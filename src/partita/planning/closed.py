"""Closed periods: which changes they forbid."""

from collections.abc import Iterable, Mapping
from datetime import date

from partita.core.changeset import Move
from partita.core.partition import Partition

RESTATE_REMEDY = (
    "Nothing was changed. Only `partita publish BRANCH --restate-closed --reason TEXT` changes them, "
    "until `partita reopen` lifts the close."
)


def closed_moves(moves: Iterable[Move], closed_through: Mapping[str, date]) -> list[Partition]:
    """The closed partitions whose rows these moves would change."""
    return [
        move.partition
        for move in moves
        if move.changes_rows
        and (period := move.partition.period)
        and period.last_day <= closed_through.get(move.partition.table, date.min)
    ]
