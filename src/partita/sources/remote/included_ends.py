"""Rows that a function gives for two periods, as pandas' `between` and `loc[start:end]` include the end, or as
its range has none."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from partita.core.delivery import Delivery
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession

_OR_ELSE = ", or name a `date_column`. If a row does belong to several periods, set `allow_duplicates: true`."
_FAR_BACK = 10
_NEVER = date(9000, 1, 1)
_TIME = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d)?"

Ask = Callable[[Period], Delivery | None]
"""None if the function fails."""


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


def unheeded_end(deliveries: Sequence[Delivery], session: DuckDBSession, ask: Ask) -> PartitaError | None:
    """It shows if a period's rows are all in the answer before it, and among more in one from long before. Before
    the first row there are no more, and it shows as the answer shrinks once that row is past."""
    zone, answers = session.timezone, [each for each in deliveries if each.parts]
    if len(answers) == 1 and (only := answers[0].period) and _reaches(answers[0], only.shift(1, zone), session):
        answers += filter(None, [ask(only.shift(1, zone))])
    for first, second in reversed(list(pairwise(answers))):
        if not (second.period and second.parts and _holds(first, second, session)):
            continue
        far = ask(second.period.shift(-_FAR_BACK, zone))
        if far and far.parts and _holds(far, second, session) and _shrinks(far, second, session, ask):
            cause = f"the rows of {second.period} are in the answers for {first.period} and {far.period} too"
            remedy = "Let it take `start` and `end`, and leave out the rows from `end` on"
            return PartitaError(f"{cause}, so the function's range seems to have no end", remedy + _OR_ELSE)
        break
    return None


def _shrinks(far: Delivery, near: Delivery, session: DuckDBSession, ask: Ask) -> bool:
    if not _holds(near, far, session):
        return True
    [(earliest,)] = session.db.execute(
        "SELECT min(list_min(list_transform(regexp_extract_all(text, ?), lambda t: try_cast(t[:10] AS DATE)))) "
        f"FROM ({_texts(near, session)})",
        [_TIME],
    ).fetchall()
    if not (near.period and earliest and near.period.first_day <= earliest < _NEVER):
        return False
    *_, last = Period(earliest).overlapping(near.period.grain, session.timezone)
    past = ask(last.shift(1, session.timezone))
    return bool(past and past.parts and _holds(near, past, session) and not _holds(past, near, session))


def _texts(delivery: Delivery, session: DuckDBSession) -> str:
    return f"SELECT DISTINCT _whole::VARCHAR AS text FROM {scan(session.store.raw(delivery.parts[0].sha256))} _whole"


def _holds(whole: Delivery, part: Delivery, session: DuckDBSession) -> bool:
    """Whether `part` has rows, and all of them are in `whole`."""
    [(holds,)] = session.db.execute(
        f"SELECT bool_and(whole.text IS NOT NULL) FROM ({_texts(part, session)}) part "
        f"LEFT JOIN ({_texts(whole, session)}) whole ON whole.text = part.text"
    ).fetchall()
    return bool(holds)


def _reaches(delivery: Delivery, period: Period, session: DuckDBSession) -> bool:
    """Whether a row names a time in that period or after it."""
    [(latest,)] = session.db.execute(
        f"SELECT max(list_max(regexp_extract_all(text, ?))) FROM ({_texts(delivery, session)})", [_TIME]
    ).fetchall()
    start = f"{period.bounds(session.timezone)[0]:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return latest is not None and latest.replace("T", " ") >= start


def _shared_rows(deliveries: Sequence[Delivery], session: DuckDBSession) -> Iterator[_Shared]:
    """Of the neighbours that share a row which names the edge between them."""
    for first, second in pairwise(each for each in deliveries if each.parts):
        if not (first.period and second.period) or first.period.shift(1, session.timezone) != second.period:
            continue
        earlier, later = _texts(first, session), _texts(second, session)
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
