"""Run an expectation that the pipeline defines in a Python file under `expectations/`."""

import decimal
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.expectations.expectation import ColumnPairMapExpectation, Expectation, MulticolumnMapExpectation
from great_expectations.expectations.row_conditions import Condition

from partita.core.checks import CheckResult
from partita.core.errors import PartitaError, is_transient
from partita.core.redaction import redact
from partita.expectations import adapter, custom, messages
from partita.expectations.checks import NOT_ARGUMENTS, Check, check_keys, read_arguments, severity_of
from partita.expectations.conditions import find_column
from partita.expectations.pushdown import run_check
from partita.expectations.results import Finding, check_results, failures_among, rows_seen
from partita.expectations.rows import Scope
from partita.jobs import GateJob
from partita.pipeline.python_loader import explain_exception, load_function
from partita.pipeline.spec import PythonCode
from partita.storage.session import DuckDBSession
from partita.transforms.decimals import EXACT
from partita.transforms.frames import to_frame
from partita.transforms.pandas_rules import sql_rules

_COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")
_INERT_ATTRIBUTES = {"expectation_type", "_abc_impl", "description", "examples", "library_metadata"}
"""What a class may hold, besides fields, and still behave as its base does."""


def run_user_check(session: DuckDBSession, job: GateJob, saved: Mapping[str, Any], reduce: bool) -> list[CheckResult]:
    name = saved["type"]
    code = job.table.suite.code[name]
    built_in = adapter.built_in_expectations()
    try:
        if name in built_in:
            raise PartitaError(f"{code.function} has the name of a built-in check", "Rename it.", _class_line(code))
        with adapter.isolated_registry(), load_function(code) as loaded:
            kind = _as_expectation(loaded, code)
            base = next((each for each in kind.__mro__ if each in built_in.values()), None)
            saved = _with_defaults(saved, kind, base or Expectation)
            if base is None or not _only_sets_defaults(kind, base):
                check = _read_check(saved, kind)
                scope = Scope(session, job.table, check, job.specs)
                return check_results(job, saved, check.expected, _each_partition(scope, kind, code))
    except (Exception, SystemExit) as error:
        if is_transient(error):
            raise
        return check_results(job, saved, "", [_unable(error, code)] * len(job.specs))
    # As the built-in, its bounds and sets are read as the column's type.
    base_name = next(key for key, each in built_in.items() if each is base)
    results = run_check(session, job, {**saved, "type": base_name}, reduce)
    description = saved["kwargs"].get("description")
    return [replace(each, check=name, expected=description or each.expected) for each in results]


def _as_expectation(kind: Any, code: PythonCode) -> type[Expectation]:
    if not isinstance(kind, type) or not issubclass(kind, Expectation):
        cause, remedy = "is not an expectation", "Derive it from one, such as ColumnMapExpectation."
    elif adapter.is_abstract(kind):
        cause, remedy = "is abstract", "Give it a map_metric or a _validate method."
    elif any(each.__module__ == custom.__name__ for each in kind.__mro__):
        # The tables and earlier days that these need are worked out from the suite, before any class is loaded.
        cause, remedy = "derives from one of partita's own checks", "Name that check in the suite instead."
    else:
        return kind
    raise PartitaError(f"{code.function} {cause}", remedy, _class_line(code))


def _only_sets_defaults(kind: type[Expectation], base: type[Expectation]) -> bool:
    added = {key for each in kind.__mro__ if each not in base.__mro__ for key in vars(each)}
    behaviour = {key for key in added - _INERT_ATTRIBUTES if key == "__init__" or not key.startswith("__")}
    return not behaviour and kind.__fields__.keys() <= base.__fields__.keys()


def _with_defaults(saved: Mapping[str, Any], kind: type[Expectation], base: type[Expectation]) -> dict[str, Any]:
    """The check, with the defaults that `kind` changes from those of `base` written out."""
    defaults = {}
    for key, field in kind.__fields__.items():
        inherited, default = base.__fields__.get(key), field.get_default()
        if not field.required and default != (inherited and inherited.get_default()):
            defaults[key] = default
    if base is Expectation or not _only_sets_defaults(kind, base):
        # The class is run itself, so it keeps its other defaults as they are.
        defaults = {key: defaults[key] for key in defaults if key in (*NOT_ARGUMENTS, *_COLUMN_KEYS)}
    return {**saved, "kwargs": _as_saved(defaults) | dict(saved.get("kwargs") or {})}


def _as_saved(value: Any) -> Any:
    """A Python value as a suite would write it."""
    if isinstance(value, Condition):
        return _as_saved(value.dict())
    if isinstance(value, dict):
        return {key: _as_saved(entry) for key, entry in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_as_saved, value), key=str)
    if isinstance(value, list | tuple | range):
        return [_as_saved(entry) for entry in value]
    if isinstance(value, Enum):
        return value.value
    return str(value) if isinstance(value, date | decimal.Decimal) else value


def _read_check(saved: Mapping[str, Any], kind: type[Expectation]) -> Check:
    written = saved["kwargs"]
    check_keys(kind, written)
    fields, condition = read_arguments(kind, {**written, "severity": severity_of(saved)})
    kwargs = {key: value for key, value in written.items() if key not in NOT_ARGUMENTS}
    arguments = {key: fields[key] for key in kwargs if key not in _COLUMN_KEYS}
    words = saved["type"].removeprefix("expect_").replace("_", " ")
    expected = getattr(kind, "description", None) or fields.get("description")
    expected = expected or (f"{words} ({messages.shown(arguments)})" if arguments else words)
    if condition:
        expected += f" where {condition if isinstance(condition, str) else repr(condition)}"
    return Check(saved["type"], kwargs, condition, expected)


def _each_partition(scope: Scope, kind: type[Expectation], code: PythonCode) -> Iterator[Finding | str]:
    for spec in scope.specs:
        try:
            yield _on_every_row(scope.on([spec]), kind)
        except (Exception, SystemExit) as error:
            if is_transient(error):
                raise
            yield _unable(error, code)


def _on_every_row(scope: Scope, kind: type[Expectation]) -> Finding:
    kwargs, columns = dict(scope.check.kwargs), scope.spec.file.columns
    for key in kwargs.keys() & set(_COLUMN_KEYS) & set(kind.domain_keys):
        if key == "column_list":
            kwargs[key] = [find_column(name, columns).name for name in kwargs[key]]
        else:
            kwargs[key] = find_column(kwargs[key], columns).name
    # DuckDB has applied the condition, and the class may have one as a default.
    kwargs |= {key: None for key in ("row_condition", "condition_parser") if key in kind.__fields__}
    frame = to_frame(scope.whole_rows())
    count = len(frame)
    with decimal.localcontext(EXACT), sql_rules():
        if issubclass(kind, ColumnPairMapExpectation | MulticolumnMapExpectation):
            _nulls_as_nan(frame)
        passed, result = adapter.validate_frame(kind(**kwargs), frame, {})
    if result.get("unexpected_count") is not None:
        observed = failures_among(scope, result["unexpected_count"], count)
    elif "observed_value" in result:
        observed = f"the result for {rows_seen(scope, count)} is {messages.shown(result['observed_value'])}"
    else:
        observed = f"saw {rows_seen(scope, count)}"
    offending = result.get("partial_unexpected_list") or ()
    examples = messages.examples(bool(v) if isinstance(v, np.bool_) else v for v in offending)
    listed = () if passed else result.get("partial_unexpected_index_list") or ()
    # A class with its own `_validate` may list anything.
    places = [int(each) for each in listed if isinstance(each, int | np.integer)]
    return Finding(passed, observed, examples, scope.failing(places))


def _nulls_as_nan(frame: pd.DataFrame) -> None:
    """A comparison with `pd.NA` is neither true nor false, and the library cannot count it. Objects stay exact."""
    for name, column in frame.items():
        if getattr(column.dtype, "na_value", None) is not pd.NA:
            continue
        # Even a column with no NULL gives `pd.NA` when it meets another's NaN.
        if column.hasnans or isinstance(column.dtype, pd.ArrowDtype):
            frame[name] = column.astype(object).where(column.notna(), np.nan)
        else:
            frame[name] = column.to_numpy()


def _unable(error: BaseException, code: PythonCode) -> str:
    explained = error if isinstance(error, PartitaError) else _explain(error, code)
    cause = explained.cause.partition("\n")[0]
    cause = f"{explained.where}: {cause}" if explained.where else cause
    return redact(messages.unable(PartitaError(cause, explained.remedy)))


def _explain(error: BaseException, code: PythonCode) -> PartitaError:
    """At the user's own line if there is one, and else at the class. The library wraps what a metric raises."""
    file = code.modules[code.module].file
    link: BaseException | None = error
    while link:
        if (explained := explain_exception(code, link)).where != file:
            return explained
        link = link.__cause__
    explained = explain_exception(code, error)
    return PartitaError(explained.cause, explained.remedy, _class_line(code))


def _class_line(code: PythonCode) -> str:
    module = code.modules[code.module]
    before = re.split(rf"^[ \t]*class[ \t]+{code.function}\b", module.text, maxsplit=1, flags=re.MULTILINE)[0]
    line = before.count("\n") + 1
    return f"{module.file}:{line}"
