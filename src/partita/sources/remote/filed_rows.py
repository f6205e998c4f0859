"""Compare answers with the rows that captures of changes have filed, by their declared columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.jobs import FetchJob
from partita.sources.remote.answers import Rows, delivered_name
from partita.sources.remote.late_answers import Asking, LateAnswers
from partita.sources.remote.row_states import FILE, RowStates, is_row_id
from partita.sources.remote.second_states import SecondStates
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession
from partita.storage.store import raw_key

_NUMBER = "DECIMAL(38,9)"
_UNORDERED = -1
"""As the `part` of a row, it leaves the order of its key's other states alone."""


class FiledRows:
    """A row is added if no capture has it. Where readers go by a key, so is one that its key has gone back to."""

    def __init__(
        self,
        job: FetchJob,
        session: DuckDBSession,
        earlier: Sequence[Part],
        own: Sequence[Part],
        answers: Sequence[Rows],
        unsent: int | None,
        asking: Asking | None = None,
    ) -> None:
        """`unsent` counts the table's rows that are filed and left out of its answer. It is None if the answers
        are only for some periods."""
        assert job.table.source and job.table.source.cursor
        self._source, self._cursor, self._session = job.table.source, job.table.source.cursor, session
        self._parts, self._first_own = [*earlier, *own], len(earlier)
        self._job, self._unsent, self._asking = job, unsent, asking
        self.added: list[Rows] = []
        self.replaces = self.repeats = 0
        """How many rows of this period give way, and how many of the answers' were filed before."""
        self.fault: PartitaError | None = None
        """Why the rows must not be filed."""
        self.changed_by: Sequence[str] = ()
        """The key by which a new row takes the place of one that stays filed, if any does."""
        self.needs_all_rows = False
        """Whether answers with only the changed rows of a table may have been judged otherwise than all of it."""
        self._lowered = 0
        self._written: list[Path] = []
        self._doubts: list[str] = []
        for rows in answers:
            delivered_name(self._source, self._cursor, rows.names, rows.location)
        answers = [rows for rows in answers if not rows.is_empty()]
        if len(answers) == 1 and not self._parts:
            self.added += answers
        elif answers:
            self._compare(answers)
        self.needs_all_rows |= bool(self.repeats or self.replaces)

    @property
    def warnings(self) -> tuple[str, ...]:
        rows, cursor = self._lowered, self._cursor
        warning = (
            f"{rows:,} row{'s' * (rows > 1)} came with a lower {cursor} than the same key had before. A model that "
            f"goes by `_partition` takes such a row for the newest, and one with {cursor} as its `effective` or first "
            "in `order_by` does not."
        )
        return (*([warning] if rows else []), *self._doubts[-1:])

    def select_remaining(self) -> Iterator[Rows]:
        """This period's earlier parts, without the rows that give way."""
        for part in self._parts[self._first_own :]:
            rows = replace(self._open([self._path(part)], part.location), asked_for=_asked_for(part))
            rows = rows.where_from(
                f"FROM ({rows.select}) WHERE {self._states.hash(rows)} NOT IN (SELECT state FROM gone)"
            )
            yield from [] if rows.is_empty() else [rows]

    def _compare(self, answers: Sequence[Rows]) -> None:
        paths, job = list(map(self._path, self._parts)), self._job
        self._files = self._by_schema(paths)
        self._states = RowStates(self._source, self._session, [*answers, *self._files])
        self._key, is_shared = self._states.choose_key(answers, self._files, job)
        self._group = self._key or next((key for key in job.keys if set(key) <= set(self._states.lasting)), ())
        self._session.changed("CREATE OR REPLACE TEMP TABLE gone (state UHUGEINT)")
        self._recall(answers, paths)
        is_summed = job.readers.summing or not ((self._key and job.keys) or job.readers.picking)
        asking = self._asking
        late = LateAnswers(asking, answers, self._files, self._key, self._states, self._session) if asking else None
        self._first_fresh = len(paths) + (sum(map(asking.is_again, answers)) if asking else 0)
        for place, rows in enumerate(answers):
            if (own := late.own_rows(place, self._given_before) if late else rows) is None:
                continue
            later_keys = late.select_later("key", place) if late else ""
            filed = [*self._files, *self._by_schema(self._written)]
            new = self._add(own, len(paths) + place, later_keys)
            self.added += [new] if new else []
            if filed and is_summed and not (self._source.allow_duplicates or self.fault):
                read_key = self._key if tuple(self._key) in job.keys else ()
                second = SecondStates(job, self._session, self._states, read_key, filed, rows)
                self.fault = second.fault(new, self._count_gone(), self._count_lost(rows) if new else 0)
        self._doubts = late.doubts if late else []
        self.needs_all_rows = is_shared and self._count_gone() != 0

    def _given_before(self, answer: Rows) -> list[Rows]:
        """The rows that were filed from earlier answers for its period."""
        parts = [part for part in self._parts if self._asking and self._asking.covers(answer, _asked_for(part))]
        return self._by_schema([*map(self._path, parts)])

    def _count_lost(self, answer: Rows) -> int:
        if not (before := self._given_before(answer)):
            return 0
        filed = self._states.select_hashes(before, ())
        return self._session.count(f"FROM ({filed}) WHERE key NOT IN ({self._states.select_hashes([answer], ())})")

    def _count_gone(self) -> int | None:
        if self._unsent is None:
            return None
        filed = sum(self._session.count(rows.select) for rows in self._files)
        [(matched,)] = self._session.db.execute("SELECT sum(copies - wanted) FROM present").fetchall()
        return max(filed - self._unsent - int(matched), 0)

    def _recall(self, answers: Sequence[Rows], paths: Sequence[Path]) -> None:
        """Fill `filed` with the earlier rows that share a key with an answer. `part` numbers them as they came."""
        self._session.changed(f"CREATE OR REPLACE TEMP TABLE filed AS {self._described(answers[0], '0')} LIMIT 0")
        for old in self._files:
            keys = {tuple(self._key), tuple(self._group)}
            described = self._described(self._states.sharing(old, answers, keys), FILE)
            # A file that was filed twice is scanned twice, and counts as the later.
            self._session.db.execute(
                f"""INSERT INTO filed SELECT * EXCLUDE (path, place) REPLACE (place - 1 AS part) FROM ({described})
                JOIN (SELECT path, max(place) AS place FROM unnest($1) WITH ORDINALITY t(path, place) GROUP BY path)
                ON part = path""",
                [list(map(str, paths))],
            )

    def _add(self, rows: Rows, number: int, later_keys: str) -> Rows | None:
        """`later_keys` selects those whose state a later answer gives."""
        readers = self._job.readers
        # A late row is filed after its key's newer states. Those are filed again only if no reader would add them up.
        if number < self._first_fresh and (readers.summing or not (self._job.keys or readers.picking)):
            number = _UNORDERED
        is_ordered = self._key and number != _UNORDERED
        # Identical rows are told apart by number: a third copy is new if two were filed.
        self._session.changed(f"""CREATE OR REPLACE TEMP TABLE present AS
            SELECT * EXCLUDE (known), coalesce(known, 0) AS known, greatest(copies - coalesce(known, 0), 0) AS wanted
            FROM (SELECT *, count(*) AS copies FROM ({self._described(rows, f"({number})")}) GROUP BY ALL)
            LEFT JOIN (SELECT state, count(*) AS known FROM filed GROUP BY state) USING (state)""")
        self.repeats += self._session.count("FROM present WHERE known > 0")
        # A key that the table has several rows of is left to its readers' order.
        is_alone = "key IN (SELECT key FROM present GROUP BY key HAVING count(*) = 1)"
        if is_ordered:
            last = "SELECT key, max(part) AS part FROM filed GROUP BY key"
            has_returned = f"wanted = 0 AND state NOT IN (SELECT state FROM filed JOIN ({last}) USING (key, part))"
            has_returned += f" AND key NOT IN ({later_keys})" if later_keys else ""
            late = f"SELECT key FROM filed WHERE part >= {len(self._parts)} AND part < {self._first_fresh}"
            self._session.changed(
                f"UPDATE present SET wanted = 1 WHERE {has_returned} AND ({is_alone} OR key IN ({late}))"
            )
        new = "(FROM present WHERE wanted > 0) new"
        if self._group and number != _UNORDERED and not self._source.date_formats:
            self._lowered += self._session.count(f"""SELECT DISTINCT new.state
                FROM (
                    FROM filed SEMI JOIN {new} USING (family) WHERE part < {self._first_own}
                    QUALIFY part = max(part) OVER (PARTITION BY family)
                ) old JOIN {new} USING (family) WHERE {_is_below("new.cursor", "old.cursor")}""")
        if is_ordered:
            # Within a period the cursor orders a key's states, so one that would pass for later gives way.
            is_own = f"part >= {self._first_own} AND part < {len(self._parts)}"
            is_older = f"coalesce({_is_below('old.cursor', 'new.cursor')}, old.cursor < new.cursor, false)"
            self.replaces += self._session.changed(
                f"INSERT INTO gone SELECT old.state FROM (FROM filed WHERE {is_own}) old JOIN {new} USING (key) "
                f"WHERE NOT {is_older} AND {is_alone}"
            )
        if self._key:
            staying = f"FROM filed SEMI JOIN {new} USING (key) WHERE state NOT IN (FROM gone)"
            if self._session.count(f"{staying} AND state NOT IN (SELECT state FROM present)") and self._has_changed():
                self.changed_by = self._key
        described = "state, key, family, cursor, part"
        if not self._session.changed(f"INSERT INTO filed SELECT {described} FROM {new}, unnest(range(wanted))"):
            return None
        chosen = f"""SELECT * EXCLUDE (_partita_state, _partita_wanted)
            FROM (SELECT *, {self._states.hash(rows)} AS _partita_state FROM ({rows.select}))
            JOIN (SELECT state AS _partita_state, wanted AS _partita_wanted FROM {new}) USING (_partita_state)
            QUALIFY row_number() OVER (PARTITION BY _partita_state) <= _partita_wanted"""
        self._written.append(rows.where_from(chosen).write())
        return rows.where_from(f"FROM {scan(self._written[-1])}")

    def _has_changed(self) -> bool:
        """Whether a key that comes again is no further row. An answer for some periods does not show what has gone."""
        gone = self._count_gone()
        return tuple(self._key) in self._job.keys or any(map(is_row_id, self._key)) if gone is None else bool(gone)

    def _described(self, rows: Rows, part: str) -> str:
        [cursor] = self._states.texts(rows, [self._cursor])
        key, family = (self._states.hash(rows, key) if key else "0" for key in (self._key, self._group))
        return f"""SELECT {self._states.hash(rows)} AS state, {key} AS key, {family} AS family, {cursor} AS cursor,
            {part} AS part FROM ({rows.select})"""

    def _by_schema(self, paths: Sequence[Path]) -> list[Rows]:
        alike: dict[str, list[Path]] = {}
        for path in paths:
            alike.setdefault(repr([(field.name, field.type) for field in pq.read_schema(path)]), []).append(path)
        return [self._open(some, "", f", filename = '{FILE}'") for some in alike.values()]

    def _open(self, paths: Sequence[Path], location: str, options: str = "") -> Rows:
        names = pq.read_schema(paths[0]).names
        return Rows(self._session, f"FROM {scan(*paths, options=options)}", names, location, self._source)

    def _path(self, part: Part) -> Path:
        if not self._session.store.exists(raw_key(part.sha256)):
            cause = f"the raw file {part.sha256} of an earlier capture is missing, so new rows cannot be told"
            raise PartitaError(cause, "Restore it, or start again with a source of another name.")
        return self._session.store.raw(part.sha256)


def _asked_for(part: Part) -> Period | None:
    return Period.parse(part.asked_for) if part.asked_for else None


def _is_below(one: str, other: str) -> str:
    """NULL unless both cursors are numbers or times."""
    tests = (f"TRY_CAST({one} AS {type_}) < TRY_CAST({other} AS {type_})" for type_ in (_NUMBER, "TIMESTAMPTZ"))
    return f"coalesce({', '.join(tests)})"
