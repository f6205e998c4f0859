"""Puts the pipeline's tables in place of the relations that compiled SQL names."""

import re
from collections.abc import Callable, Iterable

from partita.core.schema import is_stored_as_another
from partita.core.sql import identifier
from partita.pipeline.dbt.nodes import Node

Resolve = Callable[[Node], str]
"""What stands for a node in a FROM clause."""

_PART = r'(?:"(?:[^"]|"")+"|\w+)'
_COMMENT = r"--[^\n]*|/\*.*?\*/"
RELATION = rf"{_PART}\.{_PART}\.{_PART}"
_TOKEN = re.compile(rf"{_COMMENT}|'(?:[^']|'')*'|\$\$.*?\$\$|(?P<relation>{RELATION})|{_PART}", re.DOTALL)
_NO_ALIAS = (
    *("where", "join", "inner", "left", "right", "full", "cross", "natural", "asof", "semi", "anti", "positional"),
    *("on", "using", "group", "having", "qualify", "window", "order", "limit", "offset", "fetch", "select"),
    *("union", "except", "intersect", "pivot", "unpivot", "tablesample"),
)
_ALIAS = re.compile(rf"(?:\s|{_COMMENT})*+(?!(?:{'|'.join(_NO_ALIAS)})\b){_PART}", re.IGNORECASE | re.DOTALL)


class Relations:
    def __init__(self, nodes: Iterable[Node]) -> None:
        # A source that a seed fills has the seed's relation, and comes after it.
        self._nodes = {_key(node.relation): node for node in reversed(list(nodes))}

    def find(self, relation: str) -> Node | None:
        return self._nodes.get(_key(relation))

    def read_by(self, sql: str) -> list[Node]:
        """With a node for each time that it is named."""
        found = (self.find(match["relation"]) for match in _TOKEN.finditer(sql) if match["relation"])
        return [node for node in found if node]

    def rewrite(self, sql: str, resolve: Resolve) -> str:
        """Strings and comments stay as they are."""

        def replace(match: re.Match[str]) -> str:
            if not (match["relation"] and (node := self.find(match["relation"]))):
                return match[0]
            name = identifier(node.identifier)
            if sql.startswith(".", match.end()):
                return name
            rows = with_dbts_types(resolve(node), node)
            return rows if rows.endswith(f".{name}") or _ALIAS.match(sql, match.end()) else f"{rows} AS {name}"

        return _TOKEN.sub(replace, sql)


def table_in_from(name: str) -> str:
    """With the schema, as models often have a CTE that is named after a table."""
    return f"main.{identifier(name)}"


def with_dbts_types(rows: str, node: Node) -> str:
    """A sum of integers is stored as a decimal and an enum as text, which would change `//`, `median` and ORDER BY."""
    casts = [
        f"{identifier(name)}::{type_} AS {identifier(name)}"
        for name, type_ in node.columns or ()
        if is_stored_as_another(type_)
    ]
    return f"(SELECT * REPLACE ({', '.join(casts)}) FROM {rows})" if casts else rows


def _key(relation: str) -> str:
    return relation.replace('"', "").lower()
