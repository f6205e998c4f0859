"""A table's version: the hash of what decides its rows."""

import ast
import codecs
import hashlib
import json
from typing import Any

from partita.core.delivery import FetchSettings
from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.pipeline.date_fields import fields_of
from partita.pipeline.python_imports import parse_python
from partita.pipeline.settings import ModelSettings, SourceSettings
from partita.pipeline.source_function import may_take_bounds
from partita.pipeline.source_identity import blank_credentials, public_settings
from partita.pipeline.spec import CUTS_INPUTS, LASTING_TYPES, Definition, PythonCode
from partita.pipeline.sql_parser import SqlError, parse
from partita.pipeline.validation import is_cut_into_periods

# These say where and when a delivery is fetched. A key that is not listed counts, which is the safe mistake.
FETCHING_KEYS = {
    *("path", "database", "table", "query", "url", "headers", "total", "paging", "python", "cursor", "overlap"),
    *("missing", "allow_empty", "late_days", "timeout_seconds", "allow_row_security", "allow_duplicates", "delay"),
    *("method", "body", "oauth", "dlt", "resource"),
}
MAIN_MODULE = "__main__"
"""Stands for a Python model's own module, so that moving the file to another folder keeps its version."""


def version_hash(definition: Definition) -> str:
    return digest([definition.language, _canonical_code(definition), definition.settings])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def define_source(source: SourceSettings, timezone: str) -> Definition:
    settings = source.model_dump(exclude={*FETCHING_KEYS, "key", "start", "end"}, exclude_defaults=True)
    if "nulls" in settings:
        settings["nulls"] = sorted(set(source.nulls))
    if settings.pop("encoding", None) and (encoding := codecs.lookup(source.encoding).name) != "utf-8":
        settings["encoding"] = encoding
    return Definition("none", "", _settings_text(settings, timezone))


def fetch_settings_of(source: SourceSettings, timezone: str, python: PythonCode | None = None) -> FetchSettings:
    query = "" if source.path else _request_terms(source, python)
    asks_by_instant = any(field.is_utc for field in fields_of(source.path or source.request)) or (
        python is not None and not source.capture and (bool(source.dlt) or may_take_bounds(python, source.every))
    )
    if not is_cut_into_periods(source):
        return FetchSettings(digest([timezone])[:16] if asks_by_instant else "", query)
    column = source.columns[source.date_column] if source.date_column else None
    has_instants = source.every is Grain.HOUR or (column and column.type == "TIMESTAMP WITH TIME ZONE")
    zone = timezone if source.query or has_instants or asks_by_instant else None
    by_row = [column.path or source.date_column, source.date_format] if column else []
    every = [] if source.every is Grain.DAY else [source.every]
    return FetchSettings(digest([zone, *by_row, *every])[:16], query)


def _request_terms(source: SourceSettings, python: PythonCode | None) -> str:
    """The digest of `query`, then a `KEY=DIGEST` for each other setting that says what is asked for."""
    settings = public_settings(source)
    if python:
        trees = [_without_docstrings(module.text) for _, module in sorted(python.modules.items())]
        for tree in trees:
            blank_credentials(tree)
        settings["python"] = [python.function, [ast.dump(tree) for tree in trees if tree.body] or python.module]
    query = digest(source.query.split())[:16] if source.query else ""
    return " ".join([query, *(f"{key}={digest(value)[:8]}" for key, value in settings.items() if value)])


def edited_settings(recorded: str, current: str) -> list[str]:
    """The settings in which two values of `FetchSettings.query` differ. Release 0.1.0 recorded `query` alone."""
    (old_query, *old), (new_query, *new) = recorded.split(" "), current.split(" ")
    others = {term.partition("=")[0] for term in set(old) ^ set(new)} if old and new else set()
    return sorted(others | ({"query"} if old_query != new_query else set()))


def define_model(
    model: ModelSettings,
    timezone: str,
    code: str | PythonCode | None = None,
    lasting_types: bool = False,
    cuts_inputs: bool = False,
) -> Definition:
    # The key decides the rows of an upsert or scd2. Elsewhere only the diff reads it.
    ignored = {"allow_gaps", "partial", *(() if model.kind in ("upsert", "scd2") else ["key"])}
    given = model.model_dump(exclude=ignored, exclude_defaults=True, by_alias=True)
    marks = {LASTING_TYPES: lasting_types, CUTS_INPUTS: cuts_inputs}
    settings = _settings_text(given | {mark: True for mark, is_set in marks.items() if is_set}, timezone)
    if not isinstance(code, PythonCode):
        return Definition("sql" if code else "none", code or "", settings)
    texts = {MAIN_MODULE if name == code.module else name: module.text for name, module in code.modules.items()}
    return Definition("python", json.dumps({name: text for name, text in texts.items() if text}, indent=1), settings)


def _settings_text(settings: dict[str, Any], timezone: str) -> str:
    if "columns" in settings:
        # A list, as sorting the keys would lose the columns' order.
        settings["columns"] = [{"name": name, **column} for name, column in settings["columns"].items()]
    return json.dumps(settings | {"timezone": timezone}, sort_keys=True)


def _canonical_code(definition: Definition) -> object:
    try:
        if definition.language == "sql":
            return parse(definition.code).canonical
        if definition.language == "python":
            trees = {name: _canonical_python(text) for name, text in json.loads(definition.code).items()}
            return {name: tree for name, tree in trees.items() if tree}
    except (SqlError, UsageError, RecursionError):
        pass  # The registry may hold code that a newer parser refuses. Its text still identifies it.
    return definition.code


def _canonical_python(text: str) -> list[str]:
    return [ast.dump(statement) for statement in _without_docstrings(text).body]


def _without_docstrings(text: str) -> ast.Module:
    tree = parse_python(text, "")
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = node.body[ast.get_docstring(node, clean=False) is not None :]
    return tree
