"""`capture: changes`: the rows near or past the highest cursor seen, each filed once.

Every capture looks again at a stretch below the highest cursor, as a row may commit late. To file only what is new
there, it keeps the fingerprints of that stretch's rows as one more part of its delivery.
"""

import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from partita.jobs import FetchJob
from partita.partition import Partition
from partita.records import Delivery, Part, digest_of
from partita.schema import is_numeric
from partita.sources.headers import candidates
from partita.sources.remote.keeping import Rows, delivered_name
from partita.sqltext import identifier, literal
from partita.storage.relations import scan

SEEN_FORMAT = "seen"
_OVERLAP_SECONDS = 86_400
_OVERLAP_UNITS = 10_000
_FINGERPRINT, _COPIES = "_partita_fingerprint", "_partita_copies"
_NUMBER = "DECIMAL(38,9)"

Cursor = datetime | Decimal


@dataclass(frozen=True)
class Changes:
    job: FetchJob
    day: date
    column: str
    overlap: float | None

    @classmethod
    def of(cls, job: FetchJob) -> "Changes | None":
        source, day = job.table.source, job.days[-1]
        if source and source.capture == "changes" and source.cursor and day:
            return cls(job, day, source.cursor, source.overlap)
        return None

    @property
    def floor(self) -> Cursor | None:
        """The lowest cursor to read; None to read everything."""
        return self._below(self._highest_before)

    def capture(self, rows: Rows) -> Delivery:
        """`rows` may hold more than those from `floor` on."""
        assert self.job.table.source is not None
        time, number = _cursor_expressions(
            delivered_name(self.job.table.source, self.column, rows.names, rows.location)
        )

        def near(floor: Cursor | None) -> str:
            # A row whose cursor is NULL or unreadable could have changed at any time, so it is always looked at.
            test = "true" if floor is None else f"{time if isinstance(floor, datetime) else number} >= {literal(floor)}"
            return f"FROM ({rows.select}) WHERE coalesce({test}, true)"

        written = rows.where_from(self._unseen(rows, near(self.floor))).write()
        added = rows.where_from(f"FROM {scan(written)}")
        if added.is_empty():
            return self.nothing()
        highest = self._highest(rows, time, number)
        seen = rows.where_from(
            f"SELECT {self._fingerprint(rows)}::VARCHAR AS {_FINGERPRINT}, count(*) AS {_COPIES} "
            f"{near(self._below(highest))} GROUP BY ALL ORDER BY ALL"
        )
        memory = Part(self._seen_location, *rows.bench.store.keep_written(seen.write()), SEEN_FORMAT)
        # A day that was captured as a snapshot has nothing to tell new rows by, and is replaced.
        new, earlier = added.keep(self.day, written), self.nothing() if self._seen else Delivery(self.day, "")
        return Delivery(
            self.day,
            digest_of([earlier.digest, new.digest]) if earlier.digest else new.digest,
            (*(part for part in earlier.parts if part.format != SEEN_FORMAT), *new.parts, memory),
            None if highest is None else str(highest),
        )

    def nothing(self) -> Delivery:
        """The day's delivery if this capture adds no row."""
        previous = self.job.previous
        if previous and previous.day == self.day:
            return previous
        return Delivery(self.day, "", (self._seen,) if self._seen else (), previous.cursor if previous else None)

    @property
    def _seen_location(self) -> str:
        return f"rows near the highest {self.column}"

    @property
    def _seen(self) -> Part | None:
        parts = self.job.previous.parts if self.job.previous else ()
        return next((part for part in parts if part.format == SEEN_FORMAT), None)

    @property
    def _highest_before(self) -> Cursor | None:
        text = self.job.previous.cursor if self.job.previous else None
        # One column's highest value says nothing of another's.
        if text is None or (self._seen and self._seen.location != self._seen_location):
            return None
        return datetime.fromisoformat(text) if ":" in text else Decimal(text)

    def _below(self, cursor: Cursor | None) -> Cursor | None:
        if isinstance(cursor, datetime):
            return cursor - timedelta(seconds=_OVERLAP_SECONDS if self.overlap is None else self.overlap)
        if cursor is None:
            return None
        return Decimal(math.floor(cursor - Decimal(_OVERLAP_UNITS if self.overlap is None else self.overlap)))

    def _highest(self, rows: Rows, time: str, number: str) -> Cursor | None:
        # One row dated 2099 must not hide every change until then.
        today_ends = Partition.bounds(Partition.shift(self.day, 1), self.job.site.timezone)[1]
        plausible = f"{time} BETWEEN '1900-01-01' AND {literal(min(today_ends, datetime.now(UTC)))}"
        [(microseconds, largest)] = rows.bench.db.execute(
            f"SELECT epoch_us(max({time}) FILTER ({plausible})), max({number}) FROM ({rows.select})"
        ).fetchall()
        before = self._highest_before
        if microseconds is not None:
            latest = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)
            return max(latest, before) if isinstance(before, datetime) else latest
        if largest is not None and not isinstance(before, datetime):
            whole = Decimal(int(largest)) if largest == int(largest) else largest
            return whole if before is None else max(whole, before)
        return before

    def _fingerprint(self, rows: Rows) -> str:
        """One new row can give a function's whole column more places, or make floats of its integers."""
        assert self.job.table.source is not None
        declared = self.job.table.source.columns
        found = candidates(rows.names, declared)
        exact = {rows.names[at] for name in found if not is_numeric(declared[name].type) for at in found[name]}
        return rows.fingerprint(numbers=set(rows.names) - exact)

    def _unseen(self, rows: Rows, near: str) -> str:
        if self._seen is None:
            return near
        # Identical rows are told apart by number: a third copy is new if two were seen.
        return (
            f"SELECT * EXCLUDE ({_FINGERPRINT}, {_COPIES}) "
            f"FROM (SELECT *, {self._fingerprint(rows)}::VARCHAR AS {_FINGERPRINT} {near}) "
            f"LEFT JOIN {scan(rows.bench.store.raw(self._seen.sha256))} USING ({_FINGERPRINT}) "
            f"QUALIFY row_number() OVER (PARTITION BY {_FINGERPRINT}) > coalesce({_COPIES}, 0)"
        )


def _cursor_expressions(column: str) -> tuple[str, str]:
    """The column as an instant and as a number, each NULL where it is not one."""
    text = f"{identifier(column)}::VARCHAR"
    time = f"CASE WHEN regexp_matches({text}, '^\\d{{4}}-\\d\\d-\\d\\d') THEN TRY_CAST({text} AS TIMESTAMPTZ) END"
    return time, f"TRY_CAST({text} AS {_NUMBER})"
