"""Keep what a user's function returns as raw."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from partita.core.build import Failed
from partita.core.delivery import Delivery, Part
from partita.core.errors import PartitaError, TransientError, is_transient
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.jobs import FetchJob
from partita.pipeline.python_loader import explain_exception, load_function
from partita.pipeline.settings import SourceSettings
from partita.pipeline.source_function import BOUNDS, DAY_NAMES, bounds_taken
from partita.pipeline.spec import PythonCode
from partita.sources.remote.answers import Rows, failure
from partita.sources.remote.captures import Changes
from partita.sources.remote.frames import write_frame
from partita.sources.remote.included_ends import included_end, open_end, unheeded_end
from partita.sources.remote.own_rows import own_rows
from partita.sources.remote.stray_rows import Strays
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession, open_session

# What requests, httpx and urllib3 call these faults, none of them under Python's own classes.
_TRANSIENT_CLASSES = frozenset({"ConnectionError", "NetworkError", "Timeout", "TimeoutError", "TimeoutException"})
_START = re.compile(r"(^|_)(start|since|after|from)(_|$)")
Arguments = tuple[tuple[str, date], ...]


def fetch_python(job: FetchJob) -> list[Delivery | Failed]:
    return fetch_function(job, FunctionFetch)


def fetch_function(job: FetchJob, kind: type["FunctionFetch"]) -> list[Delivery | Failed]:
    code, source = job.table.python, job.table.source
    assert code is not None and source is not None
    try:
        with _load(code, job.folder) as function, open_session(job.context) as session:
            return kind(job, code, source, function, session).results()
    except PartitaError as error:
        return [_failure(period, error, code) for period in job.periods]


def _load(code: PythonCode, folder: Path) -> AbstractContextManager[Callable[..., Any]]:
    if code.modules:
        return load_function(code, folder)
    try:
        return nullcontext(getattr(import_module(code.module), code.function))
    except Exception as error:
        raise _explain(code, error) from error


def _explain(code: PythonCode, error: BaseException) -> PartitaError:
    """A function of an installed package has no line in the pipeline to show."""
    return explain_exception(code, error) if code.modules else PartitaError(f"{type(error).__name__}: {error}")


class FunctionFetch:
    def __init__(
        self,
        job: FetchJob,
        code: PythonCode,
        source: SourceSettings,
        function: Callable[..., Any],
        session: DuckDBSession,
    ) -> None:
        self._job, self._code, self._source, self._function, self._session = job, code, source, function, session
        self._bounds, self._day, self._is_day_positional = self._find_parameters()
        self._answers: dict[Arguments, Delivery] = {}
        self._strays = Strays(source, session, self._parts_for)

    def _find_parameters(self) -> tuple[list[str], inspect.Parameter | None, bool]:
        """Those that are given the period's bounds, the one given its first day, and whether that goes by position."""
        parameters = inspect.signature(self._function).parameters
        bounds = bounds_taken({name: _is_optional(each) for name, each in parameters.items()}, self._source.every)
        others = [parameter for name, parameter in parameters.items() if name not in bounds]
        first = next(iter(parameters.values()), None)
        named = next((each for each in others if each.name in DAY_NAMES), None)
        is_setting = named is not None and first is not None and _is_optional(first)
        day = first if first in others and not is_setting else named
        return bounds, day, day is first and first is not None and first.kind is not first.KEYWORD_ONLY

    def results(self) -> list[Delivery | Failed]:
        self._check_tells_periods_apart()
        results: list[Delivery | Failed] = []
        for _, group in groupby(self._job.periods, self._arguments):
            periods = list(group)
            try:
                results += self._share_out(periods)
            except PartitaError as error:
                results += [_failure(period, error, self._code) for period in periods]
        if fault := self._included_end([each for each in results if isinstance(each, Delivery)]):
            return [_failure(period, fault, self._code) for period in self._job.periods]
        if self._source.capture or not self._source.date_column:
            return results
        return self._strays.without_short(results, self._arguments, lambda _: _location(self._code), self._parts_for)

    def _included_end(self, deliveries: Sequence[Delivery]) -> PartitaError | None:
        source = self._source
        if source.date_column or source.capture or source.allow_duplicates:
            return None
        if len(self._bounds) == len(BOUNDS):
            return unheeded_end(deliveries, self._session, self._try) or included_end(deliveries, self._session)
        if self._takes_only_a_start:
            fault = open_end(deliveries, self._session, has_optional_end=self._has_parameter("end"))
            return fault or unheeded_end(deliveries, self._session, self._try)
        return None

    @property
    def _takes_only_a_start(self) -> bool:
        given = [*self._bounds, *([self._day.name] if self._day else [])]
        return len(given) == 1 and bool(_START.search(given[0]))

    def _try(self, period: Period) -> Delivery | None:
        try:
            return self._ask(period)
        except PartitaError:
            return None

    def _has_parameter(self, name: str) -> bool:
        return name in inspect.signature(self._function).parameters

    def _check_tells_periods_apart(self) -> None:
        grain = self._source.every
        if self._source.capture or self._source.date_column or self._bounds or (self._day and grain is not Grain.HOUR):
            return
        wanted = "the parameters `start` and `end`" if grain is Grain.HOUR else "a parameter for the day, named `day`"
        raise PartitaError(
            f"the function takes no {grain}, so every {grain} would get the same rows",
            f"Give it {wanted}, or set `capture: snapshot` or a `date_column`.",
        )

    def _share_out(self, periods: Sequence[PartitionKey]) -> list[Delivery]:
        """For periods that one call answers."""
        if changes := Changes.of(self._job):
            return [self._capture(changes)]
        answer, dated = self._ask(periods[0]), [period for period in periods if period]
        if not (self._source.date_column and answer.digest):
            return [replace(answer, period=period) for period in periods]
        deliveries = own_rows(self._job.table, answer.parts, self._session, dated)
        asked = self._arguments(dated[0])
        self._strays.check(dated[0], answer.parts, lambda other: self._arguments(other) == asked)
        return deliveries

    def _capture(self, changes: Changes) -> Delivery:
        called: set[Arguments] = set()
        # Only `start` can reach back over periods with no run. Any other function is called for each of them.
        reaches_back = self._bounds == ["start"] and not self._day

        def ask(period: Period) -> Rows | None:
            arguments = self._arguments(period, changes.since if reaches_back and period == changes.period else None)
            result = None if arguments in called else self._call(arguments)
            called.add(arguments)
            return None if result is None else self._staged(result)[0]

        if self._day or "start" in self._bounds:
            periods = [changes.period] if reaches_back else changes.uncovered
            return changes.capture_by_period(ask, periods, self._session, self._takes_only_a_start)
        answers = [*filter(None, map(ask, changes.uncovered))]
        # A frame with no rows may have other columns than the rest.
        return changes.capture([rows for rows in answers if len(answers) == 1 or not rows.is_empty()], self._session)

    def _arguments(self, period: PartitionKey, first: PartitionKey = None) -> Arguments:
        assert period is not None
        zone = self._session.timezone
        day = [(self._day.name, period.first_day)] if self._day else []
        bounds = zip(BOUNDS, ((first or period).bounds(zone)[0], period.bounds(zone)[1]), strict=True)
        return (*day, *((name, _with_fixed_offset(bound, zone)) for name, bound in bounds if name in self._bounds))

    def _ask(self, period: PartitionKey) -> Delivery:
        if (arguments := self._arguments(period)) not in self._answers:
            self._answers[arguments] = self._keep(self._call(arguments), period)
        return self._answers[arguments]

    def _parts_for(self, period: Period) -> Sequence[Part]:
        return self._ask(period).parts

    def _keep(self, result: Any, period: PartitionKey) -> Delivery:
        if result is None:
            return Delivery(period, "")
        rows, path = self._staged(result)
        return rows.keep(period, path)

    def _staged(self, result: Any) -> tuple[Rows, Path]:
        path = self._session.new_path()
        names = write_frame(result, self._source, path)
        return Rows(self._session, f"FROM {scan(path)}", names, _location(self._code), self._source), path

    def _call(self, arguments: Arguments) -> Any:
        try:
            if self._is_day_positional:
                return self._function(arguments[0][1], **dict(arguments[1:]))
            return self._function(**dict(arguments))
        except (Exception, SystemExit) as error:
            raise self._explain_call(error) from error

    def _explain_call(self, error: BaseException) -> PartitaError:
        known = _explain(self._code, error)
        kind = TransientError if _is_transient(error) else PartitaError
        return kind(known.cause, known.remedy, known.where)


def _is_optional(parameter: inspect.Parameter) -> bool:
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return is_variadic or parameter.default is not parameter.empty


def _with_fixed_offset(moment: datetime, zone: str) -> datetime:
    """Python compares and subtracts two times of one `ZoneInfo` by their clocks, so a repeated hour would be empty."""
    local = datetime.fromtimestamp(moment.timestamp(), ZoneInfo(zone))
    return local.replace(tzinfo=timezone(local.utcoffset() or timedelta()), fold=0)


def _location(code: PythonCode) -> str:
    return f"{code.module}:{code.function}"


def _failure(period: PartitionKey, error: PartitaError, code: PythonCode) -> Failed:
    kind = TransientError if _is_transient(error.__cause__ or error) else PartitaError
    return failure(period, kind(error.cause, error.remedy, error.where), _location(code))


def _is_transient(error: BaseException) -> bool:
    return is_transient(error) or any(class_.__name__ in _TRANSIENT_CLASSES for class_ in type(error).__mro__)
