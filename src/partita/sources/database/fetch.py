"""Keep what a database answers as raw."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import sqlalchemy as sa

from partita.core.build import Failed
from partita.core.clock import day_at
from partita.core.delivery import Delivery, Part
from partita.core.errors import PartitaError, UsageError, is_transient
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period, periods_between
from partita.core.sql import identifier
from partita.jobs import FetchJob
from partita.pipeline.settings import SourceSettings
from partita.sources.database import connections, date_keys, mysql
from partita.sources.database.bounds import (
    check_bounds,
    has_only_an_end,
    respelled,
    starts_a_range,
    widened,
    with_exact_end,
    with_own_start,
)
from partita.sources.database.checksums import checksums, dates_and_cursors
from partita.sources.database.queries import OFFSET_MARGIN_DAYS, Query, Statement, spans_of
from partita.sources.database.ranges import asks_for_period, only_filters, shares_out_rows
from partita.sources.database.splitting import keep_by_period, other_periods
from partita.sources.database.unbounded_rows import check_rows_are_bounded
from partita.sources.database.values import as_declared
from partita.sources.formats.headers import spellings
from partita.sources.remote.answers import Rows, declared_types, delivered_name, failure, with_comma, without_rows
from partita.sources.remote.captures import Changes
from partita.sources.remote.staging import stage_rows
from partita.sources.remote.stray_rows import Strays
from partita.storage.session import DuckDBSession, open_session

_INSTANT = "TIMESTAMP WITH TIME ZONE"
_PLAIN_RANGE = (
    "Name a `date_column`, end the query in `where COLUMN >= :start and COLUMN < :end`, "
    "and group or limit the rows in a model."
)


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
        return _fail(job.periods, error, source)


def _location(source: SourceSettings) -> str:
    return f"table {source.table}" if source.table else "query"


def _fail(
    periods: Sequence[PartitionKey], error: PartitaError | sa.exc.StatementError, source: SourceSettings
) -> list[Delivery | Failed]:
    known = error if isinstance(error, PartitaError) else connections.explain(error)
    return [failure(period, known, _location(source)) for period in periods]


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
        self._strays: dict[Period, set[Period]] = {}
        self._blanked: list[str] = []
        """Columns that are read as NULL, in answers that are only compared."""
        has_clock = self._query.is_mysql and self._computes()
        self._clock = mysql.Clock(connection, job.context.timezone) if has_clock else None

    def results(self) -> list[Delivery | Failed]:
        periods = [period for period in self._job.periods if period]
        is_hourly = self._source.every is Grain.HOUR
        if is_hourly and self._query.is_sqlite and self._query.is_bounded and not self._only_filters():
            raise UsageError(
                f"sources.{self._job.table.name}: SQLite compares :start and :end with times as written, "
                "so they cannot bound an hour",
                _PLAIN_RANGE,
                "pipeline.yaml",
            )
        if self._query.is_bounded and self._source.capture != "snapshot":
            source = self._source
            sorts_rows = bool(source.date_column or source.capture or source.allow_duplicates)
            check_bounds(source.query or "", self._dialect, sorts_rows, source.every)
            if not sorts_rows:
                check_rows_are_bounded(source.query or "", self._dialect, source.every, self._is_valid)
        if self._query.is_bounded and periods:
            self._check_forms(periods[0])
        if self._job.only_checksums:
            return self._in_zone(self._checksums, periods, is_kept=False)
        results = self._in_zone(self._answers, periods, is_kept=True)
        if not self._job.scanned:
            return results
        # A period that changed while it was read gets no checksum, so the next run reads it again.
        afterwards = self._in_zone(self._checksums, periods, is_kept=False)
        return [
            replace(result, cursor=before.cursor) if isinstance(result, Delivery) and before == after else result
            for result, before, after in zip(results, self._job.scanned, afterwards, strict=True)
        ]

    def _check_forms(self, period: Period) -> None:
        for name, query in date_keys.sample_queries(self._source.query or "", self._dialect).items():
            statement = self._other(query).statement(period, period)
            try:
                with connections.run(self._connection, statement, self._job.context.timezone, self._source) as answer:
                    values = [value for (value,) in answer.fetch(date_keys.SAMPLE_ROWS)]
                date_keys.check_form(name, values, self._dialect)
            except sa.exc.StatementError as error:
                if is_transient(connections.explain(error)):
                    raise

    def _checksums(self, periods: Sequence[Period]) -> list[Delivery]:
        source = self._source
        assert source.date_column and source.cursor
        if self._query.is_bounded and not self._only_filters():
            cause = f"sources.{self._job.table.name}: the cursor cannot be compared in one scan of this query"
            raise UsageError(cause, f"{_PLAIN_RANGE} Or remove `cursor`.", "pipeline.yaml")
        date, cursor = self._find(source.date_column), self._find(source.cursor)
        rows = self._read(dates_and_cursors(self._query, self._covering(periods), *date, cursor.name))
        return [
            Delivery(period, "", cursor=each) for period, each in zip(periods, checksums(rows, periods), strict=True)
        ]

    def _in_zone(
        self, read: Callable[[Sequence[Period]], Sequence[Delivery | Failed]], periods: Sequence[Period], is_kept: bool
    ) -> list[Delivery | Failed]:
        """Only MySQL needs help with this. Checksums, which are not kept, need only be taken alike each time."""
        if self._clock is None:
            return [*read(periods)]
        groups: dict[tuple[str, ...], list[Period]] = defaultdict(list)
        if self._query.is_bounded or (self._source.date_column and periods and not self._source.capture):
            for period in periods:
                groups[self._clock.zones_for(*period.bounds(self._job.context.timezone))].append(period)
        else:
            groups[self._clock.zones_for_any_time()] += periods
        results: list[Delivery | Failed] = []
        for zones, some in groups.items():
            self._clock.set(zones[0])
            results += self._under_both(self._clock, zones, some) if len(zones) > 1 and is_kept else read(some)
        by_period = {result.period: result for result in results}
        return [by_period[period] for period in self._job.periods]

    def _under_both(
        self, clock: mysql.Clock, zones: Sequence[str], periods: Sequence[Period]
    ) -> list[Delivery | Failed]:
        """Where the server lacks the zone and the clocks change, an answer stands if both offsets give it."""
        with connections.one_snapshot(self._connection):
            first, doubted = self._try_offsets(clock, zones, periods)
            if doubted and (unsteady := self._unsteady_columns(clock, zones, periods)):
                self._blanked = unsteady
                try:
                    again, still = self._try_offsets(clock, zones, periods)
                finally:
                    self._blanked = []
                doubted &= still | {each.period for each in again if isinstance(each, Failed)}
        error = PartitaError(
            f"the rows depend on the time zone, whose clocks change, "
            f"and the server does not know {self._job.context.timezone}",
            "Load the server's time zone tables. Or select the plain TIMESTAMP as a `timestamptz` and `date_column`, "
            "and take its day in a model.",
        )
        return [
            failure(each.period, error, _location(self._source)) if each.period in doubted else each for each in first
        ]

    def _try_offsets(
        self, clock: mysql.Clock, zones: Sequence[str], periods: Sequence[Period]
    ) -> tuple[list[Delivery | Failed], set[PartitionKey]]:
        """The answers at the first offset, and the periods whose rows the second does not give."""
        with closing(clock.trials(zones)) as trials:
            answers = (self._answers(periods) for _ in trials)
            first = next(answers)
            doubted = {each.period: each.digest for each in first if isinstance(each, Delivery)}
            while doubted and (others := next(answers, None)):
                for other in others:
                    if isinstance(other, Failed) and other.transient:
                        return [replace(other, period=each.period) for each in first], set()
                    if isinstance(other, Delivery) and doubted.get(other.period) == other.digest:
                        del doubted[other.period]
        return first, set(doubted)

    def _unsteady_columns(self, clock: mysql.Clock, zones: Sequence[str], periods: Sequence[Period]) -> list[str]:
        """Those that differ between two answers at one offset, as `uuid()` does. They say nothing of the zone."""
        statement = self._query.statement(*periods[:1], *periods[-1:])

        def sums() -> dict[str, list[int | None]]:
            rows = self._read(statement)
            return {name: replace(rows, names=[name]).sums() for name in rows.names}

        with closing(clock.trials(zones)) as trials:
            next(trials)
            one, other = sums(), sums()
        unsteady = [name for name in one if one[name] != other[name]]
        return unsteady if len(unsteady) < len(one) else []

    def _computes(self) -> bool:
        """A stored table has the same values in any zone. A query or a view may take the day of a TIMESTAMP."""
        schema, _, name = (self._source.table or "").replace('"', "").rpartition(".")
        return not name or name in sa.inspect(self._connection).get_view_names(schema or None)

    def _answers(self, periods: Sequence[Period]) -> list[Delivery | Failed]:
        if changes := Changes.of(self._job):
            return [self._capture(changes)]
        if self._source.capture or not periods:
            return [
                self._read(self._query.statement(period, period)).keep(period)
                for period in periods or self._job.periods
            ]
        if self._query.is_bounded and not self._only_filters():
            return self._each_period(periods)
        return [*keep_by_period(self._read(self._covering(periods)), self._source, periods)]

    def _only_filters(self) -> bool:
        if not (name := self._source.date_column):
            return False
        return only_filters(self._source.query or "", self._dialect, spellings(name, self._source.columns[name]))

    def _covering(self, periods: Sequence[Period]) -> Statement:
        """One scan that gives at least the rows of these periods."""
        assert self._source.date_column is not None
        if self._query.is_bounded:
            # SQLite compares dates as they are written, whatever their offsets, and MySQL may have one offset for all.
            margin = timedelta(OFFSET_MARGIN_DAYS if self._query.is_sqlite or self._query.is_mysql else 0)
            # Whole days, even for hours: every database agrees on what lies between two midnights.
            return self._query.statement(Period(periods[0].first_day - margin), Period(periods[-1].last_day + margin))
        statement = self._query.statement()
        # Under a `date_format`, what looks like year, month and day may not be.
        if self._query.can_narrow and not (self._query.is_sqlite and self._source.date_format):
            return statement.where(self._query.within(*self._find(self._source.date_column), spans_of(periods)))
        return statement

    def _each_period(self, periods: Sequence[Period]) -> list[Delivery | Failed]:
        results: list[Delivery | Failed] = []
        strays = Strays(self._source, self._session, self._parts_for, may_restate=not self._query.is_grouped)
        for position, period in enumerate(periods):
            try:
                results.append(self._one_period(period, strays))
            except (PartitaError, sa.exc.StatementError) as error:
                [result] = _fail([period], error, self._source)
                if isinstance(result, Failed) and result.transient:
                    return results + _fail(periods[position:], error, self._source)
                results.append(result)
        # SQLite's neighbours have been read already.
        if self._query.is_sqlite or not self._can_check_strays():
            return results
        return strays.without_short(results, lambda period: period, lambda _: _location(self._source), self._sought)

    def _sought(self, period: Period) -> Sequence[Part]:
        try:
            return self._parts_for(period)
        except sa.exc.StatementError:
            return ()

    def _one_period(self, period: Period, strays: Strays) -> Delivery:
        if self._query.is_mysql and mysql.is_repeated(period, self._job.context.timezone):
            raise PartitaError("the clocks repeat this hour, and the server takes bounds with no offset", _PLAIN_RANGE)
        rows = self._read_whole(period)
        if self._source.date_column:
            [delivery] = keep_by_period(rows, self._source, [period])
            has_offsets = self._source.columns[self._source.date_column].type == _INSTANT
            if self._query.is_sqlite and has_offsets:
                self._refuse_strays(period, self._source)
            elif other_periods(rows, self._source, period) and self._can_check_strays():
                strays.check(period, rows.keep(period).parts, period.__eq__)
            return delivery
        if (dated := self._implicitly_dated) and self._compares_text(rows, dated):
            self._refuse_strays(period, dated)
        return without_rows(self._source, period) if rows.is_empty() else rows.keep(period)

    @cached_property
    def _implicitly_dated(self) -> SourceSettings | None:
        """The source with the column that its query bounds as its `date_column`, where text may compare wrongly:
        a time with an offset, or a bare date, which sorts before its midnight."""
        source, query = self._source, self._source.query or ""
        has_midnights = not self._query.is_sqlite or "datetime" in query.lower()
        doubtful = (_INSTANT, "DATE") if has_midnights and source.every is not Grain.HOUR else (_INSTANT,)
        for name, column in source.columns.items():
            if column.type in doubtful and asks_for_period(query, self._dialect, spellings(name, column)):
                return source.model_copy(update={"date_column": name})
        return None

    def _compares_text(self, rows: Rows, dated: SourceSettings) -> bool:
        assert dated.date_column
        name = delivered_name(dated, dated.date_column, rows.names, rows.location)
        # SQLite takes its bounds for UTC when it turns them into a number.
        return self._query.is_sqlite or rows.types()[name] == "VARCHAR"

    def _read_whole(self, period: Period) -> Rows:
        """`month = :start` gives a whole month, and `day = :start` only its first day. The rows tell them apart."""
        rows, query = self._read(self._query.statement(period, period)), self._source.query or ""
        dates = [name for name, type_ in rows.types().items() if type_ == "DATE"]
        found = widened(query, self._dialect, period.grain, dates)
        if found and self._differs(rows, found[1], period):
            value, unit = found[0], "instant" if period.first_day == period.last_day else "day"
            raise PartitaError(
                f"`{value} = :start` gives only the first {unit} of the {period.grain}, and there are later rows",
                f"Write `{value} >= :start and {value} < :end`. "
                f"If only the first {unit} is meant, write `{value} between :start and :start`.",
            )
        found = with_exact_end(query, self._dialect, period.grain)
        if found and self._differs(rows, found[1], period):
            cause = f"the query's end for {found[0]} is not quite that of the {period.grain}, and rows lie in between"
            raise PartitaError(cause, f"Write `{found[0]} >= :start and {found[0]} < :end`.")
        found = with_own_start(query, self._dialect, period.grain)
        if found and self._differs(rows, found[1], period):
            value, grain = found[0], period.grain
            raise PartitaError(
                f"a row whose {value} is the start of its {grain} would be filed under the {grain} before",
                f"Write `{value} >= :start and {value} < :end`. "
                f"If {value} marks the end of what a row measures, write `not {value} <= :start and {value} <= :end`.",
            )
        return rows

    def _differs(self, rows: Rows, rewritten: str, period: Period) -> bool:
        def sums(query: str) -> list[int | None]:
            return self._read(self._other(query).statement(period, period)).sums()

        try:
            if (other := sums(rewritten)) == rows.sums():
                return False
            own = sums(unchanged := respelled(self._source.query or "", self._dialect))
            # A column such as `now()` differs in any two answers.
            return other[0] != own[0] or (other != own and sums(unchanged) == own)
        except sa.exc.StatementError as error:
            if is_transient(connections.explain(error)):
                raise
            return False  # The rewritten query is not the user's fault.

    def _other(self, query: str) -> Query:
        source = self._source.model_copy(update={"query": query})
        return Query(source, self._connection.dialect, self._job.context.timezone)

    def _is_valid(self, query: str) -> bool:
        statement = self._other(query).statement()
        try:
            with connections.run(self._connection, statement, self._job.context.timezone, self._source):
                return True
        except sa.exc.StatementError as error:
            if is_transient(connections.explain(error)):
                raise
            return False

    def _can_check_strays(self) -> bool:
        return not self._query.is_grouped or shares_out_rows(self._source.query or "", self._dialect)

    def _parts_for(self, period: Period) -> Sequence[Part]:
        rows = self._read(self._query.statement(period, period))
        return () if rows.is_empty() else rows.keep(period).parts

    def _refuse_strays(self, period: Period, source: SourceSettings) -> None:
        """A row that its offset puts in another period is in the wrong answer, and missing from the right one."""
        margin, zone = timedelta(OFFSET_MARGIN_DAYS), self._job.context.timezone
        for asked in periods_between(period.first_day - margin, period.last_day + margin, period.grain, zone):
            if asked not in self._strays:
                self._strays[asked] = other_periods(self._read(self._query.statement(asked, asked)), source, asked)
            if strays := {lies_on for lies_on in self._strays[asked] if period in (asked, lies_on)}:
                raise PartitaError(
                    f"asked for {asked}, the query returned a row of {min(strays)}: "
                    "the database compares :start and :end with times as written",
                    f"Set `date_column: {source.date_column}`, take :start and :end out of the query, "
                    "and group or limit the rows in a model.",
                )

    def _capture(self, changes: Changes) -> Delivery:
        text = self._source.query or ""
        if self._query.is_bounded and not (starts_a_range(text, self._dialect) or has_only_an_end(text, self._dialect)):
            return changes.capture([self._read_whole(period) for period in changes.uncovered])
        is_range = self._query.is_bounded and starts_a_range(text, self._dialect)
        statement = self._query.statement(changes.since if is_range else changes.period, changes.period)
        floor = changes.floor
        if self._query.can_narrow and isinstance(floor, Decimal):
            statement = statement.where(self._query.at_least(*self._find(changes.column), int(floor)))
        elif self._query.can_narrow and isinstance(floor, datetime):
            since = day_at(floor, self._job.context.timezone)
            statement = statement.where(self._query.within(*self._find(changes.column), [(since, None)]))
        return changes.capture([self._read(statement)])

    def _find(self, declared: str) -> _Found:
        """A column's name and type in the database, at the cost of no scan."""
        probe = self._query.statement(self._job.periods[0], self._job.periods[0]).where(Statement("1 = 0"))
        with connections.run(self._connection, probe, self._job.context.timezone, self._source) as answer:
            name = delivered_name(self._source, declared, answer.names, _location(self._source))
            return _Found(name, answer.types.get(name))

    def _read(self, statement: Statement) -> Rows:
        source, exact = self._source, mysql.Exact(statement, {})
        if self._query.is_mysql and self._query.is_select:
            shown_in = self._clock.default if self._clock and not self._query.is_bounded else None
            exact = mysql.exact(self._connection, self._query, statement, self._wants_instant, shown_in)
        with connections.run(self._connection, exact.statement, self._job.context.timezone, source) as answer:
            if self._query.is_mysql and not self._query.is_select:
                self._refuse_inexact(answer)
            names = answer.names
            fetch = as_declared(answer, self._connection, source, exact.singles)
            staged = stage_rows(self._session, names, fetch, answer.types | exact.types, with_comma(source, names))
        blanks = ", ".join(f"CASE WHEN false THEN {name} END AS {name}" for name in map(identifier, self._blanked))
        select = f"SELECT * REPLACE ({blanks}) FROM ({staged.select})" if blanks else staged.select
        return Rows(self._session, select, names, _location(source), source, staged.printed)

    def _wants_instant(self, name: str) -> bool:
        """A MySQL TIMESTAMP that is declared with no zone is read as the server shows it."""
        return declared_types(self._source, [name]).get(name, _INSTANT) == _INSTANT

    def _refuse_inexact(self, answer: connections.Answer) -> None:
        for name, type_ in declared_types(self._source, answer.names).items():
            if type_ == _INSTANT and answer.codes[name] == mysql.TIMESTAMP:
                remedy = "Read it with a SELECT, or have it returned as text with its offset."
                raise PartitaError(f"{name} is a TIMESTAMP, which this statement gives without its zone", remedy)
            if name in mysql.rounded_floats(answer.description):
                remedy = "Read it with a SELECT, or have it returned as a DOUBLE or DECIMAL."
                raise PartitaError(f"{name} is a FLOAT, which this statement rounds to six digits", remedy)
