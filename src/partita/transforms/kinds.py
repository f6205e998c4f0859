"""The one way in: a model's days and their inputs become rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack

import duckdb

from partita.errors import PartitaError, UsageError, is_transient
from partita.jobs import BuildDay
from partita.pipeline.values import Table
from partita.records import Failed
from partita.storage.workbench import Produced, Workbench
from partita.transforms.failures import explain_failure
from partita.transforms.sql import open_sql_model

BuildOneDay = Callable[[BuildDay], Produced]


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
    assert table.sql
    return open_sql_model(table, table.sql, days, bench)
