"""When two captured rows are the same, and which columns make them two states of one row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from partita.core.column_names import EXPORT_TIME, ID_OR_CODE, is_event_id
from partita.core.schema import is_numeric
from partita.core.sql import identifier
from partita.jobs import FetchJob
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.headers import blocked_paths, candidates
from partita.sources.remote.answers import Rows
from partita.storage.session import DuckDBSession

# DuckDB prints .5 for a decimal with no room before its point.
_UNPADDED = r"regexp_replace(regexp_replace({}, '^(-?)\.', '\10.'), '^(-?\d+)(?:\.0+|(\.\d*[1-9])0+)$', '\1\2')"
FILE = "_partita_file"
"""In filed rows, the column that has the path of their file."""
_SAMPLE = 100_000
_TIMES = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE")


def is_row_id(name: str) -> bool:
    return name.lower() == "id" or is_event_id(name)


def compared_columns(source: SourceSettings, names: Sequence[str]) -> dict[str, str]:
    """The delivered column that holds each declared one, and any id that tells otherwise equal rows apart."""
    found = candidates(names, source.columns)
    for name, column in source.columns.items():
        found.setdefault(name, list(blocked_paths(names, {name: column})))
    held = {name: names[positions[0]] for name, positions in found.items() if positions}
    ids = (name for name in names if is_row_id(name) and name not in held.values())
    # The time of reading would make every row a change.
    steady = {name: held[name] for name in held if name == source.cursor or not EXPORT_TIME.search(name)}
    return {name: name for name in ids} | steady


class Key(NamedTuple):
    columns: Sequence[str] = ()
    """Readers take its later row for a change."""
    is_shared: bool = False
    """Whether rows that were filed together share it and not their ids, so that it may be a group's."""


class RowStates:
    """Writes the SQL that compares rows, whichever answer or file they are in."""

    def __init__(self, source: SourceSettings, session: DuckDBSession, compared: Sequence[Rows]) -> None:
        assert source.cursor
        self._source, self.cursor, self._session = source, source.cursor, session
        self._types: dict[str, dict[str, str]] = {}
        everywhere = [compared_columns(source, rows.names) for rows in compared]
        self.lasting = [name for name in everywhere[0] if all(name in each for each in everywhere)]
        """The columns that have always been there. An id that is not declared counts only then."""
        self._columns = list(dict.fromkeys([*source.columns, *self.lasting]))
        ids = filter(ID_OR_CODE.search, self.lasting)
        self.ids = sorted(ids, key=lambda name: (name.lower() != "id", not is_row_id(name)))
        """The columns that are named like an id, with the likeliest to be a row's own first."""
        self.own_key = source.key if set(source.key) <= set(self.lasting) else ()

    def is_time(self, name: str) -> bool:
        return name in self._source.columns and self._source.columns[name].type in _TIMES

    def hash(self, rows: Rows, columns: Sequence[str] = ()) -> str:
        return f"md5_number(to_json([{', '.join(self.texts(rows, columns or self._columns))}]))"

    def texts(self, rows: Rows, columns: Sequence[str]) -> Iterator[str]:
        """As text, since one new row can give a loose column another type or more places. An absent one is NULL."""
        held, declared = compared_columns(self._source, rows.names), self._source.columns
        formats = self._source.date_formats
        if rows.select not in self._types:
            described = f"SELECT column_name, column_type FROM (DESCRIBE {rows.select})"
            self._types[rows.select] = dict(self._session.db.sql(described).fetchall())
        for name in columns:
            value, type_ = (
                (identifier(held[name]), self._types[rows.select][held[name]]) if name in held else ("NULL", "")
            )
            text = f"coalesce(try(decode({value})), {value}::VARCHAR)" if type_ == "BLOB" else f"{value}::VARCHAR"
            is_typed = type_ in _TIMES
            if name in declared and declared[name].type in _TIMES and (is_typed or not formats):
                # An instant is the same however it is typed or written.
                yield f"coalesce(epoch_us(TRY_CAST({value if is_typed else text} AS TIMESTAMPTZ))::VARCHAR, {text})"
            elif (name not in declared or is_numeric(declared[name].type)) and not type_.endswith(("INT", "INTEGER")):
                yield _UNPADDED.format(text)
            else:
                yield text

    def select_hashes(self, some: Sequence[Rows], key: Sequence[str]) -> str:
        return " UNION ALL ".join(f"SELECT {self.hash(rows, key)} AS key FROM ({rows.select})" for rows in some)

    def sharing(self, rows: Rows, others: Sequence[Rows], keys: Iterable[Sequence[str]]) -> Rows:
        """Those of `rows` that agree with one of the others on any of these keys."""
        tests = (f"{self.hash(rows, key)} IN ({self.select_hashes(others, key)})" for key in keys)
        return rows.where_from(f"FROM ({rows.select}) WHERE {' OR '.join(tests)}")

    def has_two_states(self, some: Sequence[Rows], key: Sequence[str]) -> bool:
        repeated = f"SELECT key FROM ({self.select_hashes(some, key)}) GROUP BY key HAVING count(*) > 1"
        if not self._session.changed(f"CREATE OR REPLACE TEMP TABLE repeated AS {repeated}"):
            return False
        states = " UNION ".join(
            f"SELECT DISTINCT {self.hash(rows)} FROM ({rows.select}) WHERE {self.hash(rows, key)} IN (FROM repeated)"
            for rows in some
        )
        return self._session.count(states) > self._session.count("FROM repeated")

    def choose_key(self, answers: Sequence[Rows], files: Sequence[Rows], job: FetchJob) -> Key:
        """Empty if no reader tells the states of a row apart."""
        named = [key for key in job.keys if set(key) <= set(self.lasting)]
        is_log = self._source.allow_duplicates or not (job.keys or job.readers.adding)
        is_guessed = len(named) < len(job.keys) or job.readers.picking or is_log
        if not (named or is_guessed):
            return Key()
        given = [*named, *([self.own_key] if self.own_key else [])]
        ids = [[name] for name in self.lasting if is_row_id(name) and (name,) not in given]
        # Any id may be unique in a small answer. Rows that were filed together show more of the table.
        sampled = [f"({self._select_texts(rows, FILE)} LIMIT {_SAMPLE})" for rows in files]
        sampled += [f"({self._select_texts(rows, repr(str(at)))} LIMIT {_SAMPLE})" for at, rows in enumerate(answers)]
        self._session.changed(
            f"CREATE OR REPLACE TEMP TABLE sampled AS SELECT DISTINCT * FROM ({' UNION ALL '.join(sampled)})"
        )
        for key in given:
            if self._is_unique(key, answers):
                return Key(key, bool(ids) and self._is_shared(key))
        for guess in self._guesses() if is_guessed else ids:
            if not self._is_shared(guess) and self._is_unique(guess, answers):
                # Else the readers' key is a group's, as in an upsert of each customer's last order.
                return Key(guess if is_guessed else ())
        return Key(given[0] if given else ())

    def _is_unique(self, key: Sequence[str], answers: Sequence[Rows]) -> bool:
        return not any(self.has_two_states([rows], key) for rows in answers)

    def _is_shared(self, key: Sequence[str]) -> bool:
        listed = ", ".join(f"c{self._columns.index(name)}" for name in key)
        return bool(self._session.count(f"SELECT 1 FROM sampled GROUP BY part, {listed} HAVING count(*) > 1"))

    def _guesses(self) -> list[list[str]]:
        """For a key that only a model's code names."""
        others = [name for name in self._source.columns if name in self.lasting and name != self.cursor]
        ids = [[name] for name in self.ids]
        return [*ids, *(others[:size] for size in range(1, len(others) + 1))]

    def _select_texts(self, rows: Rows, part: str) -> str:
        texts = (f"{text} AS c{at}" for at, text in enumerate(self.texts(rows, self._columns)))
        return f"SELECT {part} AS part, {', '.join(texts)} FROM ({rows.select})"
