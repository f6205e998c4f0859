"""Rows that a function gives for two periods, as pandas' `between` and `loc[start:end]` include the end."""

from collections.abc import Sequence
from itertools import pairwise

from partita.core.delivery import Delivery
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession

_INCLUDED = "so the function seems to include its `end`", "Leave out the rows at `end`"
_OPEN = "as a daily function that can do without gets no `end`", "Remove the defaults of `start` and `end`"


def included_end(deliveries: Sequence[Delivery], session: DuckDBSession, is_given: bool) -> PartitaError | None:
    """Neighbours may rightly share rows, as stock lists do. It shows if all that they share name the edge.
    Unless the end `is_given`, they share all later rows too, so one is enough."""
    for first, second in pairwise(each for each in deliveries if each.parts):
        if not (first.period and second.period) or first.period.shift(1, session.timezone) != second.period:
            continue
        shared = " INTERSECT ".join(
            f"SELECT _whole_row::VARCHAR AS text FROM {scan(session.store.raw(each.parts[0].sha256))} _whole_row"
            for each in (first, second)
        )
        test = f"SELECT {'bool_and' if is_given else 'bool_or'}(regexp_matches(text, ?)) FROM ({shared})"
        if session.db.execute(test, [_start_of(second.period, session.timezone)]).fetchall()[0][0]:
            cause, remedy = _INCLUDED if is_given else _OPEN
            return PartitaError(
                f"a row of the start of {second.period} is in the answer for {first.period} too, {cause}",
                f"{remedy}, or name a `date_column`. "
                "If a row does belong to several periods, set `allow_duplicates: true`.",
            )
    return None


def _start_of(period: Period, zone: str) -> str:
    """A pattern for it in ISO text."""
    if period.grain is not Grain.HOUR:
        return str(period.first_day)
    return f"{period.bounds(zone)[0]:%Y-%m-%d[T ]%H:%M}"
