"""One item under `data_tests` in dbt's YAML, in the old style or the new, read into a `DataTest`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from partita.core.errors import UsageError, suggest
from partita.core.sql import identifier
from partita.pipeline.data_tests import accepted_value
from partita.pipeline.files import NULL_WORDS, Bare, Document, Place
from partita.pipeline.spec import DataTest, DataTestKind

_ARGUMENTS = {
    DataTestKind.NOT_NULL: (),
    DataTestKind.UNIQUE: (),
    DataTestKind.ACCEPTED_VALUES: ("values", "quote"),
    DataTestKind.RELATIONSHIPS: ("to", "field"),
}
_SETTINGS = ("where", "severity", "warn_if", "error_if", "fail_calc")
_REMARKS = ("description", "tags", "meta", "store_failures", "store_failures_as", "alias", "schema", "database")
_CALL = re.compile(r"\s*(ref|source|var)\s*\(.*\)\s*", re.DOTALL)
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

Render = Callable[[str], str]
"""Renders a value's Jinja."""


@dataclass(frozen=True)
class Node:
    """A value of a YAML file, with its place."""

    document: Document
    place: Place
    value: Any

    @property
    def where(self) -> str:
        return self.document.where(self.place)

    @property
    def is_null(self) -> bool:
        return self.value is None or (isinstance(self.value, Bare) and self.value in NULL_WORDS)

    def error(self, cause: str, remedy: str) -> UsageError:
        return self.document.error(self.place, cause, remedy)

    def _must_be(self, type_: type, noun: str, remedy: str) -> Any:
        if self.is_null:
            return type_()
        if not isinstance(self.value, type_):
            keys = [key for key in self.place if isinstance(key, str)] or ["the file"]
            subject = f"an item of {keys[-1]}" if self.place and isinstance(self.place[-1], int) else keys[-1]
            raise self.error(f"{subject} is not {noun}", remedy)
        return self.value

    def mapping(self) -> dict[str, "Node"]:
        entries = self._must_be(dict, "a mapping", "Write it as lines of key: value.")
        return {key: Node(self.document, (*self.place, key), value) for key, value in entries.items()}

    def items(self) -> list["Node"]:
        values = self._must_be(list, "a list", "Start each of its items with a dash.")
        return [Node(self.document, (*self.place, position), value) for position, value in enumerate(values)]

    def text(self) -> str:
        return str(self._must_be(str, "text", "Put quotes around it."))

    def rendered(self, render: Render) -> str:
        text = self.text()
        try:
            return render(text)
        except UsageError as error:
            raise self.error(error.cause, error.remedy) from None

    def flag(self, render: Render) -> bool:
        if (word := self.rendered(render).strip().lower()) not in _TRUTHS:
            raise self.error(f"{self.place[-1]} is {word or 'empty'}", "Write true or false.")
        return _TRUTHS[word]


def read_data_test(node: Node, table: str, column: str, render: Render) -> DataTest | None:
    """None if it is disabled. `column` is the one that it stands under, if any."""
    type_, body = _type_and_body(node)
    keys = {key: value for key, value in _flattened(body) if not value.is_null}
    if "enabled" in keys and not keys["enabled"].flag(render):
        return None
    if type_ not in _ARGUMENTS:
        remedy = (
            f"The data tests are {', '.join(_ARGUMENTS)}. Write another as a check in expectations/{table}.yaml, "
            "or let dbt compile the project, with `partita init --dbt`."
        )
        raise node.error(f"the data test {type_} cannot be run", remedy)
    kind = DataTestKind(type_)
    valid = (*_ARGUMENTS[kind], *_SETTINGS, "column_name", "name", "limit", "enabled")
    for key in (key for key in keys if key not in valid and key not in _REMARKS):
        raise keys[key].error(f"{kind} takes no {key}", suggest(key, valid))
    for key in (key for key in _ARGUMENTS[kind] if key not in keys and key != "quote"):
        raise node.error(f"{kind} needs {key}", f"Add {key} under its arguments.")
    texts: dict[str, Any] = {key: keys[key].rendered(render).strip() for key in (*_SETTINGS, "field") if key in keys}
    column = keys["column_name"].rendered(render) if "column_name" in keys else column
    name = keys["name"].text() if "name" in keys else re.sub(r"\W+", "_", f"{kind}_{table}_{column}").strip("_")
    test = DataTest(name, kind, node.where, column, **texts)
    return replace(
        test,
        severity=test.severity.lower(),
        values=_values(keys, render) if "values" in keys else (),
        to=_table(keys["to"], render) if "to" in keys else "",
        limit=_limit(keys["limit"], render) if "limit" in keys else None,
    )


def _type_and_body(node: Node) -> tuple[str, dict[str, Node]]:
    if isinstance(node.value, str):
        return str(node.value), {}
    body = node.mapping()
    if "test_name" in body:
        return body.pop("test_name").text(), body
    if len(body) != 1:
        raise node.error("a data test has one name, with its settings under it", "Indent the settings further.")
    [(type_, settings)] = body.items()
    return type_, settings.mapping()


def _flattened(body: dict[str, Node]) -> Iterator[tuple[str, Node]]:
    seen: dict[str, Node] = {}
    for outer, group in body.items():
        for key, value in group.mapping().items() if outer in ("arguments", "config") else [(outer, group)]:
            if seen.setdefault(key, value) is not value and key not in _REMARKS:
                raise value.error(f"{key} is also at {seen[key].where}", "Keep one of them.")
            yield key, value


def _values(keys: dict[str, Node], render: Render) -> tuple[str, ...]:
    quote, node = "quote" not in keys or keys["quote"].flag(render), keys["values"]
    try:
        if isinstance(node.value, str):
            values = yaml.safe_load(_evaluated(node, render))
        else:
            # dbt types a value without quotes as YAML 1.1 does.
            values = [
                yaml.safe_load(each.value) if isinstance(each.value, Bare) else each.rendered(render)
                for each in node.items()
            ]
    except (yaml.YAMLError, ValueError):
        raise node.error("values holds something that is neither a value nor text", "Put quotes around it.") from None
    if not isinstance(values, list) or not values:
        raise node.error("values is not a list of values", "Write values: [placed, shipped].")
    return tuple(accepted_value(value, quote) for value in values)


def _evaluated(node: Node, render: Render) -> str:
    """dbt lets `ref()`, `source()` and `var()` stand without braces."""
    text = node.text()
    return replace(node, value=f"{{{{ {text} }}}}" if _CALL.fullmatch(text) else text).rendered(render).strip()


def _table(node: Node, render: Render) -> str:
    name = _evaluated(node, render)
    return name[1:-1] if name == identifier(name[1:-1]) else name


def _limit(node: Node, render: Render) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text := node.rendered(render).strip()):
        raise node.error(f"limit is {text}", "Write a number of rows.")
    return int(text)
