"""Python models that work on DuckDB itself, as dbt's do: the inputs are views, and no frame is made for them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import duckdb

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.schema import Columns
from partita.jobs import BuildSpec
from partita.pipeline.python_loader import explain_exception
from partita.pipeline.spec import PythonCode, Table
from partita.storage.session import DuckDBSession
from partita.transforms.inputs import InputViews
from partita.transforms.output import write_output
from partita.transforms.outside_reads import OutsideReadError, load_model

_RESULT = "_partita_result"


@contextmanager
def open_session_model(
    table: Table, code: PythonCode, specs: Sequence[BuildSpec], session: DuckDBSession
) -> Iterator[Callable[[BuildSpec], Build]]:
    views = InputViews(session, specs, with_partition=False)

    def run(function: Callable[..., object], spec: BuildSpec) -> tuple[str, Columns]:
        views.show(spec)
        try:
            rows = function(session.db)
        except (MemoryError, OutsideReadError):
            raise
        except (Exception, SystemExit) as error:
            raise explain_exception(code, error) from error
        try:
            session.db.register(_RESULT, rows)
        except duckdb.InvalidInputException:
            cause = f"the model returns a {type(rows).__name__}"
            raise PartitaError(cause, "Return a DuckDB relation, an Arrow table or a frame.") from None
        return f"FROM {_RESULT}", session.columns(f"FROM {_RESULT}")

    with load_model(code) as function:
        yield partial(write_output, table, run=partial(run, function), session=session)
