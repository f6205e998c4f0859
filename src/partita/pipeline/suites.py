"""The suites in `expectations/`, as Great Expectations saves them, read without importing it."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from partita.core import limits
from partita.core.errors import UsageError, suggest
from partita.core.sql import identifier
from partita.pipeline.check_types import built_in_types, for_each_row
from partita.pipeline.errors import Errors
from partita.pipeline.files import Bare, Document, LongFloat, Place, files_under, read_json, read_text, read_yaml
from partita.pipeline.names import Names
from partita.pipeline.python_imports import Modules, parse_python
from partita.pipeline.spec import PythonCode, Suite
from partita.pipeline.sql_inputs import Origin, read_query
from partita.pipeline.versions import digest

_REMARKS = ("id", "meta", "notes", "description", "rendered_content")
_CHECK_KEYS = ("type", "kwargs", "severity", "success_on_last_run", "expectation_context", *_REMARKS)
_EXAMPLE = '{"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "id"}}'
_NAME_KEYS = ("column", "column_A", "column_B", "table", "key", "query", "regex")
_RECENT_PERIODS = 7
_CLASS = re.compile(r"^[ \t]*class[ \t]+(\w+)", re.MULTILINE)


def expectation_type(class_name: str) -> str:
    """The name that Great Expectations gives a class."""
    return re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", class_name)).lower()


class _UserExpectations:
    """The classes in the Python files under `expectations/`, found without running any."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._modules = Modules(folder)
        # Found by text, so that a broken file stops nothing until a suite uses it.
        self._files: dict[str, list[str]] = {}
        for file in files_under(folder, "expectations", (".py",)):
            for type_ in set(map(expectation_type, _CLASS.findall(read_text(folder, file)))):
                self._files.setdefault(type_, []).append(file)

    def require_known(self, type_: str, where: str) -> None:
        if type_ not in self._files and (known := built_in_types()) and type_ not in known:
            raise UsageError(f"there is no check named {type_}", suggest(type_, {*known, *self._files}), where)

    def find(self, type_: str) -> PythonCode | None:
        found = [
            (file, node)
            for file in self._files.get(type_, ())
            for node in ast.walk(parse_python(read_text(self._folder, file), file))
            if isinstance(node, ast.ClassDef) and expectation_type(node.name) == type_
        ]
        if not found:
            return None
        (file, node), *others = found
        for other, twin in others:
            cause = f"{type_} is also defined at {file}:{node.lineno}"
            raise UsageError(cause, "Rename or remove one of the two classes.", f"{other}:{twin.lineno}")
        return replace(self._modules.model(file, ()), function=node.name)


def read_suites(folder: Path, tables: Names, errors: Errors) -> dict[str, Suite]:
    suites: dict[str, Suite] = {}
    own = _UserExpectations(folder)
    for file in files_under(folder, "expectations", (".json", ".yaml", ".yml")):
        table = PurePosixPath(file).stem
        with errors.caught():
            table = tables.find(table, file, "a suite is named after its table, and ")
            if table in suites:
                raise UsageError(f"{table} also has the suite {suites[table].file}", "Merge the two files.", file)
        with errors.caught():
            document = read_json(folder, file) if file.lower().endswith(".json") else read_yaml(folder, file, errors)
            suites[table] = _suite(document, table, tables, own, errors)
    return suites


def _suite(document: Document, table: str, tables: Names, own: _UserExpectations, errors: Errors) -> Suite:
    content = _typed(document.content, document, ())
    if not isinstance(content, dict) or not isinstance(content.get("expectations"), list):
        raise document.error((), "has no list named expectations", f'Write {{"expectations": [{_EXAMPLE}]}}.')
    checks: list[dict[str, Any]] = []
    named: set[str] = set()
    for position, entry in enumerate(content["expectations"]):
        where = f"{document.where(('expectations', position))} (check {position + 1})"
        with errors.caught():
            checks.append(_check(entry, where))
            own.require_known(checks[-1]["type"], where)
            named.update(_tables_named(checks[-1], tables, where))
    code = {type_: found for type_ in sorted({check["type"] for check in checks}) if (found := own.find(type_))}
    return Suite(
        file=document.file,
        checks=tuple(checks),
        digest=digest(sorted(digest(_essence(check, code)) for check in checks)) if checks else "",
        tables=tuple(sorted(named - {table})),
        periods_back=max(map(_periods_back, checks), default=0),
        code=code,
    )


def with_query(suite: Suite, table: str, query: str, tables: Names, where: str) -> Suite:
    """The table's suite with one more check: that the query returns no rows."""
    check = {"type": "expect_query_to_return_no_rows", "kwargs": {"query": query}}
    named = {*suite.tables, *_tables_named(check, tables, where)} - {table}
    changed = digest([suite.digest, _essence(check, {})])
    return replace(suite, checks=(*suite.checks, check), digest=changed, tables=tuple(sorted(named)))


def for_a_copy(suite: Suite, table: str, copy: str, tables: Names, is_whole: bool) -> Suite:
    """Its checks that read no other table, for the same rows under another name, or for a part of them."""
    checks = [each for each in suite.checks if not each["kwargs"].keys() & {"table", "query"}]
    if not is_whole:
        checks = list(filter(None, (for_each_row(each) for each in checks if each["type"] not in suite.code)))
    for check in suite.checks if is_whole else ():
        if check["type"] == "expect_query_to_return_no_rows" and (query := check["kwargs"].get("query")):
            query = f"WITH {identifier(table)} AS (FROM {identifier(copy)}) FROM ({query}\n)"
            renamed = {**check, "kwargs": {**check["kwargs"], "query": query}}
            if set(_tables_named(renamed, tables, suite.file)) <= {copy}:
                checks.append(renamed)
    essence = digest(sorted(digest(_essence(check, suite.code)) for check in checks)) if checks else ""
    return replace(suite, checks=tuple(checks), digest=essence, tables=(), data_tests=())


def _typed(value: Any, document: Document, place: Place) -> Any:
    if len(place) > limits.NESTING_DEPTH:
        raise document.error(place, f"is nested deeper than the limit of {limits.NESTING_DEPTH}", "Flatten it.")
    if isinstance(value, dict):
        return {key: _typed(entry, document, (*place, key)) for key, entry in value.items()}
    if isinstance(value, list):
        return [_typed(entry, document, (*place, position)) for position, entry in enumerate(value)]
    if isinstance(value, Bare):
        return str(value) if place and place[-1] in _NAME_KEYS else value.typed()
    return value


def _check(entry: object, where: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise UsageError("a check must have a type and kwargs", f"Write {_EXAMPLE}.", where)
    # Great Expectations saved `expectation_type` before its 1.0.
    entry = {"type" if key == "expectation_type" else key: value for key, value in entry.items() if value is not None}
    for key in (key for key in entry if key not in _CHECK_KEYS):
        remedy = f"A check's arguments go under kwargs. {suggest(key, _CHECK_KEYS[:3])}"
        raise UsageError(f"unknown key {key}", remedy, where)
    check = {key: entry[key] for key in ("type", "kwargs", "severity", "meta") if key in entry}
    check.setdefault("kwargs", {})
    if not isinstance(check.get("type"), str) or not isinstance(check["kwargs"], dict):
        raise UsageError("a check must have a type and a mapping of kwargs", f"Write {_EXAMPLE}.", where)
    return check


def _tables_named(check: dict[str, Any], tables: Names, where: str) -> Iterator[str]:
    """Also tidies the argument that names them. One that is absent is for the gate to report."""
    kwargs = check["kwargs"]
    if check["type"] == "expect_column_values_to_exist_in" and isinstance(kwargs.get("table"), str):
        kwargs["table"] = tables.find(kwargs["table"], where)
        yield kwargs["table"]
    if check["type"] == "expect_query_to_return_no_rows" and isinstance(kwargs.get("query"), str):
        query = read_query(kwargs["query"], Origin(where, ", query line "), tables, has_date=True)
        kwargs["query"] = query.text
        yield from query.tables


def _essence(check: Mapping[str, Any], code: Mapping[str, PythonCode]) -> object:
    kwargs = {key: value for key, value in check["kwargs"].items() if key not in _REMARKS}
    essence = check["type"], _with_all_digits(kwargs), str(check.get("severity", "critical")).lower()
    if check["type"] not in code:
        return essence
    # Without a severity the class's own applies, so leaving it out differs from writing `critical`.
    return *essence, "severity" in check, {name: module.text for name, module in code[check["type"]].modules.items()}


def _with_all_digits(value: object) -> object:
    if isinstance(value, dict):
        return {key: _with_all_digits(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_with_all_digits(entry) for entry in value]
    return value.text if isinstance(value, LongFloat) else value


def _periods_back(check: dict[str, Any]) -> int:
    if check["type"] != "expect_row_count_to_be_near_recent":
        return int(check["type"] == "expect_schema_to_be_unchanged")
    try:
        count = check["kwargs"].get("periods") or check["kwargs"].get("days", _RECENT_PERIODS)
        return min(max(int(count), 0), limits.RANGE_DAYS)
    except (TypeError, ValueError, OverflowError):
        return _RECENT_PERIODS  # The gate reports the argument.
