"""A table's code as the registry keeps it, and a pipeline that runs such code in place of its folder's.

The registry has the table's `Definition`, and the JSON of `extras_of`. Neither holds a location or a credential, which
always come from the folder. Later releases must be able to read this JSON.
"""

import ast
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from partita.core.delivery import FetchSettings
from partita.core.errors import UsageError
from partita.core.partition import public_name
from partita.pipeline.config import environment_variables, read_configuration
from partita.pipeline.errors import Errors
from partita.pipeline.files import LongFloat, read_float
from partita.pipeline.loader import parents_first
from partita.pipeline.names import Names
from partita.pipeline.python_imports import Modules, parameters_of
from partita.pipeline.settings import ModelSettings, SourceSettings
from partita.pipeline.spec import (
    CUTS_INPUTS,
    LASTING_TYPES,
    DataTest,
    DataTestKind,
    Definition,
    Kind,
    PipelineSpec,
    PythonCode,
    PythonModule,
    SqlCode,
    Suite,
    Table,
)
from partita.pipeline.sql_inputs import Origin, read_query
from partita.pipeline.tables import keyed_tables, versioned
from partita.pipeline.validation import is_partitioned
from partita.pipeline.versions import FETCHING_KEYS, MAIN_MODULE, digest, fetch_settings_of

_LONG_FLOAT = "partita:number"


class StoredTable(NamedTuple):
    definition: Definition
    extras: str | None


def extras_digest(table: Table) -> str:
    return digest([table.suite.digest, _unversioned_settings(table)])[:32]


def extras_of(table: Table) -> str:
    extras: dict[str, Any] = {"settings": _unversioned_settings(table), "suite": _with_digits(asdict(table.suite))}
    if table.source:
        # What stands in for the location in a folder that does not have the source.
        absence = table.source.model_dump(include={"missing", "allow_empty", "delay"})
        extras["source"] = {"partitioned": table.is_partitioned, "cut": table.fetch_settings.cut, "absence": absence}
    elif table.python:
        extras["python"] = asdict(table.python)
    elif table.sql:
        extras["file"] = table.sql.file
    return json.dumps(extras, default=str)


def _unversioned_settings(table: Table) -> dict[str, Any]:
    settings = (table.source or table.model).model_dump(mode="json", exclude_defaults=True, by_alias=True)
    known = json.loads(table.definition.settings).keys() | (FETCHING_KEYS | {"encoding"} if table.source else set())
    return {key: value for key, value in settings.items() if key not in known}


def _with_digits(value: object) -> object:
    if isinstance(value, dict):
        return {key: _with_digits(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_digits(each) for each in value]
    return {_LONG_FLOAT: value.text} if isinstance(value, LongFloat) else value


def with_stored_code(
    folder: Path, own: PipelineSpec | None, stored: Mapping[str, StoredTable], wanted: Collection[str]
) -> tuple[PipelineSpec, set[str]]:
    """The tables named in `wanted` get their stored code, or are left out if there is none.

    `own` is the folder's pipeline, or None if it cannot be read. Also returns the names that were treated so: a table
    that could not run beside those in `wanted` joins them.
    """
    restorer, chosen = _Restorer(folder, own, stored), set(wanted)
    own_tables = own.tables if own else {}
    while True:
        tables = {name: table for name, table in own_tables.items() if public_name(name) not in chosen}
        tables |= {table.name: table for name in sorted(chosen & stored.keys()) for table in restorer.tables(name)}
        if not (more := set(_misfits(tables, chosen)) - chosen):
            # In the folder's order, so that `status` lists the tables alike whichever code they run.
            return restorer.pipeline({name: tables[name] for name in (*own_tables, *tables) if name in tables}), chosen
        chosen |= more


def _misfits(tables: Mapping[str, Table], chosen: Collection[str]) -> Iterator[str]:
    zones = {table.timezone for name, table in tables.items() if public_name(name) in chosen}
    for table in tables.values():
        absent = [name for name in table.parents if name not in tables]
        if table.public_name in chosen:
            yield from absent
            yield from (name for test in table.suite.data_tests for name in test.tables if name not in tables)
        elif absent or zones - {table.timezone}:
            yield table.public_name


class _Restorer:
    def __init__(self, folder: Path, own: PipelineSpec | None, stored: Mapping[str, StoredTable]) -> None:
        self._folder = folder.resolve()
        self._settings, self._document = read_configuration(folder)
        self._own = own
        self._stored = stored
        self._names = Names("table", {*stored, *(own.public_tables if own else ())})

    def pipeline(self, tables: Mapping[str, Table]) -> PipelineSpec:
        for table in tables.values():
            for name in (name for name in table.parents if name not in tables):
                remedy = "Publish the two together, with a branch."
                raise UsageError(f"the published code of {table.public_name} reads {name}, which has none", remedy)
        settings, names = self._settings, Names("table", tables)
        targets = tuple(
            each.model_copy(update={"tables": each.tables and tuple(names.get(name) or name for name in each.tables)})
            for each in settings.targets
        )
        with Errors() as errors:
            ordered = parents_first(tables, dict.fromkeys(tables, "the published code"), errors)
        return PipelineSpec(
            name=settings.name,
            folder=self._folder,
            timezone=next((table.timezone for table in tables.values()), settings.timezone),
            start=settings.start,
            end=settings.end,
            tables=ordered,
            targets=targets,
            schedule=settings.schedule,
            variables=self._own.variables if self._own else environment_variables(settings),
            protected=settings.protected,
            unit_tests=self._own.unit_tests if self._own else (),
        )

    def tables(self, name: str) -> list[Table]:
        definition, text = self._stored[name]
        extras = json.loads(text or "{}", object_hook=_read_number)
        settings = json.loads(definition.settings) | extras.get("settings", {})
        timezone = settings.pop("timezone")
        for mark in (LASTING_TYPES, CUTS_INPUTS):
            settings.pop(mark, None)
        if "columns" in settings:
            settings["columns"] = {column.pop("name"): column for column in settings["columns"]}
        if "from" in settings:
            tables = list(keyed_tables(name, ModelSettings.model_validate(settings), definition))
        elif definition.language == "none":
            tables = [versioned(self._source(name, settings, extras, timezone), definition)]
        else:
            tables = [versioned(self._model(name, ModelSettings.model_validate(settings), extras), definition)]
        table = replace(tables[-1], suite=self._suite(name, extras))
        if own := self._own and self._own.tables.get(name):
            table = replace(table, description=own.description, column_descriptions=own.column_descriptions)
        return [*tables[:-1], table]

    def _source(self, name: str, settings: dict[str, Any], extras: Mapping[str, Any], timezone: str) -> Table:
        # A dbt project's seeds have a location too, though pipeline.yaml does not list them.
        own = self._own.tables.get(name) if self._own else None
        if not (located := self._settings.sources.get(name) or (own and own.source)):
            known = extras.get("source", {"partitioned": True, "cut": "", "absence": {}})
            source = SourceSettings.model_validate(settings | known["absence"])
            cut = FetchSettings(known["cut"])
            return Table(name, Kind.SOURCE, known["partitioned"], source=source, fetch_settings=cut)
        source = SourceSettings.model_validate(settings).model_copy(
            update={key: getattr(located, key) for key in FETCHING_KEYS}
        )
        where = self._document.where(("sources", name, "dlt" if source.dlt else "python"))
        python = Modules(self._folder).source(source.function, where) if source.function else None
        fetch_settings = fetch_settings_of(source, timezone, python)
        return Table(
            name, Kind.SOURCE, is_partitioned(source), source=source, python=python, fetch_settings=fetch_settings
        )

    def _model(self, name: str, model: ModelSettings, extras: Mapping[str, Any]) -> Table:
        table, definition = (
            Table(name, Kind(model.kind), model.kind == "partitioned", model=model),
            self._stored[name][0],
        )
        if definition.language == "sql":
            file = f"{extras.get('file', name + '.sql')} (as published)"
            query = read_query(definition.code, Origin(file), self._names, table.is_partitioned)
            table, inputs = replace(table, sql=SqlCode(file, query.text, query.names_partition)), set(query.tables)
        else:
            code = _python(extras["python"]) if "python" in extras else self._python_of(name, definition)
            table = replace(table, python=code)
            inputs = {found for each in code.parameters if each != "date" and (found := self._names.get(each))}
        return replace(table, inputs=tuple(sorted(inputs - {name})), reads_itself=name in inputs)

    def _python_of(self, name: str, definition: Definition) -> PythonCode:
        """Release 0.1.0 kept the modules' texts, but not where they lay."""
        own = self._own.tables[name].python if self._own and name in self._own.tables else None
        main = own.module if own else f"models.{name}"
        texts = {main if key == MAIN_MODULE else key: text for key, text in json.loads(definition.code).items()}
        packages = {".".join(key.split(".")[:end]) for key in texts for end in range(1, key.count(".") + 1)}
        modules = {
            key: PythonModule(f"{key.replace('.', '/')}.py", texts.get(key, ""), key in packages)
            for key in sorted({*texts, *packages})
        }
        functions = [node for node in ast.parse(texts[main]).body if isinstance(node, ast.FunctionDef)]
        arguments = [node.args for node in functions if node.name == "model"][-1]
        used = [
            key for key, optional in parameters_of(arguments) if not optional or key == "date" or self._names.get(key)
        ]
        return PythonCode(main, "model", tuple(used), modules)

    def _suite(self, name: str, extras: Mapping[str, Any]) -> Suite:
        if "suite" not in extras:
            return self._own.tables[name].suite if self._own and name in self._own.tables else Suite()
        saved = extras["suite"]
        code = {type_: _python(each) for type_, each in saved["code"].items()}
        suite = Suite(**saved | {"checks": tuple(saved["checks"]), "tables": tuple(saved["tables"]), "code": code})
        return replace(suite, data_tests=tuple(map(_data_test, saved.get("data_tests", ()))))


def _data_test(saved: Mapping[str, Any]) -> DataTest:
    typed = {"kind": DataTestKind(saved["kind"]), "values": tuple(saved["values"]), "tables": tuple(saved["tables"])}
    return DataTest(**{**saved, **typed})


def _python(saved: Mapping[str, Any]) -> PythonCode:
    modules = {name: PythonModule(**module) for name, module in saved["modules"].items()}
    return PythonCode(
        saved["module"], saved["function"], tuple(saved["parameters"]), modules, saved.get("takes_session", False)
    )


def _read_number(value: dict[str, Any]) -> object:
    return read_float(value[_LONG_FLOAT]) if _LONG_FLOAT in value else value
