"""An in-memory DuckDB for one job: confined to the store, bounded in memory, and writing Parquet."""

import tempfile
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

import duckdb

from partita.core.build import BuildFile
from partita.core.errors import PartitaError
from partita.core.schema import Column, Columns, with_hugeint_as
from partita.core.sql import identifier, literal
from partita.pipeline.names import RESERVED_COLUMNS
from partita.storage.instances import DEFAULT_MEMORY, borrow, connect
from partita.storage.relations import PARQUET_OPTIONS, scan
from partita.storage.store import Store


@dataclass(frozen=True)
class ExecutionContext:
    """Where and how a job runs."""

    store: Store
    timezone: str
    threads: int = 1
    memory: str = DEFAULT_MEMORY
    """For DuckDB, unless PARTITA_MEMORY_LIMIT is set."""


class ScratchFile(NamedTuple):
    path: Path
    rows: int
    columns: Columns

    def as_build_file(self) -> BuildFile:
        return BuildFile(str(self.path), "", self.rows, self.columns)


class DuckDBSession:
    def __init__(self, context: ExecutionContext, db: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.store, self.timezone, self.db, self.scratch = context.store, context.timezone, db, scratch
        self.model_columns: dict[Hashable, Columns] = {}
        """What a model returns, by all that decides it."""
        self._numbers = count()
        self._stored_columns: dict[Columns, Columns] = {}

    def new_path(self, suffix: str = ".parquet") -> Path:
        return self.scratch / f"{next(self._numbers)}{suffix}"

    def columns(self, select: str) -> Columns:
        relation = self.db.sql(select)
        return tuple(Column(name, str(type_)) for name, type_ in zip(relation.columns, relation.types, strict=True))

    def changed(self, statement: str) -> int:
        """Runs it, and returns the number of rows that it changed."""
        return int(next(iter(self.db.execute(statement).fetchall()), [0])[0])

    def count(self, rows: str) -> int:
        [(number,)] = self.db.execute(f"SELECT count(*) FROM ({rows})").fetchall()
        return int(number)

    def write(self, select: str, columns: Columns | None = None) -> ScratchFile:
        """Write a SELECT's rows to a scratch file. Passing its `columns`, if known, saves binding it twice."""
        columns = columns or self.columns(select)
        _check_names(columns)
        # DuckDB would write a HUGEINT as a double.
        casts = [
            f"{identifier(name)}::{exact} AS {identifier(name)}"
            for name, type_ in columns
            if (exact := with_hugeint_as("DECIMAL(38,0)", type_)) != type_
        ]
        if casts:
            select = f"SELECT * REPLACE ({', '.join(casts)}) FROM ({select}\n)"
        path = self.new_path()
        [(rows,)] = self.db.execute(f"COPY ({select}\n) TO {literal(path)} ({PARQUET_OPTIONS})").fetchall()
        if columns not in self._stored_columns:
            self._stored_columns[columns] = self.columns(f"FROM {scan(path)}")
        return ScratchFile(path, rows, self._stored_columns[columns])


_shared = ContextVar[tuple[ExitStack, dict[ExecutionContext, DuckDBSession]] | None]("shared sessions", default=None)


def _check_names(columns: Columns) -> None:
    seen: set[str] = set()
    for name, _ in columns:
        if name.lower() in RESERVED_COLUMNS:
            raise PartitaError(f"the column name {name} is reserved", "Give the column another name.")
        if name.lower() in seen:
            raise PartitaError(f"two columns are named {name}", "Give each column its own name with AS.")
        seen.add(name.lower())


@contextmanager
def sharing_sessions() -> Iterator[None]:
    """Within it, the jobs that this thread runs one after another take over each other's session."""
    with ExitStack() as stack:
        token = _shared.set((stack, {}))
        stack.callback(_shared.reset, token)
        yield


@contextmanager
def open_session(context: ExecutionContext) -> Iterator[DuckDBSession]:
    if (shared := _shared.get()) is None:
        with _new_session(context) as session:
            yield session
        return
    stack, idle = shared
    session = idle.pop(context) if context in idle else stack.enter_context(_new_session(context))
    yield session
    # Not after an error, which may have left it unusable.
    idle[context] = session


@contextmanager
def _new_session(context: ExecutionContext) -> Iterator[DuckDBSession]:
    store = context.store
    with (
        store.scratch() as scratch,
        borrow(store.folder, store.scratch_folder, context.timezone, context.threads, context.memory) as db,
    ):
        yield DuckDBSession(context, db, scratch)


@contextmanager
def open_reader(context: ExecutionContext, memory: str = DEFAULT_MEMORY) -> Iterator[DuckDBSession]:
    """A session for commands that only read, and so may not write in the store."""
    with (
        tempfile.TemporaryDirectory(prefix="partita-") as scratch,
        connect(
            [context.store.folder, Path(scratch)], Path(scratch, "spill"), context.timezone, context.threads, memory
        ) as db,
    ):
        yield DuckDBSession(context, db, Path(scratch))
