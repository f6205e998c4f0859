"""The one way in: a model's days and their inputs become rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial

import duckdb

from partita.core.build import Build, Failed
from partita.core.errors import PartitaError, UsageError, is_transient
from partita.jobs import BuildSpec
from partita.pipeline.spec import Kind, Table
from partita.storage.session import DuckDBSession
from partita.transforms.failures import explain_failure
from partita.transforms.scd2 import build_scd2
from partita.transforms.session_python import open_session_model
from partita.transforms.split import Splitter
from partita.transforms.sql import SqlModel
from partita.transforms.upsert import build_upsert

BuildOne = Callable[[BuildSpec], Build]
_KEYED = {Kind.UPSERT: build_upsert, Kind.SCD2: build_scd2}


def transform(table: Table, specs: Sequence[BuildSpec], session: DuckDBSession) -> Iterator[Build | Failed]:
    """One result a partition, in order. One's failure leaves the others alone."""
    with ExitStack() as stack:
        build: BuildOne | None = None
        for spec in specs:
            try:
                build = build or stack.enter_context(_open(table, specs, session))
                result: Build | Failed = build(spec)
            except (PartitaError, duckdb.Error, OSError, MemoryError) as error:
                if isinstance(error, UsageError) or is_transient(error):
                    raise
                result = Failed(spec.period, str(explain_failure(table, error)))
            yield result


def _open(table: Table, specs: Sequence[BuildSpec], session: DuckDBSession) -> AbstractContextManager[BuildOne]:
    if table.sql:
        return nullcontext(SqlModel(table, table.sql, specs, session).build)
    if table.python and table.python.takes_session:
        return open_session_model(table, table.python, specs, session)
    if table.python:
        # Only these need pandas.
        from partita.transforms.python import python_model

        return nullcontext(python_model(table, table.python, session))
    if table.kind is Kind.SPLIT:
        return nullcontext(Splitter(specs, session).build)
    return nullcontext(partial(_KEYED[table.kind], table, session))
