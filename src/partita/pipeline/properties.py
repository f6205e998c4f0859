"""The YAML files under `models/`, in dbt's format: descriptions, data tests and unit tests."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from partita.core.errors import UsageError, suggest
from partita.core.sql import identifier
from partita.pipeline.data_test_entries import Node, read_data_test
from partita.pipeline.data_tests import with_data_tests
from partita.pipeline.errors import Errors
from partita.pipeline.files import files_under, read_text, read_yaml
from partita.pipeline.spec import DataTest, Table, UnitTestEntry
from partita.pipeline.tables import TableReader

_TABLE_SECTIONS = ("models", "seeds", "snapshots")
_SECTIONS = (
    *(*_TABLE_SECTIONS, "sources", "unit_tests", "version", "anchors", "analyses", "exposures", "functions"),
    *("groups", "macros", "metrics", "saved_queries", "semantic_models"),
)
_TESTS = ("tests", "data_tests")
_COMMON_KEYS = ("name", "description", "config", "meta", "tags", "docs", "constraints", *_TESTS)
_TABLE_KEYS = (
    *(*_COMMON_KEYS, "columns", "access", "group", "deprecation_date", "time_spine", "relation", "identifier"),
    *("quoting", "freshness", "loaded_at_field", "loaded_at_query", "external", "semantic_model", "metrics"),
    *("agg_time_dimension", "derived_semantics", "primary_entity"),
)
_COLUMN_KEYS = (*_COMMON_KEYS, "data_type", "quote", "granularity", "policy_tags", "entity", "dimension")
# Tests count at any depth, so that a misspelt section cannot hide them.
_IS_DBTS = re.compile(
    r"""(?:^|^---\s*\{|^\{)\s*?["']?(?:models|seeds|snapshots|sources)["']?\s*:(?:\s|\#.*)*[-\[]"""
    r"""|\b(?:data_|unit_)?tests["']?\s*:""",
    re.MULTILINE,
)
_NAMES_TABLE = re.compile(r"\{\{-?\s*(ref|source)\s*\(")
_DOC_CALL = re.compile(r"""\{\{-?\s*doc\(\s*(?:["']\w+["']\s*,\s*)?["'](\w+)["']\s*\)\s*-?\}\}""")
_DOC_BLOCK = re.compile(r"\{%-?\s*docs\s+(\w+)\s*-?%\}(.*?)\{%-?\s*enddocs\s*-?%\}", re.DOTALL)


def read_properties(
    folder: Path, tables: Mapping[str, Table], reader: TableReader, errors: Errors
) -> tuple[dict[str, Table], tuple[UnitTestEntry, ...]]:
    """The tables with their descriptions and data tests, and the unit tests."""
    properties = _Properties(folder, tables, reader, errors)
    unit_tests: list[UnitTestEntry] = []
    for file in files_under(folder, "models", (".yml", ".yaml")):
        if not _may_be_dbts(folder / file):
            continue
        with errors.caught():
            document = read_yaml(folder, file, errors)
            sections = _keys(Node(document, (), document.content), _SECTIONS)
            for name, entry in properties.entries(sections):
                with errors.caught():
                    properties.add(name, entry)
            unit_tests += [UnitTestEntry(document, each.place, each.value) for each in _items(sections, "unit_tests")]
    return properties.tables, tuple(unit_tests)


def refuse_singular_tests(folder: Path, errors: Errors) -> None:
    """Only dbt compiles them. Passed over beside data tests that do run, they would seem to hold."""
    for file in files_under(folder, "tests", (".sql",)) if (folder / "tests").is_dir() else ():
        if not file.startswith("tests/fixtures/") and _has_match(folder / file, _NAMES_TABLE, if_unreadable=False):
            remedy = (
                "Make it an expect_query_to_return_no_rows in expectations/TABLE.yaml, "
                "set `dbt` in pipeline.yaml, or move it out of tests/."
            )
            errors.add(
                UsageError("this singular test would never run, as dbt does not compile the project", remedy, file)
            )


def _may_be_dbts(path: Path) -> bool:
    """Other YAML, such as a Python model's own settings, is left alone, whatever it holds."""
    return _has_match(path, _IS_DBTS, if_unreadable=True)  # `read_yaml` says why.


def _has_match(path: Path, pattern: re.Pattern[str], if_unreadable: bool) -> bool:
    try:
        return bool(pattern.search(path.read_bytes().replace(b"\0", b"").decode("utf-8-sig", errors="ignore")))
    except OSError:
        return if_unreadable


def _keys(node: Node, valid: tuple[str, ...]) -> dict[str, Node]:
    keys = node.mapping()
    # A key that only defines an anchor for later use starts with one of these by convention.
    for key in (key for key in keys if key not in valid and not key.startswith(("_", "x-", "."))):
        raise keys[key].error(f"unknown key {key}", suggest(key, valid))
    return keys


def _items(keys: Mapping[str, Node], *names: str) -> list[Node]:
    return [item for name in names if name in keys for item in keys[name].items()]


def _name_of(node: Node) -> str:
    if not (name := node.mapping().get("name")) or not name.text():
        raise node.error("this entry has no name", "Start it with - name: NAME.")
    return name.text()


def _has_tests(entry: Node) -> bool:
    keys = entry.mapping()
    return bool(_items(keys, *_TESTS)) or any(map(_has_tests, _items(keys, "columns")))


class _Properties:
    def __init__(self, folder: Path, tables: Mapping[str, Table], reader: TableReader, errors: Errors) -> None:
        self.tables = dict(tables)
        self._folder = folder
        self._reader = reader
        self._sources = reader.sources
        self._errors = errors
        self._homes: dict[str, str] = {}

    def entries(self, sections: Mapping[str, Node]) -> Iterator[tuple[str, Node]]:
        for entry in _items(sections, *_TABLE_SECTIONS):
            with self._errors.caught():
                yield self._reader.names.find(_name_of(entry), entry.where), entry
        for group in _items(sections, "sources"):
            keys = _keys(group, (*_TABLE_KEYS, "tables", "database", "schema", "loader", "overrides"))
            for key in (key for key in (*_TESTS, "columns") if key in keys):
                raise keys[key].error(f"{key} belongs to a table", "Move it to an entry under tables.")
            for entry in _items(keys, "tables"):
                name = self._sources.get(f"{_name_of(group)}_{_name_of(entry)}") or self._sources.get(_name_of(entry))
                # dbt projects list more raw tables than they read.
                if name or _has_tests(entry):
                    yield name or self._sources.find(_name_of(entry), entry.where), entry

    def add(self, name: str, entry: Node) -> None:
        if name in self._homes:
            raise entry.error(f"{name} also has an entry at {self._homes[name]}", "Merge the two.")
        self._homes[name] = entry.where
        keys = _keys(entry, _TABLE_KEYS)
        self._check_config(name, keys)
        tests = self._tests(keys, name, "")
        descriptions = {}
        for node in _items(keys, "columns"):
            column, column_keys = _name_of(node), _keys(node, _COLUMN_KEYS)
            self._check_config(name, column_keys)
            if description := self._description(column_keys):
                descriptions[column.lower()] = description
            is_quoted = "quote" in column_keys and column_keys["quote"].flag(self._render)
            tests += self._tests(column_keys, name, identifier(column) if is_quoted else column)
        if name not in self.tables:
            return  # It has an error of its own.
        table = replace(self.tables[name], description=self._description(keys), column_descriptions=descriptions)
        self.tables[name] = with_data_tests(table, tests, self._reader.names)

    def _check_config(self, table: str, keys: Mapping[str, Node]) -> None:
        config = keys["config"].mapping() if "config" in keys else {}
        for key in (key for key in _TESTS if key in config):
            raise config[key].error(f"{key} cannot be under config", "Move it out, beside name.")
        contract = config["contract"].mapping() if "contract" in config else {}
        if "enforced" in contract and contract["enforced"].flag(self._render):
            remedy = f"Declare the columns under models.{table}.columns in pipeline.yaml, and constraints as tests."
            raise config["contract"].error("a contract cannot be enforced", remedy)

    def _tests(self, keys: Mapping[str, Node], table: str, column: str) -> list[DataTest]:
        tests = []
        for node in _items(keys, *_TESTS):
            with self._errors.caught():
                tests.append(read_data_test(node, table, column, self._render))
        return [test for test in tests if test]

    def _render(self, text: str) -> str:
        return self._reader.render("a value", text)[0]

    def _description(self, keys: Mapping[str, Node]) -> str:
        if (node := keys.get("description")) is None:
            return ""

        def block(call: re.Match[str]) -> str:
            if call[1] not in self._docs:
                cause = f"no Markdown file under models/ has a docs block named {call[1]}"
                raise node.error(cause, suggest(call[1], self._docs))
            return self._docs[call[1]]

        return _DOC_CALL.sub(block, node.text()).strip()

    @cached_property
    def _docs(self) -> dict[str, str]:
        files = files_under(self._folder, "models", (".md",))
        return {
            name: text.strip() for file in files for name, text in _DOC_BLOCK.findall(read_text(self._folder, file))
        }
