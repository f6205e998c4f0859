"""Answers of a MySQL server that does not know the pipeline's time zone, tried at each of its offsets."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from partita.core.build import Failed
from partita.core.delivery import Delivery
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey, Period
from partita.sources.database import connections, mysql
from partita.sources.database.reader import Reader, location_of
from partita.sources.remote.answers import failure

Read = Callable[[Sequence[Period]], Sequence[Delivery | Failed]]


def under_both(
    reader: Reader, read: Read, clock: mysql.Clock, zones: Sequence[str], periods: Sequence[Period]
) -> list[Delivery | Failed]:
    """Where the server lacks the zone and the clocks change, an answer stands if both offsets give it."""
    with connections.one_snapshot(reader.connection):
        first, doubted = _try_offsets(read, clock, zones, periods)
        if doubted and (unsteady := _unsteady_columns(reader, clock, zones, periods)):
            reader.blanked = unsteady
            try:
                again, still = _try_offsets(read, clock, zones, periods)
            finally:
                reader.blanked = []
            doubted &= still | {each.period for each in again if isinstance(each, Failed)}
    error = PartitaError(
        f"the rows depend on the time zone, whose clocks change, and the server does not know {reader.zone}",
        "Load the server's time zone tables. Or select the plain TIMESTAMP as a `timestamptz` and `date_column`, "
        "and take its day in a model.",
    )
    return [
        failure(each.period, error, location_of(reader.source)) if each.period in doubted else each for each in first
    ]


def _try_offsets(
    read: Read, clock: mysql.Clock, zones: Sequence[str], periods: Sequence[Period]
) -> tuple[list[Delivery | Failed], set[PartitionKey]]:
    """The answers at the first offset, and the periods whose rows the second does not give."""
    with closing(clock.trials(zones)) as trials:
        answers = (read(periods) for _ in trials)
        first = next(answers)
        doubted = {each.period: each.digest for each in first if isinstance(each, Delivery)}
        while doubted and (others := next(answers, None)):
            for other in others:
                if isinstance(other, Failed) and other.transient:
                    return [replace(other, period=each.period) for each in first], set()
                if isinstance(other, Delivery) and doubted.get(other.period) == other.digest:
                    del doubted[other.period]
    return [*first], set(doubted)


def _unsteady_columns(reader: Reader, clock: mysql.Clock, zones: Sequence[str], periods: Sequence[Period]) -> list[str]:
    """Those that differ between two answers at one offset, as `uuid()` does. They say nothing of the zone."""
    statement = reader.query.statement(*periods[:1], *periods[-1:])

    def sums() -> dict[str, list[int | None]]:
        rows = reader.read(statement)
        return {name: replace(rows, names=[name]).sums() for name in rows.names}

    with closing(clock.trials(zones)) as trials:
        next(trials)
        one, other = sums(), sums()
    unsteady = [name for name in one if one[name] != other[name]]
    return unsteady if len(unsteady) < len(one) else []
