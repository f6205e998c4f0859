"""The one way in: a model's days and their inputs become rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial

import duckdb

from partita.errors import PartitaError, UsageError, is_transient
from partita.jobs import BuildDay
from partita.pipeline.values import Kind, Table
from partita.records import Failed
from partita.storage.workbench import Produced, Workbench
from partita.transforms.failures import explain_failure
from partita.transforms.scd2 import build_scd2
from partita.transforms.split import Splitter
from partita.transforms.sql import SqlModel
from partita.transforms.upsert import build_upsert

BuildOneDay = Callable[[BuildDay], Produced]
_KEYED = {Kind.UPSERT: build_upsert, Kind.SCD2: build_scd2}


def transform(table: Table, days: Sequence[BuildDay], bench: Workbench) -> Iterator[Produced | Failed]:
    """One result a day, in order. A day's failure leaves the others alone."""
    with ExitStack() as stack:
        build: BuildOneDay | None = None
        for day in days:
            try:
                build = build or stack.enter_context(_open(table, days, bench))
                result: Produced | Failed = build(day)
            except (PartitaError, duckdb.Error, OSError, MemoryError) as error:
                if isinstance(error, UsageError) or is_transient(error):
                    raise
                result = Failed(day.day, str(explain_failure(table, error)))
            yield result


def _open(table: Table, days: Sequence[BuildDay], bench: Workbench) -> AbstractContextManager[BuildOneDay]:
    if table.sql:
        return nullcontext(SqlModel(table, table.sql, days, bench).build)
    if table.python:
        # Only these need pandas.
        from partita.transforms.python import open_python_model

        return open_python_model(table, table.python, bench)
    if table.kind is Kind.SPLIT:
        return nullcontext(Splitter(days, bench).build)
    return nullcontext(partial(_KEYED[table.kind], table, bench))
