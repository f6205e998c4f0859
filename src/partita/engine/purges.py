"""The signs that a database or API has purged its old rows."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import lgamma, log

from partita.core.build import Build, BuildFile
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.snapshot import Stage, TableSnapshot
from partita.core.sql import identifier
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession

_BEYOND_CHANCE = 1000
"""The odds against deletions hitting just a period's first rows."""
_MANY_ROWS = 10


class Purge:
    def __init__(self, table: Table, snapshot: TableSnapshot, builds: Sequence[Build]) -> None:
        self._snapshot = snapshot
        self._periods = periods = sorted(key for key, build in snapshot.published().items() if key and build.file.rows)
        drained = {each.period for each in builds if each.period and _is_drained(table, snapshot, each)}
        pairs = (pair for pair in pairwise(periods) if drained.issuperset(pair))
        oldest = next((each for each in periods if each in drained or not _is_gone(snapshot, each)), None)
        self.drained = drained.intersection([oldest]).union(*pairs)
        """Only those that are the oldest left, or lie side by side: a backfill may start within a purge."""

    def has_emptied(self, period: Period, empty: Build) -> bool:
        return period in self.drained or all(_is_gone(self._snapshot, other, empty) for other in self._before(period))

    def has_reached(self, period: Period) -> bool:
        last = self._before(period)[-1:]
        return period in self.drained or any(each in self.drained or _is_gone(self._snapshot, each) for each in last)

    def is_oldest(self, period: Period) -> bool:
        return not self._before(period)

    def _before(self, period: Period) -> list[Period]:
        return self._periods[: bisect_left(self._periods, period)]


def _is_drained(table: Table, snapshot: TableSnapshot, new: Build) -> bool:
    """Whether the same request now gives no rows, or under half of them, as after a purge that spares some."""
    old = snapshot.head(new.period).latest
    kept = old and snapshot.deliveries.behind(old)
    if not (old and kept and old.file.rows) or kept.settings != table.fetch_settings:
        return False
    return is_mostly_lost(old.file, new.file)


def is_mostly_lost(old: BuildFile, new: BuildFile) -> bool:
    return not new.rows or old.rows - new.rows > max(new.rows, _MANY_ROWS)


def _is_gone(snapshot: TableSnapshot, period: Period, empty: Build | None = None) -> bool:
    """Whether the source has dropped or cut it, or has given it the same answer as `empty`."""
    if (delivery := snapshot.delivered.get(period)) is None:
        return False
    is_emptied = delivery.digest in ("", empty and empty.fingerprint.delivery)
    return is_emptied or snapshot.is_withheld(period, Stage.LOSS, delivery.digest)


def ordering_column(source: SourceSettings) -> str | None:
    """What a purge is taken to go by."""
    times = (name for name, column in source.columns.items() if column.type.startswith("TIMESTAMP"))
    return source.date_column or next(times, None)


def has_order(source: SourceSettings, date_column: str, period: Period) -> bool:
    return source.columns[date_column].type.startswith("TIMESTAMP") or period.grain is not Grain.DAY


def lost_first_rows(date_column: str, old: BuildFile, new: BuildFile, session: DuckDBSession) -> int:
    before, now = _times(date_column, old, session), _times(date_column, new, session)
    first = session.count(f"FROM {before} WHERE t < (SELECT min(t) FROM {now})")
    return int(first)


def has_lost_its_first(first: int, old: BuildFile, new: BuildFile, is_oldest: bool, has_slid: bool = False) -> bool:
    """Whether chance would not have hit that many. The period before may not have been asked for, to show it went."""
    lost = max(first, old.rows - new.rows)
    # The more rows go, the likelier the first are among them, but a purge is expected in the oldest period.
    if has_slid or (is_oldest and 2 * first > lost):
        lost = first
    # A period that has slid past all its rows gives no odds.
    if first == old.rows:
        return first >= _BEYOND_CHANCE
    return first > 1 and _log_choices(old.rows, first) - _log_choices(lost, first) >= log(_BEYOND_CHANCE)


def _log_choices(among: int, picked: int) -> float:
    return lgamma(among + 1) - lgamma(picked + 1) - lgamma(among - picked + 1)


def has_lost_mostly_its_first(date_column: str, old: BuildFile, new: BuildFile, session: DuckDBSession) -> bool:
    """Whether at least half of the rows up to the last lost one are lost, as where a purge spares some."""
    before, now = _times(date_column, old, session), _times(date_column, new, session)
    last_lost = f"(SELECT max(t) FROM ({before} EXCEPT ALL {now}))"
    first = session.count(f"FROM {before} WHERE t <= {last_lost}")
    return bool(first <= 2 * (old.rows - new.rows))


def _times(date_column: str, file: BuildFile, session: DuckDBSession) -> str:
    path = session.store.local(file.key) if file.sha256 else file.key
    return f"(SELECT {identifier(date_column)} AS t FROM {scan(path)})"
