"""Keep what a database answers as raw."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property

import sqlalchemy as sa

from partita.core.build import Failed
from partita.core.delivery import Delivery, Part
from partita.core.errors import PartitaError, UsageError
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period, periods_between
from partita.jobs import FetchJob
from partita.pipeline.settings import SourceSettings
from partita.sources.database import connections, mysql
from partita.sources.database.all_periods import over_all_periods
from partita.sources.database.bounds import (
    check_bounds,
    has_no_end,
    has_only_an_end,
    starts_a_range,
)
from partita.sources.database.checksums import checksums, dates_and_counts, dates_and_cursors, row_counts
from partita.sources.database.offset_trials import Read, under_both
from partita.sources.database.period_edges import check_forms, read_whole
from partita.sources.database.queries import OFFSET_MARGIN_DAYS, Statement, spans_of
from partita.sources.database.ranges import asks_for_period, only_filters, shares_out_rows
from partita.sources.database.reader import INSTANT, Reader, location_of
from partita.sources.database.row_hashes import capture_by_hashes
from partita.sources.database.splitting import keep_by_period, other_periods
from partita.sources.database.unbounded_rows import check_rows_are_bounded
from partita.sources.formats.headers import spellings
from partita.sources.remote.answers import Rows, delivered_name, failure, without_rows
from partita.sources.remote.captures import Changes
from partita.sources.remote.stray_rows import Strays
from partita.storage.session import DuckDBSession, open_session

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


def _fail(
    periods: Sequence[PartitionKey], error: PartitaError | sa.exc.StatementError, source: SourceSettings
) -> list[Delivery | Failed]:
    known = error if isinstance(error, PartitaError) else connections.explain(error)
    return [failure(period, known, location_of(source)) for period in periods]


class _Fetch:
    def __init__(
        self, job: FetchJob, source: SourceSettings, connection: sa.Connection, session: DuckDBSession
    ) -> None:
        self._job, self._source, self._session = job, source, session
        self._reader = Reader(job, source, connection, session)
        self._query, self._dialect = self._reader.query, self._reader.dialect
        self._strays: dict[Period, set[Period]] = {}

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
            check_bounds(self._query.text, self._dialect, sorts_rows, source.every)
            if not sorts_rows:
                check_rows_are_bounded(self._query.text, self._dialect, source.every, self._reader.is_valid)
        if self._query.is_bounded and periods:
            check_forms(self._reader, periods[0])
        if self._job.only_checksums:
            return self._in_zone(self._checksums if self._source.cursor else self._counts, periods, is_kept=False)
        results = self._in_zone(self._answers, periods, is_kept=True)
        if not self._job.scanned:
            return results
        # A period that changed while it was read gets no checksum, so the next run reads it again.
        afterwards = self._in_zone(self._checksums, periods, is_kept=False)
        return [
            replace(result, cursor=before.cursor) if isinstance(result, Delivery) and before == after else result
            for result, before, after in zip(results, self._job.scanned, afterwards, strict=True)
        ]

    def _checksums(self, periods: Sequence[Period]) -> list[Delivery]:
        source = self._source
        assert source.date_column and source.cursor
        if self._query.is_bounded and not self._only_filters():
            cause = f"sources.{self._job.table.name}: the cursor cannot be compared in one scan of this query"
            raise UsageError(cause, f"{_PLAIN_RANGE} Or remove `cursor`.", "pipeline.yaml")
        date, cursor = self._reader.find(source.date_column), self._reader.find(source.cursor)
        rows = self._reader.read(dates_and_cursors(self._query, self._covering(periods), *date, cursor.name))
        return [
            Delivery(period, "", cursor=each) for period, each in zip(periods, checksums(rows, periods), strict=True)
        ]

    def _counts(self, periods: Sequence[Period]) -> list[Delivery]:
        """No period gets one if that would take a query for each."""
        assert self._source.date_column
        if self._query.is_bounded and not self._only_filters():
            return [Delivery(period, "") for period in periods]
        date = self._reader.find(self._source.date_column)
        counts = row_counts(self._reader.read(dates_and_counts(self._query, self._covering(periods), *date)), periods)
        return [Delivery(period, "", row_count=count) for period, count in zip(periods, counts, strict=True)]

    def _in_zone(self, read: Read, periods: Sequence[Period], is_kept: bool) -> list[Delivery | Failed]:
        """Only MySQL needs help with this. Checksums, which are not kept, need only be taken alike each time."""
        if (clock := self._reader.clock) is None:
            return [*read(periods)]
        groups: dict[tuple[str, ...], list[Period]] = defaultdict(list)
        if self._query.is_bounded or (self._source.date_column and periods and not self._source.capture):
            for period in periods:
                groups[clock.zones_for(*period.bounds(self._job.context.timezone))].append(period)
        else:
            groups[clock.zones_for_any_time()] += periods
        results: list[Delivery | Failed] = []
        for zones, some in groups.items():
            clock.set(zones[0])
            results += under_both(self._reader, read, clock, zones, some) if len(zones) > 1 and is_kept else read(some)
        by_period = {result.period: result for result in results}
        return [by_period[period] for period in self._job.periods]

    def _answers(self, periods: Sequence[Period]) -> list[Delivery | Failed]:
        if changes := Changes.of(self._job):
            return [self._capture(changes)]
        if self._source.capture or not periods:
            return [
                self._reader.read(self._query.statement(period, period)).keep(period)
                for period in periods or self._job.periods
            ]
        if self._query.is_bounded and not self._only_filters():
            return self._each_period(periods)
        return [*keep_by_period(self._reader.read(self._covering(periods)), self._source, periods)]

    def _only_filters(self) -> bool:
        if not (name := self._source.date_column):
            return False
        return only_filters(self._query.text, self._dialect, spellings(name, self._source.columns[name]))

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
            return statement.where(self._query.within(*self._reader.find(self._source.date_column), spans_of(periods)))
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
        return strays.without_short(results, lambda period: period, lambda _: location_of(self._source), self._sought)

    def _sought(self, period: Period) -> Sequence[Part]:
        try:
            return self._parts_for(period)
        except sa.exc.StatementError:
            return ()

    def _one_period(self, period: Period, strays: Strays) -> Delivery:
        if self._query.is_mysql and mysql.is_repeated(period, self._job.context.timezone):
            raise PartitaError("the clocks repeat this hour, and the server takes bounds with no offset", _PLAIN_RANGE)
        rows = read_whole(self._reader, period)
        if self._source.date_column:
            [delivery] = keep_by_period(rows, self._source, [period])
            has_offsets = self._source.columns[self._source.date_column].type == INSTANT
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
        source, query = self._source, self._query.text
        has_midnights = not self._query.is_sqlite or "datetime" in query.lower()
        doubtful = (INSTANT, "DATE") if has_midnights and source.every is not Grain.HOUR else (INSTANT,)
        for name, column in source.columns.items():
            if column.type in doubtful and asks_for_period(query, self._dialect, spellings(name, column)):
                return source.model_copy(update={"date_column": name})
        return None

    def _compares_text(self, rows: Rows, dated: SourceSettings) -> bool:
        assert dated.date_column
        name = delivered_name(dated, dated.date_column, rows.names, rows.location)
        # SQLite takes its bounds for UTC when it turns them into a number.
        return self._query.is_sqlite or rows.types()[name] == "VARCHAR"

    def _can_check_strays(self) -> bool:
        return not self._query.is_grouped or shares_out_rows(self._query.text, self._dialect)

    def _parts_for(self, period: Period) -> Sequence[Part]:
        rows = self._reader.read(self._query.statement(period, period))
        return () if rows.is_empty() else rows.keep(period).parts

    def _refuse_strays(self, period: Period, source: SourceSettings) -> None:
        """A row that its offset puts in another period is in the wrong answer, and missing from the right one."""
        margin, zone = timedelta(OFFSET_MARGIN_DAYS), self._job.context.timezone
        for asked in periods_between(period.first_day - margin, period.last_day + margin, period.grain, zone):
            if asked not in self._strays:
                self._strays[asked] = other_periods(
                    self._reader.read(self._query.statement(asked, asked)), source, asked
                )
            if strays := {lies_on for lies_on in self._strays[asked] if period in (asked, lies_on)}:
                raise PartitaError(
                    f"asked for {asked}, the query returned a row of {min(strays)}: "
                    "the database compares :start and :end with times as written",
                    f"Set `date_column: {source.date_column}`, take :start and :end out of the query, "
                    "and group or limit the rows in a model.",
                )

    def _capture(self, changes: Changes) -> Delivery:
        query, dialect, period = self._query, self._dialect, changes.period
        is_range = query.is_bounded and starts_a_range(query.text, dialect)
        is_whole = not query.is_bounded or has_only_an_end(query.text, dialect)
        first = period
        if not is_whole and (text := over_all_periods(query.text, dialect, period.grain)):
            if not is_range:
                read_whole(self._reader, period)
            query, first = self._reader.other(text), changes.first
        elif not is_whole:
            return self._capture_by_period(changes, is_range)
        statement = query.statement(first, period)
        if query.is_postgres and query.is_select:
            return capture_by_hashes(changes, self._reader, statement, self._session)
        return changes.capture([self._reader.read(statement)], self._session)

    def _capture_by_period(self, changes: Changes, is_range: bool) -> Delivery:
        is_open = has_no_end(self._query.text, self._dialect)
        reaches_back = is_range and is_open

        def ask(period: Period) -> Rows:
            if reaches_back:
                first = changes.since if period == changes.period else period
                return self._reader.read(self._query.statement(first, changes.period))
            if is_range:
                return self._reader.read(self._query.statement(period, period))
            return read_whole(self._reader, period)

        periods = [changes.period] if reaches_back else changes.uncovered
        return changes.capture_by_period(ask, periods, self._session, is_open)
