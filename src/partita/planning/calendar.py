"""The periods that each table has at one moment."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

from partita.core.clock import day_at, start_of
from partita.core.grain import Grain
from partita.core.period import Period, periods_between
from partita.pipeline.spec import PipelineSpec, Table


@dataclass(frozen=True)
class TableCalendar:
    grain: Grain
    zone: str
    start: date
    end: date | None
    moment: datetime
    delay: timedelta = timedelta()
    named: frozenset[Period] = frozenset()
    """The periods that `run --date` or `backfill` names, which need not be over."""
    has_open_period: bool = False
    """Whether it has the current period too: it is a `partial` model, or a source whose readers need that."""
    is_open_period_due: bool = False
    """A finer reader cannot go on without it."""

    @cached_property
    def current(self) -> Period:
        return Period.at(self.moment, self.grain, self.zone)

    @cached_property
    def last(self) -> Period:
        """The last period that is over. One that `end` cuts is over with that day."""
        return self._last_at(self.moment)

    @cached_property
    def last_due(self) -> Period:
        """The last period whose delivery is late by now, if it is absent."""
        if self.is_open_period_due and not self.delay:
            return max(self.last, self._newest)
        return self._last_at(self.moment.astimezone(UTC) - self.delay)

    @cached_property
    def periods(self) -> frozenset[Period]:
        newest, last_day = self._newest, min(self._newest.last_day, self.end or date.max)
        found = periods_between(self.start, last_day, self.grain, self.zone)
        return frozenset([*(each for each in found if each <= newest), *filter(self.spans, self.named)])

    @cached_property
    def in_order(self) -> tuple[Period, ...]:
        return tuple(sorted(self.periods))

    @property
    def capture_period(self) -> Period | None:
        """The period that a capture made now is filed under. None once `end` has passed."""
        return self.last if self.last >= self._before(self.moment) else None

    def is_over(self, period: Period) -> bool:
        return period < self.current or period == self.last

    def is_to_come(self, period: Period) -> bool:
        return self.spans(period) and not self.is_over(period)

    def is_due(self, period: Period) -> bool:
        if self.delay:
            return period <= self.last_due or not self.spans(period)
        return period != self.current or period <= self.last_due or not self.has_open_period or period in self.named

    def spans(self, period: Period) -> bool:
        """Whether any of its days lies between `start` and `end`."""
        return period.has_day_between(self.start, self.end)

    @cached_property
    def _newest(self) -> Period:
        return self.current if self.has_open_period and self.spans(self.current) else self.last

    def _last_at(self, moment: datetime) -> Period:
        if self.end and self.end < day_at(moment, self.zone):
            after_end = start_of(self.end + timedelta(1), self.zone).astimezone(UTC)
            return Period.at(after_end - timedelta(seconds=1), self.grain, self.zone)
        return self._before(moment)

    def _before(self, moment: datetime) -> Period:
        start = Period.at(moment, self.grain, self.zone).bounds(self.zone)[0].astimezone(UTC)
        return Period.at(start - timedelta(seconds=1), self.grain, self.zone)


@dataclass(frozen=True)
class Calendar:
    """`calendar[name]` is a table's. An unpartitioned table has one of days."""

    pipeline: PipelineSpec = field(repr=False)
    moment: datetime
    named: frozenset[Period] = frozenset()

    def __getitem__(self, name: str) -> TableCalendar:
        return self._tables[name]

    @cached_property
    def days(self) -> TableCalendar:
        """The pipeline's own."""
        pipeline = self.pipeline
        return TableCalendar(Grain.DAY, pipeline.timezone, pipeline.start, pipeline.end, self.moment)

    @property
    def last_complete_day(self) -> date:
        return self.days.current.first_day - timedelta(1)

    @cached_property
    def _tables(self) -> dict[str, TableCalendar]:
        calendars = {name: self._without_open_period(table) for name, table in self.pipeline.tables.items()}
        for name, table in self.pipeline.tables.items():
            if table.model.partial:
                calendars[name] = replace(calendars[name], has_open_period=self._has_begun(table, calendars))
        for name, table in self.pipeline.tables.items():
            for source in self._sources_read_by(table):
                calendars[source] = _opened_for(calendars[name], calendars[source])
        # Equal calendars share the work of listing their periods.
        shared: dict[TableCalendar, TableCalendar] = {}
        return {name: shared.setdefault(each, each) for name, each in calendars.items()}

    def _without_open_period(self, table: Table) -> TableCalendar:
        grain, days = table.grain or Grain.DAY, self.days
        calendar = replace(days, grain=grain, named=frozenset(each for each in self.named if each.grain is grain))
        if source := table.source:
            start, end = (
                max(days.start, source.start or date.min),
                min(filter(None, (days.end, source.end)), default=None),
            )
            return replace(calendar, start=start, end=end, delay=source.time_to_deliver)
        return calendar

    def _has_begun(self, table: Table, calendars: dict[str, TableCalendar]) -> bool:
        """Whether anything can have come for a model's open period."""
        own, inputs = calendars[table.name], [calendars[name] for name in self.pipeline.partitioned_inputs(table)]
        finer = [each for each in inputs if each.grain.is_finer_than(own.grain)]
        return not finer or any(
            each.has_open_period or (each.last.overlaps(own.current) and each.spans(each.last)) for each in finer
        )

    def _sources_read_by(self, reader: Table) -> Iterator[str]:
        """Period by period: directly, in a check, or as the feed of a keyed table."""
        for table in (self.pipeline.tables[name] for name in reader.parents if reader.is_partitioned):
            table = self.pipeline.tables[table.inputs[0]] if table.is_keyed else table
            if table.source and table.is_partitioned and not table.source.capture:
                yield table.name


def _opened_for(reader: TableCalendar, source: TableCalendar) -> TableCalendar:
    if source.grain.is_finer_than(reader.grain):
        return source
    if reader.grain is not source.grain:
        newest = max([reader.last, *reader.named])
        if newest.last_mark >= source.current.first_mark and reader.spans(newest):
            return replace(source, has_open_period=True, is_open_period_due=True)
    return replace(source, has_open_period=True) if reader.has_open_period else source
