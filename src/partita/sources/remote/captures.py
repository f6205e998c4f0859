"""`capture: changes`: the rows near or past the highest cursor seen, each filed once.

Every capture looks again at a stretch below the highest cursor, as a row may commit late. To file only what is new
there, it keeps the fingerprints of that stretch's rows as one more part of its delivery. When those do not
apply, as after a new column, a larger overlap or a skipped capture, it compares with the earlier captures themselves.
"""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from partita.core.delivery import CHECKSUM_MARK, Delivery, Part
from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.core.schema import is_numeric
from partita.core.sql import identifier, literal
from partita.jobs import FetchJob
from partita.sources.remote.answers import Rows, declared_types, delivered_name
from partita.storage.relations import scan
from partita.storage.store import raw_key

SEEN_FORMAT = "seen"
_OVERLAP_SECONDS = 86_400
_OVERLAP_UNITS = 10_000
# A number may be a time in any unit. This share of it is ten days of any epoch, and spans New Year in YYYYMMDDhhmmss.
_OVERLAP_SHARE = Decimal("0.0005")
_EPOCH_UNITS = (1, 10**3, 10**6, 10**9)
_EARLIEST_EPOCH = 10**9
_EARLIEST_DAY = 2000_01_01
_MOST_STRAY_EPOCHS = 100
_FINGERPRINT, _COPIES = "_partita_fingerprint", "_partita_copies"
_NUMBER = "DECIMAL(38,9)"
_MISLEADING_FORMAT = re.compile(r"%-?[dm]%|%\d*[Yy]-?%d")

Cursor = datetime | Decimal


class _MissingCaptureError(PartitaError):
    pass


@dataclass(frozen=True)
class Changes:
    job: FetchJob
    period: Period
    column: str
    overlap: float | None
    has_restarted: bool = False
    """The cursor has started again lower, so its highest value says nothing of what is new."""

    @classmethod
    def of(cls, job: FetchJob) -> "Changes | None":
        source, period = job.table.source, job.periods[-1]
        if source and source.capture == "changes" and source.cursor and period:
            return cls(job, period, source.cursor, source.overlap)
        return None

    @property
    def floor(self) -> Cursor | None:
        """The lowest cursor to read; None to read everything."""
        return None if self._compares_all else self._below(self._highest_before)

    @property
    def _compares_all(self) -> bool:
        return self.job.is_edited or self.has_restarted

    @property
    def since(self) -> Period:
        """The first period that no capture has covered, as no later run asks for one that was missed."""
        last = self.job.previous.period if self.job.previous else None
        if last is None or last.grain is not self.period.grain:
            return self.period
        lost = self.job.given_up if self._seen and self._seen.location != self._seen_location else ()
        return min(last.shift(1, self.job.context.timezone), self.period, *lost)

    @property
    def uncovered(self) -> list[Period]:
        """From `since` on, for a source that can be asked for only one period at a time."""
        periods = [self.since]
        while periods[-1] < self.period:
            periods.append(periods[-1].shift(1, self.job.context.timezone))
        return periods

    def capture(self, answers: Sequence[Rows], read_all: Callable[[], Rows] | None = None) -> Delivery:
        """They may hold more rows than those from `floor` on, and some of the same. `read_all` gives the rest too."""
        if self._has_stalled(answers):
            whole = [read_all()] if read_all else answers
            # With no raw file to compare with, nothing can be told.
            with suppress(_MissingCaptureError):
                if any(map(self._shows_restart, whole)):
                    return replace(self, has_restarted=True)._file(whole)
        return self._file(answers)

    def _has_stalled(self, answers: Sequence[Rows]) -> bool:
        """Whether a number has fallen, or has stood still. That is looked into once a day, as it takes every row."""
        before, previous = self._highest_before, self.job.previous
        if not (isinstance(before, Decimal) and self._seen and self.job.captured and previous and previous.period):
            return False
        # Within a period, the cursor orders a key's states, so the lower ones wait for the next.
        if previous.period == self.period and previous.digest:
            return False
        if (top := self._top(answers)) is None or top < before:
            return True
        if previous.period.first_day == self.period.first_day:
            return False
        # Rows from before a restart may lie above it.
        unseen = (self._top([rows.where_from(self._unseen(rows, self._cursor_in(rows)))]) for rows in answers)
        return top == before or all(each is None or each <= before for each in unseen)

    def _top(self, answers: Sequence[Rows]) -> Decimal | None:
        queries = (
            rows.session.db.execute(f"SELECT max({self._number_in(rows)}) FROM ({rows.select})") for rows in answers
        )
        return max((top for query in queries for (top,) in query.fetchall() if top is not None), default=None)

    def _shows_restart(self, rows: Rows) -> bool:
        """Unlike a deletion, or an edit that leaves an old row's cursor alone, a restart gives out low values anew."""
        every, cursor = replace(self, has_restarted=True), self._cursor_in(rows)

        def has_unseen(names: Sequence[str], test: str) -> bool:
            unseen = every._unseen(replace(rows, names=names), cursor)
            return not rows.where_from(f"FROM ({unseen}) WHERE {self._number_in(rows)} {test}").is_empty()

        if (top := self._top([rows])) is None:
            return False
        if top != self._highest_before and has_unseen(rows.names, f"= {literal(top)}"):
            return True
        return has_unseen([cursor], f"< {literal(self._below(self._highest_before))}")

    def _file(self, answers: Sequence[Rows]) -> Delivery:
        added: list[tuple[Rows, Path]] = []
        filed, before = None, None if self.has_restarted else self._highest_before
        highest = before
        for rows in answers:
            unseen = rows.where_from(self._unseen(rows, self._cursor_in(rows)))
            written = (
                rows.where_from(self._without(rows, f"FROM ({unseen.select})", filed)) if filed else unseen
            ).write()
            if not (new := rows.where_from(f"FROM {scan(written)}")).is_empty():
                added.append((new, written))
                if len(answers) > 1:
                    filed = self._tally(new, self._counted(new, new.select), filed, "sum")
            highest = self._highest(rows, *_cursor_expressions(self._cursor_in(rows)), highest)
        if not added:
            return self.nothing()
        if isinstance(highest, Decimal) and (self.has_restarted or isinstance(before, Decimal)):
            # Rows from before a restart may still be there, and do not raise it again.
            tops = (before, self._top([new for new, _ in added]))
            highest = min(highest, max((top for top in tops if isinstance(top, Decimal)), default=highest))
        memory = self._memory(answers, highest)
        # A period that was captured as a snapshot has nothing to tell new rows by, and is replaced.
        earlier = self.nothing() if self._seen else Delivery(self.period, "")
        digest, parts = earlier.digest, [part for part in earlier.parts if part.format != SEEN_FORMAT]
        for kept in (new.keep(self.period, written) for new, written in added):
            digest = digest_of([digest, kept.digest]) if digest else kept.digest
            parts += kept.parts
        return Delivery(self.period, digest, (*parts, memory), None if highest is None else str(highest))

    def _cursor_in(self, rows: Rows) -> str:
        return delivered_name(rows.source, self.column, rows.names, rows.location)

    def _number_in(self, rows: Rows) -> str:
        return _cursor_expressions(self._cursor_in(rows))[1]

    def _memory(self, answers: Sequence[Rows], highest: Cursor | None) -> Part:
        counts = None
        for rows in answers:
            near = self._counted(rows, _near(rows, self._cursor_in(rows), self._below(highest)))
            counts = self._tally(rows, near, counts, "max") if counts else near
        last = answers[-1]
        seen = last.where_from(f"{counts} UNION ALL SELECT {literal(self._scope(last))}, 0 ORDER BY ALL")
        return Part(self._seen_location, *last.session.store.keep_written(seen.write()), SEEN_FORMAT)

    def _tally(self, rows: Rows, counts: str, others: str | None, function: str) -> str:
        """Two counts of fingerprints as one. It is written out, so that the SQL does not grow with each answer."""
        both = f"{counts} UNION ALL {others}" if others else counts
        merged = f"SELECT {_FINGERPRINT}, {function}({_COPIES})::BIGINT AS {_COPIES} FROM ({both}) GROUP BY ALL"
        return f"FROM {scan(rows.where_from(merged).write())}"

    def nothing(self) -> Delivery:
        """The period's delivery if this capture adds no row."""
        previous = self.job.previous
        if previous and previous.period == self.period:
            return previous
        return Delivery(self.period, "", (self._seen,) if self._seen else (), previous.cursor if previous else None)

    @property
    def _seen_location(self) -> str:
        return f"rows near the highest {self.column}{self._left_out}"

    @property
    def _left_out(self) -> str:
        """Once another capture is given up, the highest cursor and the fingerprints stand for rows that are lost."""
        return "".join(f", without {period}" for period in self.job.given_up)

    @property
    def _seen(self) -> Part | None:
        parts = self.job.previous.parts if self.job.previous else ()
        return next((part for part in parts if part.format == SEEN_FORMAT), None)

    @property
    def _is_ordered(self) -> bool:
        """Under a `date_format` such as %d%m%Y, a later cursor may look lower, so every row is compared."""
        source = self.job.table.source
        assert source is not None
        is_time = self.column in source.columns and source.columns[self.column].type.startswith(("DATE", "TIME"))
        return not (is_time and any(map(_MISLEADING_FORMAT.match, source.date_formats)))

    @property
    def _highest_before(self) -> Cursor | None:
        text = self.job.previous.cursor if self.job.previous and self._is_ordered else None
        # One column's highest value says nothing of another's, nor of the rows that were given up below it.
        if (
            text is None
            or text.startswith(CHECKSUM_MARK)
            or (self._seen and self._seen.location != self._seen_location)
        ):
            return None
        return datetime.fromisoformat(text) if ":" in text else Decimal(text)

    def _below(self, cursor: Cursor | None) -> Cursor | None:
        if isinstance(cursor, datetime):
            return cursor - timedelta(seconds=_OVERLAP_SECONDS if self.overlap is None else self.overlap)
        if cursor is None:
            return None
        default = max(Decimal(_OVERLAP_UNITS), cursor * _OVERLAP_SHARE)
        return Decimal(math.floor(cursor - (default if self.overlap is None else Decimal(self.overlap))))

    def _highest(self, rows: Rows, time: str, number: str, before: Cursor | None) -> Cursor | None:
        if not self._is_ordered:
            return None
        # One row dated 2099 must not hide every change until then.
        zone = self.job.context.timezone
        open_period_ends = self.period.shift(1, zone).bounds(zone)[1]
        now = min(open_period_ends, datetime.now(UTC))
        plausible = f"{time} BETWEEN '1900-01-01' AND {literal(now)}"
        [(microseconds, largest)] = rows.session.db.execute(
            f"SELECT epoch_us(max({time}) FILTER ({plausible})), max({number}) FROM ({rows.select})"
        ).fetchall()
        if microseconds is not None:
            latest = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)
            return max(latest, before) if isinstance(before, datetime) else latest
        if largest is not None and not isinstance(before, datetime):
            largest = _latest_epoch(rows, number, now) or largest
            whole = Decimal(int(largest)) if largest == int(largest) else largest
            return whole if before is None else max(whole, before)
        return before

    def _fingerprint(self, rows: Rows) -> str:
        """As text. One new row can give a function's whole column more places, or make floats of its integers."""
        exact = {name for name, type_ in declared_types(rows.source, rows.names).items() if not is_numeric(type_)}
        # DuckDB prints the same digits a hundred times faster from a BIGNUM than from a UHUGEINT.
        return f"{rows.fingerprint(numbers=set(rows.names) - exact)}::BIGNUM::VARCHAR"

    def _counted(self, rows: Rows, near: str) -> str:
        return f"SELECT {self._fingerprint(rows)} AS {_FINGERPRINT}, count(*) AS {_COPIES} {near} GROUP BY ALL"

    def _scope(self, rows: Rows) -> str:
        """What the kept fingerprints hold for. It is kept among them."""
        return "scope " + digest_of([repr((sorted(rows.names), self.column, self.overlap)) + self._left_out])

    def _unseen(self, rows: Rows, cursor: str) -> str:
        near = _near(rows, cursor, self.floor)
        if self._seen is None:
            return near
        seen = f"FROM {scan(rows.session.store.raw(self._seen.sha256))}"
        holds = rows.where_from(f"{seen} WHERE {_FINGERPRINT} = {literal(self._scope(rows))}")
        if (self._compares_all or holds.is_empty()) and (self.job.captured or self.job.given_up):
            rows, seen = self._recall(rows, cursor)
        return self._without(rows, near, seen)

    def _without(self, rows: Rows, near: str, seen: str) -> str:
        # Identical rows are told apart by number: a third copy is new if two were seen.
        return (
            f"SELECT * EXCLUDE ({_FINGERPRINT}, {_COPIES}) "
            f"FROM (SELECT *, {self._fingerprint(rows)} AS {_FINGERPRINT} {near}) "
            f"LEFT JOIN ({seen}) USING ({_FINGERPRINT}) "
            f"QUALIFY row_number() OVER (PARTITION BY {_FINGERPRINT}) > coalesce({_COPIES}, 0)"
        )

    def _recall(self, rows: Rows, cursor: str) -> tuple[Rows, str]:
        """The rows with only the columns that earlier captures have too, and the fingerprints of those captures."""
        session, earlier = rows.session, []
        by_schema: dict[tuple[tuple[str, str], ...], list[Path]] = {}
        # A period that was captured as a snapshot has no fingerprints, and repeats the rows of other periods.
        captures = [parts for parts in self.job.captured if any(part.format == SEEN_FORMAT for part in parts)]
        for part in (part for parts in captures for part in parts if part.format != SEEN_FORMAT):
            if not session.store.exists(raw_key(part.sha256)):
                cause = f"the raw file {part.sha256} of an earlier capture is missing, so new rows cannot be told"
                raise _MissingCaptureError(cause, "Restore it, or start again with a source of another name.")
            path = session.store.raw(part.sha256)
            described = session.db.execute(f"DESCRIBE FROM {scan(path)}").fetchall()
            by_schema.setdefault(tuple((name, type_) for name, type_, *_ in described), []).append(path)
        for schema, paths in by_schema.items():
            select, types = f"FROM {scan(*paths)}", dict(schema)
            printed = [name for name in rows.printed if types.get(name) == "BLOB"]
            old = replace(rows, select=select, names=list(types), printed=printed)
            old = old.where_from(_near(old, cursor, self.floor if cursor in types else None))
            earlier += [] if old.is_empty() else [old]
        names = [name for name in rows.names if all(name in old.names for old in earlier)] or rows.names
        session.db.execute(f"CREATE OR REPLACE TEMP TABLE recalled ({_FINGERPRINT} VARCHAR, {_COPIES} BIGINT)")
        for old in (old for old in earlier if set(names) <= set(old.names)):
            session.db.execute(f"INSERT INTO recalled {self._counted(replace(old, names=names), old.select)}")
        summed = f"SELECT {_FINGERPRINT}, sum({_COPIES}) AS {_COPIES} FROM recalled GROUP BY ALL"
        return replace(rows, names=names), summed


def _near(rows: Rows, cursor: str, floor: Cursor | None) -> str:
    # A row whose cursor is NULL or unreadable could have changed at any time, so it is always looked at.
    time, number = _cursor_expressions(cursor)
    test = "true" if floor is None else f"{time if isinstance(floor, datetime) else number} >= {literal(floor)}"
    return f"FROM ({rows.select}) WHERE coalesce({test}, true)"


def _latest_epoch(rows: Rows, number: str, now: datetime) -> Decimal | None:
    """The highest cursor that is a past time, as an epoch or as YYYYMMDD[hhmmss], if only a few strays lie above it."""
    spans = [(_EARLIEST_EPOCH * unit, int(now.timestamp()) * unit) for unit in _EPOCH_UNITS]
    tomorrow = int(f"{now + timedelta(1):%Y%m%d}")
    spans += [(_EARLIEST_DAY * unit, (tomorrow + 1) * unit - 1) for unit in (1, 10**6)]
    for start, end in sorted(spans):
        [(latest, above)] = rows.session.db.execute(
            f"SELECT max({number}) FILTER ({number} BETWEEN {start} AND {end}), "
            f"count(*) FILTER ({number} > {end}) FROM ({rows.select})"
        ).fetchall()
        if above <= _MOST_STRAY_EPOCHS and (latest is not None or not above):
            return None if latest is None else Decimal(latest)
    return None


def _cursor_expressions(column: str) -> tuple[str, str]:
    """The column as an instant and as a number, each NULL where it is not one."""
    text = f"{identifier(column)}::VARCHAR"
    time = f"CASE WHEN regexp_matches({text}, '^\\d{{4}}-\\d\\d-\\d\\d') THEN TRY_CAST({text} AS TIMESTAMPTZ) END"
    return time, f"TRY_CAST({text} AS {_NUMBER})"
