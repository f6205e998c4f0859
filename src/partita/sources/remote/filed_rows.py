"""Compare answers with the rows that captures of changes have filed, by their declared columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.jobs import FetchJob
from partita.sources.remote.answers import Rows, delivered_name
from partita.sources.remote.row_states import FILE, RowStates
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession
from partita.storage.store import raw_key

_NUMBER = "DECIMAL(38,9)"
_STAYED_OUT = (
    "and stayed out, as readers may count each state as a row. Read the source through an `upsert` or `scd2` on the "
    "columns that identify a row, and the next run files them. If they are new rows, give the source a `key` that "
    "tells them from the old."
)


class FiledRows:
    """A row is added if no capture has it. Where readers go by a key, so is one that its key has gone back to."""

    def __init__(
        self,
        job: FetchJob,
        session: DuckDBSession,
        earlier: Sequence[Part],
        own: Sequence[Part],
        answers: Sequence[Rows],
    ) -> None:
        assert job.table.source and job.table.source.cursor
        self._source, self._cursor, self._session = job.table.source, job.table.source.cursor, session
        self._parts, self._first_own = [*earlier, *own], len(earlier)
        self._before_edit = [at for at, part in enumerate(self._parts) if part.sha256 in job.before_edit]
        self.added: list[Rows] = []
        self.replaces = self.held_back = self.repeats = 0
        """How many rows of this period give way, are not filed though they changed, and were filed before."""
        self.is_restamped = False
        """Whether the table has come again with other cursors, and no key tells its old rows from new ones."""
        self.needs_all_rows = False
        """Whether answers with only the changed rows of a table may have been judged otherwise than all of it."""
        self._restated = self._lowered = self._shifted = 0
        for rows in answers:
            delivered_name(self._source, self._cursor, rows.names, rows.location)
        answers = [rows for rows in answers if not rows.is_empty()]
        if len(answers) == 1 and not self._parts:
            self.added += answers
        elif answers:
            self._compare(answers, job.keys)
        self.needs_all_rows |= bool(self.repeats or self.replaces or self.held_back or self.is_restamped)

    @property
    def warnings(self) -> tuple[str, ...]:
        cursor = self._cursor
        causes = (
            (self.held_back - self._shifted, f"changed with no new {cursor} {_STAYED_OUT}"),
            (self._shifted, f"changed in nothing but a time or the cursor, {_STAYED_OUT}"),
            (
                self._restated,
                f"changed with no new {cursor}, in a table that had only grown. "
                "A model that reads it past its `upsert` or `scd2` counts both states.",
            ),
            (
                self._lowered,
                f"came with a lower {cursor} than the same key had before. A model that goes by `_partition` takes "
                f"such a row for the newest, and one with {cursor} as its `effective` or first in `order_by` does not.",
            ),
        )
        return tuple(f"{rows:,} row{'s' * (rows > 1)} {cause}" for rows, cause in causes if rows)

    def select_remaining(self) -> Iterator[Rows]:
        """This period's earlier parts, without the rows that give way."""
        for part in self._parts[self._first_own :]:
            rows = self._open([self._path(part)], part.location)
            rows = rows.where_from(
                f"FROM ({rows.select}) WHERE {self._states.hash(rows)} NOT IN (SELECT state FROM gone)"
            )
            yield from [] if rows.is_empty() else [rows]

    def _compare(self, answers: Sequence[Rows], keys: Sequence[Sequence[str]]) -> None:
        paths = list(map(self._path, self._parts))
        self._files = self._by_schema(paths)
        self._states = RowStates(self._source, self._session, [*answers, *self._files])
        lasting, times = self._states.lasting, self._states.times
        self._key, self._is_keyed, self.needs_all_rows = self._states.choose_key(answers, self._files, keys)
        # A sequence may give a number out again, to an event of another time.
        self._stamp = times[0] if times and [*self._key] == [self._cursor] and not self._is_keyed else self._cursor
        self._rest = [name for name in lasting if name != self._stamp] or lasting
        self._group = self._key if self._is_keyed else next((key for key in keys if set(key) <= set(lasting)), ())
        # With no key, only a new column is known to leave a row the same.
        self._identity = self._key or lasting
        self._session.changed("CREATE OR REPLACE TEMP TABLE gone (state UHUGEINT)")
        self._recall(answers, paths)
        for number, rows in enumerate(answers, len(paths)):
            self._add(rows, number)

    def _recall(self, answers: Sequence[Rows], paths: Sequence[Path]) -> None:
        """Fill `filed` with the earlier rows that share a key with an answer. `part` numbers them as they came."""
        self._session.changed(f"CREATE OR REPLACE TEMP TABLE filed AS {self._described(answers[0], '0')} LIMIT 0")
        for old in self._files:
            shares = " OR ".join(
                f"{self._states.hash(old, key)} IN ({self._states.select_hashes(answers, key)})"
                for key in {tuple(self._identity), tuple(self._group)} - {()}
            )
            described = self._described(old.where_from(f"FROM ({old.select}) WHERE {shares}"), FILE)
            # A file that was filed twice is scanned twice, and counts as the later.
            self._session.db.execute(
                f"""INSERT INTO filed SELECT * EXCLUDE (path, place) REPLACE (place - 1 AS part) FROM ({described})
                JOIN (SELECT path, max(place) AS place FROM unnest($1) WITH ORDINALITY t(path, place) GROUP BY path)
                ON part = path""",
                [list(map(str, paths))],
            )

    def _has_only_grown(self) -> bool:
        key = [*self._key, self._stamp] if self._cursor in self._key else self._key
        return not (key and self._files and self._states.has_two_states(self._files, key))

    def _add(self, rows: Rows, number: int) -> None:
        # Identical rows are told apart by number: a third copy is new if two were filed.
        self._session.changed(f"""CREATE OR REPLACE TEMP TABLE present AS
            SELECT * EXCLUDE (known), coalesce(known, 0) AS known, greatest(copies - coalesce(known, 0), 0) AS wanted
            FROM (SELECT *, count(*) AS copies FROM ({self._described(rows, str(number))}) GROUP BY ALL)
            LEFT JOIN (SELECT state, count(*) AS known FROM filed GROUP BY state) USING (state)""")
        self.repeats += self._session.count("FROM present WHERE known > 0")
        if self._key:
            last = "SELECT key, max(part) AS part FROM filed GROUP BY key"
            has_returned = f"wanted = 0 AND state NOT IN (SELECT state FROM filed JOIN ({last}) USING (key, part))"
            if self._is_keyed:
                self._session.changed(f"UPDATE present SET wanted = 1 WHERE {has_returned}")
            else:
                self.held_back += self._session.count(f"FROM present WHERE {has_returned}")
        self._hold_back_corrections()
        self.is_restamped |= self._is_restamped()
        new = "(FROM present WHERE wanted > 0) new"
        if self._group and not self._source.date_formats:
            self._lowered += self._session.count(f"""SELECT DISTINCT new.state
                FROM (
                    FROM filed SEMI JOIN {new} USING (family) WHERE part < {self._first_own}
                    QUALIFY part = max(part) OVER (PARTITION BY family)
                ) old JOIN {new} USING (family) WHERE {_is_below("new.cursor", "old.cursor")}""")
        if self._is_keyed:
            # Within a period the cursor orders a key's states, so one that would pass for later gives way.
            is_own = f"part >= {self._first_own} AND part < {len(self._parts)}"
            is_older = f"coalesce({_is_below('old.cursor', 'new.cursor')}, old.cursor < new.cursor, false)"
            self.replaces += self._session.changed(
                f"INSERT INTO gone SELECT old.state FROM (FROM filed WHERE {is_own}) old JOIN {new} USING (key) "
                f"WHERE NOT {is_older}"
            )
        described = "state, key, family, stamp, rest, cursor, part"
        if self._session.changed(f"INSERT INTO filed SELECT {described} FROM {new}, unnest(range(wanted))"):
            chosen = f"""SELECT * EXCLUDE (_partita_state, _partita_wanted)
                FROM (SELECT *, {self._states.hash(rows)} AS _partita_state FROM ({rows.select}))
                JOIN (SELECT state AS _partita_state, wanted AS _partita_wanted FROM {new}) USING (_partita_state)
                QUALIFY row_number() OVER (PARTITION BY _partita_state) <= _partita_wanted"""
            self.added.append(rows.where_from(f"FROM {scan(rows.where_from(chosen).write())}"))

    def _hold_back_corrections(self) -> None:
        """Readers of a table that has only grown add its rows up, and would count a corrected one twice."""
        same = "known = 0 AND (key, {0}) IN (SELECT key, {0} FROM filed)".format
        corrected = self._session.count(f"FROM present WHERE {same('stamp')}")
        is_shifted = not self._is_keyed and self._has_shifted()
        if not ((corrected or is_shifted) and self._has_only_grown()):
            return
        if self._is_keyed:
            self._restated += corrected
            return
        shifted = same("rest") if is_shifted else "false"
        held = self._session.changed(f"UPDATE present SET wanted = 0 WHERE {same('stamp')} OR {shifted}")
        self.held_back += held
        self._shifted += held - corrected

    def _has_shifted(self) -> bool:
        """Whether rows that differ only in their stamp were restamped, as by an edit to the query. Further events
        would all be later than those filed, and come of the same query."""
        pairs = "FROM present JOIN filed old USING (key, rest) WHERE known = 0 AND present.stamp <> old.stamp"
        if not self._session.count(pairs):
            return False
        self.needs_all_rows = True
        is_edited = f"list_contains({self._before_edit}::INT[], old.part)"
        return bool(self._session.count(f"{pairs} AND (old.stamp = '' OR {is_edited} OR {self._is_early('filed')})"))

    def _is_restamped(self) -> bool:
        """A key that holds the cursor pairs no restamped rows, so this goes by how many look like filed ones."""
        if self._is_keyed or self.repeats or not self._files or {*self._identity} <= {*self._rest}:
            return False
        old = f"({' UNION ALL '.join(self._described(rows, '0') for rows in self._files)})"
        early = f"FROM present WHERE {self._is_early(old)} OR (SELECT bool_and(stamp = '') FROM {old})"
        twins = f"FROM {old} WHERE rest IN (SELECT rest FROM present)"
        half = self._session.count(f"FROM {old}") / 2
        return all(self._session.count(rows) > half for rows in ("FROM present WHERE stamp <> ''", early, twins))

    def _is_early(self, filed: str) -> str:
        highest = f"(SELECT max(TRY_CAST(stamp AS {_NUMBER})) FROM {filed})"
        return "false" if self._source.date_formats else f"TRY_CAST(present.stamp AS {_NUMBER}) < {highest}"

    def _described(self, rows: Rows, part: str) -> str:
        cursor, stamp = self._states.texts(rows, [self._cursor, self._stamp])
        family = self._states.hash(rows, self._group) if self._group else "0"
        rest = "0" if self._is_keyed else self._states.hash(rows, self._rest)
        return f"""SELECT {self._states.hash(rows)} AS state, {self._states.hash(rows, self._identity)} AS key,
            {family} AS family, coalesce({stamp}, '') AS stamp, {rest} AS rest, {cursor} AS cursor, {part} AS part
            FROM ({rows.select})"""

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


def _is_below(one: str, other: str) -> str:
    """NULL unless both cursors are numbers or times."""
    tests = (f"TRY_CAST({one} AS {type_}) < TRY_CAST({other} AS {type_})" for type_ in (_NUMBER, "TIMESTAMPTZ"))
    return f"coalesce({', '.join(tests)})"
