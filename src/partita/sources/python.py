"""Keep what a user's function returns as raw."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import date
from functools import cache, partial
from importlib import import_module
from typing import Any

from partita.core.build import Failed
from partita.core.delivery import Delivery
from partita.core.errors import PartitaError, TransientError, is_transient
from partita.core.period import PartitionKey
from partita.jobs import FetchJob
from partita.pipeline.python_loader import explain_exception, load_function
from partita.pipeline.spec import PythonCode
from partita.sources.remote.answers import Rows, failure
from partita.sources.remote.captures import Changes
from partita.sources.remote.frames import write_frame
from partita.sources.remote.own_rows import own_rows
from partita.sources.remote.stray_rows import Strays
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession, open_session

# What requests, httpx and urllib3 call these faults, none of them under Python's own classes.
_TRANSIENT_CLASSES = frozenset({"ConnectionError", "NetworkError", "Timeout", "TimeoutError", "TimeoutException"})


def fetch_python(job: FetchJob) -> list[Delivery | Failed]:
    code, source = job.table.python, job.table.source
    assert code is not None and source is not None
    try:
        with _load(code) as function, open_session(job.context) as session:
            if not (source.capture or source.date_column or inspect.signature(function).parameters):
                remedy = "Give it a parameter for the day, or set `capture: snapshot` or a `date_column`."
                raise PartitaError("the function takes no day, so every day would get the same rows", remedy)
            ask = cache(partial(_ask, job, code, function, session))
            return [_fetch_one(job, code, ask, period, session) for period in job.periods]
    except PartitaError as error:
        return [_failure(period, error, code) for period in job.periods]


def _load(code: PythonCode) -> AbstractContextManager[Callable[..., Any]]:
    if code.modules:
        return load_function(code)
    try:
        return nullcontext(getattr(import_module(code.module), code.function))
    except Exception as error:
        raise _explain(code, error) from error


def _explain(code: PythonCode, error: BaseException) -> PartitaError:
    """A function of an installed package has no line in the pipeline to show."""
    return explain_exception(code, error) if code.modules else PartitaError(f"{type(error).__name__}: {error}")


def _fetch_one(
    job: FetchJob,
    code: PythonCode,
    ask: Callable[[PartitionKey], Delivery],
    period: PartitionKey,
    session: DuckDBSession,
) -> Delivery | Failed:
    source = job.table.source
    assert source is not None
    try:
        answer = ask(period)
        if not (source.date_column and period and answer.digest):
            return answer
        [delivery] = own_rows(job.table, answer.parts, session, [period])
        Strays(source, session, lambda other: ask(other).parts).check(period, answer.parts, period.__eq__)
        return delivery
    except PartitaError as error:
        return _failure(period, error, code)


def _ask(
    job: FetchJob, code: PythonCode, function: Callable[..., Any], session: DuckDBSession, period: PartitionKey
) -> Delivery:
    try:
        result = _call(function, period and period.first_day)
    except (Exception, SystemExit) as error:
        known = _explain(code, error)
        kind = TransientError if _is_transient(error) else PartitaError
        raise kind(known.cause, known.remedy, known.where) from error
    return _keep(job, code, result, period, session)


def _call(function: Callable[..., Any], day: date | None) -> Any:
    """A function for a capture has no use for the day, and may leave it out."""
    parameters = list(inspect.signature(function).parameters.values())
    if parameters and parameters[0].kind is inspect.Parameter.KEYWORD_ONLY:
        return function(**{parameters[0].name: day})
    return function(day) if parameters else function()


def _keep(job: FetchJob, code: PythonCode, result: Any, period: PartitionKey, session: DuckDBSession) -> Delivery:
    source, changes = job.table.source, Changes.of(job)
    assert source is not None
    if result is None:
        return changes.nothing() if changes else Delivery(period, "")
    path = session.new_path()
    rows = Rows(session, f"FROM {scan(path)}", write_frame(result, source, path), _location(code), source)
    return changes.capture(rows) if changes else rows.keep(period, path)


def _location(code: PythonCode) -> str:
    return f"{code.module}:{code.function}"


def _failure(period: PartitionKey, error: PartitaError, code: PythonCode) -> Failed:
    kind = TransientError if _is_transient(error.__cause__ or error) else PartitaError
    return failure(period, kind(error.cause, error.remedy, error.where), _location(code))


def _is_transient(error: BaseException) -> bool:
    return is_transient(error) or any(class_.__name__ in _TRANSIENT_CLASSES for class_ in type(error).__mro__)
