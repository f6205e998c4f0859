"""One item under `unit_tests` in dbt's YAML, read into a `UnitTest`."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

from partita.core.errors import UsageError, suggest
from partita.core.period import PartitionKey, Period
from partita.core.period_keys import find_period
from partita.pipeline.config import read_var
from partita.pipeline.data_test_entries import Node
from partita.pipeline.files import Bare, files_under, read_text
from partita.pipeline.names import Names
from partita.pipeline.spec import PARAMETERS, Fixture, Kind, PipelineSpec, Table, UnitTestEntry

_KEYS = ("name", "model", "given", "expect", "overrides", "description", "config", "meta", "tags")
_FIXTURE_KEYS = ("rows", "format", "fixture")
_FIXTURES = "tests/fixtures"
_CALL = re.compile(r"""(ref|source)\(\s*(?:["']([^"']+)["']\s*,\s*)?["']([^"']+)["']\s*\)""")


@dataclass(frozen=True)
class UnitTest:
    name: str
    model: str
    where: str
    given: Mapping[str, Fixture]
    """By table."""
    expect: Fixture
    period: PartitionKey
    variables: Mapping[str, object]


def read_unit_test(entry: UnitTestEntry, pipeline: PipelineSpec) -> UnitTest | None:
    """None if it is disabled."""
    node = Node(entry.document, entry.place, entry.content)
    keys = _keys(node, _KEYS, required=("name", "model", "expect"))
    config = keys["config"].mapping() if "config" in keys else {}
    if "enabled" in config and not config["enabled"].flag(str):
        return None
    names = Names("table", pipeline.public_tables)
    table = pipeline.tables[names.find(keys["model"].text(), keys["model"].where)]
    if table.kind is Kind.SOURCE:
        raise keys["model"].error(f"{table.name} is a source, which has no code to test", "Name a model.")
    given: dict[str, Fixture] = {}
    for item in keys["given"].items() if "given" in keys else ():
        fields = _keys(item, ("input", *_FIXTURE_KEYS), required=("input",))
        name = _input(fields["input"], table, pipeline)
        if name in given:
            raise item.error(f"{name} is given twice", "Put its rows in one list.")
        given[name] = _fixture(item, fields, pipeline)
    expect = _fixture(keys["expect"], _keys(keys["expect"], _FIXTURE_KEYS), pipeline)
    overrides = _overrides(keys["overrides"]) if "overrides" in keys else {}
    parameters = {name: overrides.pop(name) for name in PARAMETERS if name in overrides and table.is_partitioned}
    variables = {name: read_var(each.document, name, each.value, each.place) for name, each in overrides.items()}
    period = _period(parameters, table, pipeline)
    return UnitTest(keys["name"].text(), table.name, node.where, given, expect, period, variables)


def _keys(node: Node, valid: tuple[str, ...], required: tuple[str, ...] = ()) -> dict[str, Node]:
    keys = node.mapping()
    for key in (key for key in keys if key not in valid):
        raise keys[key].error(f"unknown key {key}", suggest(key, valid))
    for key in (key for key in required if key not in keys or keys[key].is_null):
        raise node.error(f"{key} is missing", f"Add the key {key}.")
    return keys


def _input(node: Node, table: Table, pipeline: PipelineSpec) -> str:
    text, names = node.text().strip(), Names("table", pipeline.public_tables)
    if text == "this":
        return table.name
    if not (call := _CALL.fullmatch(text)):
        return names.find(text, node.where)
    return (call[1] == "source" and names.get(f"{call[2]}_{call[3]}")) or names.find(call[3], node.where)


def _fixture(node: Node, keys: Mapping[str, Node], pipeline: PipelineSpec) -> Fixture:
    if ("rows" in keys) == ("fixture" in keys):
        raise node.error("it needs either rows or fixture", "For no rows, write rows: [].")
    format_ = keys["format"].text() if "format" in keys else "dict" if "rows" in keys else "csv"
    if format_ not in ("dict", "csv", "sql"):
        raise keys["format"].error(f"format is {format_}", "Write dict, csv or sql.")
    if "fixture" in keys:
        file = _fixture_file(keys["fixture"], format_, pipeline)
        text, where = read_text(pipeline.folder, file), file
    elif format_ == "dict":
        return [{name: each.value for name, each in _row(row).items()} for row in keys["rows"].items()]
    else:
        text, where = keys["rows"].text(), keys["rows"].where
    return text if format_ == "sql" else _read_csv(text, where)


def _row(node: Node) -> dict[str, Node]:
    row = node.mapping()
    if len(set(map(str.lower, row))) < len(row):
        raise node.error("this row names a column twice", "Keep one of them. Case does not count.")
    return row


def _fixture_file(node: Node, format_: str, pipeline: PipelineSpec) -> str:
    files = list(files_under(pipeline.folder, _FIXTURES, (f".{format_}",)))
    found = [file for file in files if PurePosixPath(file).stem == node.text()]
    if len(found) > 1:
        raise node.error(f"{' and '.join(found)} have the same name", "Rename one of them.")
    if not found:
        stems = [PurePosixPath(file).stem for file in files]
        remedy = suggest(node.text(), stems) if stems else "Write it, or give the format of the one that is there."
        raise node.error(f"there is no {node.text()}.{format_} under {_FIXTURES}/", remedy)
    return found[0]


def _read_csv(text: str, where: str) -> Fixture:
    try:
        header, *lines = [line for line in csv.reader(io.StringIO(text), strict=True) if line] or [[]]
    except csv.Error as error:
        raise UsageError(f"is not valid CSV: {error}", "Correct its quotes.", where) from None
    header = [name.strip() for name in header]
    if "" in header:
        cause = f"field {header.index('') + 1} of the header has no name"
        raise UsageError(cause, "Start with the column names, and put no comma after the last.", where)
    if len(set(map(str.lower, header))) < len(header):
        raise UsageError("the header names a column twice", "Keep one of them.", where)
    for number, line in enumerate(lines, 1):
        if len(line) != len(header):
            cause = f"row {number} has {len(line)} fields, and the header {len(header)}"
            raise UsageError(cause, "Separate fields with commas, and put quotes around a value that holds one.", where)
    # As in dbt, only an empty field is NULL.
    return [{name: _field(value) for name, value in zip(header, line, strict=True)} for line in lines]


def _field(text: str) -> str:
    return text if text and Bare(text).typed() is None else Bare(text)


def _overrides(node: Node) -> dict[str, Node]:
    keys = _keys(node, ("vars", "macros", "env_vars"))
    for key in (key for key in ("macros", "env_vars") if key in keys and keys[key].mapping()):
        remedy = "Read the value with var(), and set it under overrides.vars."
        raise keys[key].error(f"only a dbt project's tests can override {key}", remedy)
    return keys["vars"].mapping() if "vars" in keys else {}


def _period(parameters: Mapping[str, Node], table: Table, pipeline: PipelineSpec) -> PartitionKey:
    """The parameters follow from the period, as they do in a run, so they must name the same one."""
    grain, zone = table.grain, pipeline.timezone
    if grain is None:
        return None
    periods = Period(pipeline.start).overlapping(grain, zone)
    if node := parameters.get("date"):
        periods = find_period(node.text(), zone, node.where).overlapping(grain, zone)
    for name in (name for name in ("start", "end") if name in parameters):
        node, is_end = parameters[name], name == "end"
        moment = _moment(node, zone)
        period = Period.at(moment - timedelta(microseconds=is_end), grain, zone)
        if period.bounds(zone)[is_end].timestamp() != moment.timestamp():
            cause = f"{table.name} has {grain}s, and none of them {name}s at {node.text()}"
            raise node.error(cause, f"Write {period.bounds(zone)[is_end].isoformat()}.")
        if period not in periods and name != min(parameters, key=PARAMETERS.index):
            raise node.error(f"{name} belongs to {period}, and the other parameters to {periods[0]}", "Set only one.")
        periods = [period]
    return periods[0]


def _moment(node: Node, zone: str) -> datetime:
    try:
        moment = datetime.fromisoformat(node.text())
        return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))).astimezone(ZoneInfo("UTC"))
    except (ValueError, OverflowError):
        raise node.error(f"{node.text()!r} is not a time", "Write 2026-01-10, or 2026-01-10T14:00+01:00.") from None
