"""Keep what a database answers as raw."""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

import sqlalchemy as sa

from partita.core.errors import PartitaError, UsageError
from partita.core.partition import Day, Partition
from partita.core.records import Delivery, Failed, Part
from partita.jobs import FetchJob
from partita.pipeline.settings import SourceSettings
from partita.sources.database import connections, mysql
from partita.sources.database.queries import OFFSET_MARGIN_DAYS, Query, Statement, spans_of
from partita.sources.database.ranges import only_filters, shares_out_rows
from partita.sources.database.splitting import keep_by_day, other_days
from partita.sources.formats.headers import spellings
from partita.sources.remote.answers import Rows, day_without_rows, declared_types, delivered_name, failure, with_comma
from partita.sources.remote.captures import Changes
from partita.sources.remote.staging import stage_rows
from partita.sources.remote.stray_rows import Strays
from partita.storage.session import DuckDBSession, open_session

_INSTANT = "TIMESTAMP WITH TIME ZONE"


def fetch_database(job: FetchJob) -> list[Delivery | Failed]:
    source = job.table.source
    assert source is not None and source.database is not None
    try:
        with (
            connections.connect(source.database, job.folder, source.timeout_seconds) as connection,
            open_session(job.context) as session,
        ):
            return _Fetch(job, source, connection, session).results()
    except UsageError:
        raise
    except (PartitaError, sa.exc.StatementError) as error:
        return _fail(job.days, error, source)


def _location(source: SourceSettings) -> str:
    return f"table {source.table}" if source.table else "query"


def _fail(
    days: Sequence[Day], error: PartitaError | sa.exc.StatementError, source: SourceSettings
) -> list[Delivery | Failed]:
    known = error if isinstance(error, PartitaError) else connections.explain(error)
    return [failure(day, known, _location(source)) for day in days]


class _Found(NamedTuple):
    name: str
    type: str | None


class _Fetch:
    def __init__(
        self, job: FetchJob, source: SourceSettings, connection: sa.Connection, session: DuckDBSession
    ) -> None:
        self._job, self._source, self._connection, self._session = job, source, connection, session
        self._query = Query(source, connection.dialect, job.context.timezone)
        self._dialect = "sqlite" if self._query.is_sqlite else "mysql" if self._query.is_mysql else "postgres"
        self._strays: dict[date, set[date]] = {}

    def results(self) -> list[Delivery | Failed]:
        days = [day for day in self._job.days if day]
        return self._on_mysql_clock(days) if self._query.is_mysql and self._query.is_bounded else self._answers(days)

    def _on_mysql_clock(self, days: Sequence[date]) -> list[Delivery | Failed]:
        timezone, results = self._job.context.timezone, list[Delivery | Failed]()
        clock = mysql.Clock(self._connection, timezone)
        zones_of = {day: clock.zones_for(*Partition.bounds(day, timezone)) for day in days}
        for zones, group in groupby(days, zones_of.__getitem__):
            some, answers = list(group), []
            for zone in zones:
                clock.set(zone)
                answers.append(self._answers(some))
            results += map(self._agreed, answers[0], answers[-1])
        return results

    def _agreed(self, one: Delivery | Failed, other: Delivery | Failed) -> Delivery | Failed:
        """A day's answers under the offsets before and after its clocks change."""
        if isinstance(one, Failed) or isinstance(other, Failed):
            return one if isinstance(one, Failed) else other
        if one.digest == other.digest:
            return one
        error = PartitaError(
            f"the clocks change on this day, and the server does not know {self._job.context.timezone}",
            "Load the server's time zone tables, or select the column that :start and :end bound as `date_column`.",
        )
        return failure(one.day, error, _location(self._source))

    def _answers(self, days: Sequence[date]) -> list[Delivery | Failed]:
        if changes := Changes.of(self._job):
            return [self._capture(changes)]
        if self._source.capture or not days:
            return [self._read(self._query.statement(day, day)).keep(day) for day in days or self._job.days]
        if not self._query.is_bounded:
            return [*self._scan_all(days)]
        return [*self._scan_between(days)] if self._only_filters() else self._each_day(days)

    def _only_filters(self) -> bool:
        if not (name := self._source.date_column):
            return False
        return only_filters(self._source.query or "", self._dialect, spellings(name, self._source.columns[name]))

    def _scan_all(self, days: Sequence[date]) -> list[Delivery]:
        assert self._source.date_column is not None
        statement = self._query.statement()
        # Under a `date_format`, what looks like year, month and day may not be.
        if self._query.can_narrow and not (self._query.is_sqlite and self._source.date_format):
            statement = statement.where(self._query.within(*self._find(self._source.date_column), spans_of(days)))
        return keep_by_day(self._read(statement), self._source, days)

    def _scan_between(self, days: Sequence[date]) -> list[Delivery]:
        # SQLite compares dates as they are written, whatever their offsets, and MySQL may have one offset for all.
        margin = OFFSET_MARGIN_DAYS if self._query.is_sqlite or self._query.is_mysql else 0
        statement = self._query.statement(Partition.shift(days[0], -margin), Partition.shift(days[-1], margin))
        return keep_by_day(self._read(statement), self._source, days)

    def _each_day(self, days: Sequence[date]) -> list[Delivery | Failed]:
        results: list[Delivery | Failed] = []
        for position, day in enumerate(days):
            try:
                results.append(self._one_day(day))
            except (PartitaError, sa.exc.StatementError) as error:
                [result] = _fail([day], error, self._source)
                if isinstance(result, Failed) and result.transient:
                    return results + _fail(days[position:], error, self._source)
                results.append(result)
        return results

    def _one_day(self, day: date) -> Delivery:
        rows = self._read(self._query.statement(day, day))
        if self._source.date_column:
            [delivery] = keep_by_day(rows, self._source, [day])
            has_offsets = self._source.columns[self._source.date_column].type == _INSTANT
            if self._query.is_sqlite and has_offsets:
                self._refuse_strays(day)
            elif other_days(rows, self._source, day) and self._can_check_strays():
                strays = Strays(self._source, self._session, self._parts_for)
                strays.check(day, rows.keep(day).parts, day.__eq__, may_restate=not self._query.is_grouped)
            return delivery
        return day_without_rows(self._source, day) if rows.is_empty() else rows.keep(day)

    def _can_check_strays(self) -> bool:
        return not self._query.is_grouped or shares_out_rows(self._source.query or "", self._dialect)

    def _parts_for(self, day: date) -> Sequence[Part]:
        rows = self._read(self._query.statement(day, day))
        return () if rows.is_empty() else rows.keep(day).parts

    def _refuse_strays(self, day: date) -> None:
        """A row that its offset puts on another day is in the wrong answer, and missing from the right one."""
        for asked in (Partition.shift(day, step) for step in range(-OFFSET_MARGIN_DAYS, OFFSET_MARGIN_DAYS + 1)):
            if asked not in self._strays:
                self._strays[asked] = other_days(self._read(self._query.statement(asked, asked)), self._source, asked)
            if strays := {lies_on for lies_on in self._strays[asked] if day in (asked, lies_on)}:
                raise PartitaError(
                    f"asked for {asked}, the query returned a row of {min(strays)}: "
                    "SQLite compares :start and :end with times as written",
                    f"End the query in `where {self._source.date_column} >= :start and {self._source.date_column} "
                    "< :end`, and group or limit the rows in a model.",
                )

    def _capture(self, changes: Changes) -> Delivery:
        statement, floor = self._query.statement(changes.day, changes.day), changes.floor
        if self._query.can_narrow and isinstance(floor, Decimal):
            statement = statement.where(self._query.at_least(*self._find(changes.column), int(floor)))
        elif self._query.can_narrow and isinstance(floor, datetime):
            since = Partition.shift(Partition.last_complete_day(floor, self._job.context.timezone), 1)
            statement = statement.where(self._query.within(*self._find(changes.column), [(since, None)]))
        return changes.capture(self._read(statement))

    def _find(self, declared: str) -> _Found:
        """A column's name and type in the database, at the cost of no scan."""
        probe = self._query.statement(self._job.days[0], self._job.days[0]).where(Statement("1 = 0"))
        with connections.run(self._connection, probe, self._job.context.timezone, self._source) as answer:
            name = delivered_name(self._source, declared, answer.names, _location(self._source))
            return _Found(name, answer.types.get(name))

    def _read(self, statement: Statement) -> Rows:
        source, stated = self._source, dict[str, str]()
        if self._query.is_mysql and self._query.is_select:
            statement, stated = mysql.exact(self._connection, self._query, statement, self._wants_instant)
        with connections.run(self._connection, statement, self._job.context.timezone, source) as answer:
            if self._query.is_mysql and not self._query.is_select:
                self._refuse_timestamps(answer)
            names = answer.names
            staged = stage_rows(self._session, names, answer.fetch, answer.types | stated, with_comma(source, names))
        return Rows(self._session, staged.select, names, _location(source), source, staged.printed)

    def _wants_instant(self, name: str) -> bool:
        """A MySQL TIMESTAMP that is declared with no zone is read as the server shows it."""
        return declared_types(self._source, [name]).get(name, _INSTANT) == _INSTANT

    def _refuse_timestamps(self, answer: connections.Answer) -> None:
        for name, type_ in declared_types(self._source, answer.names).items():
            if type_ == _INSTANT and answer.codes[name] == mysql.TIMESTAMP:
                remedy = "Read it with a SELECT, or have it returned as text with its offset."
                raise PartitaError(f"{name} is a TIMESTAMP, which this statement gives without its zone", remedy)
