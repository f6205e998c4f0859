"""The periods that a plain run asks a database, API or function for again."""

from bisect import bisect_left
from collections.abc import Container, Sequence
from datetime import timedelta
from functools import cached_property
from itertools import pairwise

from partita.core.period import Period
from partita.core.snapshot import Stage, TableSnapshot
from partita.pipeline.spec import Table
from partita.planning.calendar import TableCalendar
from partita.planning.deliveries import DeliveryReader

_LOOK_BACK = timedelta(31)


class LatePeriods:
    def __init__(self, table: Table, snapshot: TableSnapshot, calendar: TableCalendar) -> None:
        assert table.source is not None
        source, self._cut = table.source, table.fetch_settings.cut
        self._source, self._snapshot, self._calendar = source, snapshot, calendar
        # After an outage, the periods that were still open when it began are asked for too.
        newest = min(max(filter(None, snapshot.deliveries.newest), default=calendar.last), calendar.last)
        self._patience = timedelta(source.late_days) + calendar.delay
        end = newest.bounds(calendar.zone)[1] - self._patience
        self._unsettled = Period.at(end, calendar.grain, calendar.zone)
        self._earliest = Period.at(end - _LOOK_BACK, calendar.grain, calendar.zone)

    @property
    def first(self) -> Period:
        return self.before_stall or self._stall or self._unsettled

    @cached_property
    def _stall(self) -> Period | None:
        """A source that has stalled, as a replica may, gives its rows when the late days are long over."""
        first = self._unsettled
        # A cursor's checksums show the rows of any period when they come.
        if self._source.cursor or not self._is_silent(first):
            return None
        while first > self._earliest and self._is_silent(self._before(first)):
            first = self._before(first)
        return first

    @property
    def before_stall(self) -> Period | None:
        """The stall may have begun within it. It is settled otherwise, so it is only asked for more rows."""
        last = self._stall and self._before(self._stall)
        return last if last and self._has_rows(last) else None

    def before_gaps(self, periods: Sequence[Period], covered: Container[Period]) -> set[Period]:
        """Those that were still open when an outage began whose first period is `covered`."""
        answered, zone, found = self._snapshot.deliveries.newest, self._calendar.zone, set[Period]()
        for last, gap in pairwise(periods):
            if gap in covered and last in answered and gap not in answered and gap not in self._snapshot.failures:
                first = Period.at(last.bounds(zone)[1] - self._patience, last.grain, zone)
                found.update(periods[bisect_left(periods, first) : bisect_left(periods, gap)])
        return found

    def is_spared(self, period: Period) -> bool:
        """Whether it has failed on rows that only raw may still have whole, which a new answer must not replace."""
        failure, kept = self._snapshot.failures.get(period), self._snapshot.deliveries.newest.get(period)
        if not (failure and kept and kept.digest) or failure.stage not in (Stage.BUILD, Stage.GATE):
            return False
        # Published rows show a cut, and are kept anyway.
        is_recut = kept.settings.cut != self._cut
        is_unguarded = not (self._has_rows(period) or kept.early or is_recut)
        return is_unguarded and period < self._first_unspared and self._is_purged

    @property
    def _first_unspared(self) -> Period:
        """The last day is likely whole yet, and a correction at the source should come through."""
        end = self._calendar.last.bounds(self._calendar.zone)[1]
        return Period.at(end - timedelta(1), self._calendar.grain, self._calendar.zone)

    @cached_property
    def _is_purged(self) -> bool:
        read = DeliveryReader(self._source, self._snapshot, self._calendar).read
        recent = (period for period in self._snapshot.published() if period and period >= self._earliest)
        return sum(read(period).has_vanished for period in recent) > 1

    def _before(self, period: Period) -> Period:
        return period.shift(-1, self._calendar.zone)

    def _has_rows(self, period: Period) -> bool:
        published = self._snapshot.head(period).latest
        return bool(published and published.file.rows)

    def _is_silent(self, period: Period) -> bool:
        kept, published = self._snapshot.deliveries.newest.get(period), self._snapshot.head(period).latest
        return not published.file.rows if published else kept is not None and not kept.digest
