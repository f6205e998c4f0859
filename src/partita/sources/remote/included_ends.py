"""Rows that a function gives for two periods, as pandas' `between` and `loc[start:end]` include the end, or as
its range has none."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from partita.core.delivery import Delivery
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession

_OR_ELSE = ", or name a `date_column`. If a row does belong to several periods, set `allow_duplicates: true`."


class _Shared(NamedTuple):
    first: Period
    second: Period
    rows: int
    naming_rows: int
    """Those that name the second's start."""
    rows_of_second: int

    def fault(self, cause: str, remedy: str) -> PartitaError:
        shown = f"a row of the start of {self.second} is in the answer for {self.first} too"
        return PartitaError(f"{shown}, {cause}", remedy + _OR_ELSE)


def included_end(deliveries: Sequence[Delivery], session: DuckDBSession) -> PartitaError | None:
    """Neighbours may rightly share rows, as stock lists do. It shows if all that they share name the edge."""
    for shared in _shared_rows(deliveries, session):
        if shared.naming_rows == shared.rows:
            return shared.fault("so the function seems to include its `end`", "Leave out the rows at `end`")
    return None


def open_end(deliveries: Sequence[Delivery], session: DuckDBSession, has_optional_end: bool) -> PartitaError | None:
    """For a function that is given only a start. It shows if the later answer has no row of its own."""
    for shared in _shared_rows(deliveries, session):
        if has_optional_end:
            cause = "as a daily function that can do without gets no `end`"
            return shared.fault(cause, "Remove the defaults of `start` and `end`")
        if shared.rows == shared.rows_of_second:
            return shared.fault("so the function's range seems to have no end", "Let it take `start` and `end`")
    return None


def _shared_rows(deliveries: Sequence[Delivery], session: DuckDBSession) -> Iterator[_Shared]:
    """Of the neighbours that share a row which names the edge between them."""
    for first, second in pairwise(each for each in deliveries if each.parts):
        if not (first.period and second.period) or first.period.shift(1, session.timezone) != second.period:
            continue
        earlier, later = (
            f"SELECT DISTINCT _whole::VARCHAR AS text FROM {scan(session.store.raw(each.parts[0].sha256))} _whole"
            for each in (first, second)
        )
        [counts] = session.db.execute(
            "SELECT count(earlier.text), count(*) FILTER (regexp_matches(earlier.text, ?)), count(*) "
            f"FROM ({later}) later LEFT JOIN ({earlier}) earlier ON earlier.text = later.text",
            [_start_of(second.period, session.timezone)],
        ).fetchall()
        if (shared := _Shared(first.period, second.period, *counts)).naming_rows:
            yield shared


def _start_of(period: Period, zone: str) -> str:
    """A pattern for it in ISO text."""
    if period.grain is not Grain.HOUR:
        return str(period.first_day)
    return f"{period.bounds(zone)[0]:%Y-%m-%d[T ]%H:%M}"
