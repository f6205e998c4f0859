"""Closed periods: which changes they forbid."""

from collections.abc import Iterable, Mapping
from datetime import date

from partita.core.changeset import Move
from partita.core.partition import Partition
from partita.core.period import Period, describe_periods
from partita.core.snapshot import Failure

RESTATE_REMEDY = (
    "Nothing was changed. Only `partita publish BRANCH --restate-closed --reason TEXT` changes them, "
    "until `partita reopen` lifts the close."
)
_MOVE_REMEDY = (
    "Undo that in the source, or review it with `partita reprocess --branch NAME` and let it through with "
    "`partita publish NAME --restate-closed --reason TEXT`."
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


def explain_closed_move(what: str, periods: Iterable[Period]) -> str:
    """For an open partition that trades rows with these closed ones."""
    return f"{what} to or from {describe_periods(sorted(periods))}, which is closed\n  {_MOVE_REMEDY}"


def is_closed_move(failure: Failure) -> bool:
    return failure.error.endswith(_MOVE_REMEDY)
