"""One SELECT, parsed: its words, and the tables and table functions in its FROM clauses.

sqlglot goes first, as it needs no connection. What it cannot parse goes to DuckDB's own parser.
"""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

_DIALECT = DuckDB()
_STRINGS = frozenset(kind for kind in TokenType if kind.name.endswith("STRING"))
_QUERY_OPENERS = ("select", "from", "with", "pivot", "unpivot", "values", "(")
_BEFORE_A_TABLE = ("from", "join", "pivot", "unpivot", "table", "summarize", "(", ",", ":")
_WRITES = (TokenType.INSERT, TokenType.UPDATE, TokenType.DELETE, TokenType.MERGE)
_ONE_SELECT = "Write one SELECT, perhaps with CTEs. partita creates and fills the table."
# It would log a warning for each statement that it does not know.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


class SqlError(Exception):
    def __init__(self, cause: str, remedy: str = "", line: int = 0) -> None:
        super().__init__(cause, remedy, line)
        self.cause, self.remedy, self.line = cause, remedy, line


class Reference(NamedTuple):
    kind: Literal["table", "cte", "function", "word"]
    """A `word` stands where a table could, in SQL of which neither parser gives a tree."""
    name: str
    schema: str
    offset: int
    line: int


@dataclass(frozen=True)
class Statement:
    text: str
    """Without its closing semicolon."""
    references: tuple[Reference, ...]
    canonical: tuple[str, ...]
    """The same for two texts that differ only in comments, layout and the case of keywords."""
    outline: str
    """Each word in lower case and followed by one space, with '' in place of a string."""
    lines: tuple[int, ...]
    tree: exp.Expr | None
    """None if only DuckDB can parse it."""

    def line_of(self, position_in_outline: int) -> int:
        return self.lines[self.outline.count(" ", 0, position_in_outline)]


@lru_cache(maxsize=8)
def parse(text: str) -> Statement:
    text, tokens = _single_statement(text)
    if nodes := _nodes(text, tokens):
        references = tuple(_references(nodes))
        names = [node.name for node in nodes if isinstance(node, exp.Identifier) and _may_name_a_column(node)]
        canonical = (*(_folded(token, text) for token in tokens), "", *names)
    else:
        references = tuple(_references_by_duckdb(text, tokens))
        canonical = tuple(text[token.start : token.end + 1] for token in tokens)
    words = [(word, token.line) for token in tokens for word in _outline_words(token)]
    outline = "".join(f"{word} " for word, _ in words)
    return Statement(
        text, references, canonical, outline, tuple(line for _, line in words), nodes[0] if nodes else None
    )


def _single_statement(text: str) -> tuple[str, list[Token]]:
    try:
        tokens = _DIALECT.tokenize(text)
    except SqlglotError:
        _check_syntax(text)
        raise SqlError("a quote or a comment is never closed", "Close it.") from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        text = text[: tokens.pop().start]
    if not tokens:
        raise SqlError("holds no SQL", _ONE_SELECT)
    for token in tokens:
        if token.token_type is TokenType.SEMICOLON:
            raise SqlError("holds more than one statement", _ONE_SELECT, token.line)
    return text.rstrip(), tokens


def _folded(token: Token, text: str) -> str:
    if token.token_type in _STRINGS:
        return text[token.start : token.end + 1]
    return token.text.lower()


def _outline_words(token: Token) -> list[str]:
    if token.token_type in _STRINGS:
        return ["''"]
    if token.token_type is TokenType.IDENTIFIER and not token.text.isidentifier():
        return ['""']
    return token.text.lower().split()


def _may_name_a_column(identifier: exp.Identifier) -> bool:
    """Whether its case can reach the output. A table's does only in a subquery that is a column."""
    node = identifier.parent
    if not isinstance(node, exp.Table):
        return True
    while node and not (node.arg_key == "expressions" and isinstance(node.parent, exp.Select)):
        node = node.parent
    return node is not None


def _nodes(text: str, tokens: list[Token]) -> list[exp.Expr]:
    """Empty unless sqlglot finds a plain query."""
    try:
        [tree] = _DIALECT.parser().parse(tokens, text)
    except Exception:  # Odd input also raises RecursionError, AttributeError and others.
        return []
    nodes = list(tree.walk()) if isinstance(tree, exp.Query | exp.Pivot | exp.Values) else []
    return [] if any(isinstance(node, (exp.DML, exp.Into, exp.Command)) for node in nodes) else nodes


def _references(nodes: list[exp.Expr]) -> Iterator[Reference]:
    for node in (node for node in nodes if isinstance(node, (exp.Table, exp.Lateral))):
        meta = node.this.meta if isinstance(node.this, exp.Expr) else {}
        at = meta.get("start", -1), meta.get("line", 0)
        if isinstance(node.this, exp.Func):
            function = node.this.sql(_DIALECT, comments=False).partition("(")[0].strip('"')
            yield Reference("function", function.lower(), "", *at)
        elif isinstance(node, exp.Table) and node.name:
            schema = ".".join(part.name for part in node.parts[:-1])
            is_cte = schema.lower() in ("", "recurring") and node.name.lower() in _visible_ctes(node)
            yield Reference("cte" if is_cte else "table", node.name, schema, *at)


def _visible_ctes(table: exp.Table) -> set[str]:
    """sqlglot's own scopes lose the tables under a PIVOT statement, and take a pivoted CTE for a table."""
    visible: set[str] = set()
    path: list[exp.Expr] = [table]
    while parent := path[-1].parent:
        child = path[-1]
        if isinstance(parent, exp.With) and isinstance(child, exp.CTE):
            body = child.this.unnest()
            recurs = parent.recursive and isinstance(body, exp.Union) and any(node is body.expression for node in path)
            visible.update(cte.alias.lower() for cte in parent.expressions[: (child.index or 0) + bool(recurs)])
        elif (clause := parent.args.get("with_")) and clause is not child:
            visible.update(cte.alias.lower() for cte in clause.expressions)
        path.append(parent)
    return visible


def _check_syntax(text: str) -> None:
    import duckdb

    try:
        statements = duckdb.extract_statements(text)
    except duckdb.Error as error:
        line = re.search(r"^LINE (\d+):", str(error), re.MULTILINE)
        cause = str(error).splitlines()[0].removeprefix("Parser Error: ")
        remedy = "Correct the SQL, which is in DuckDB's dialect."
        raise SqlError(cause, remedy, int(line[1]) if line else 0) from None
    # DuckDB makes several statements of a PIVOT that does not list its values.
    if not statements or statements[-1].type not in (duckdb.StatementType.SELECT, duckdb.StatementType.MULTI):
        raise SqlError("is not a SELECT", _ONE_SELECT)


def _references_by_duckdb(text: str, tokens: list[Token]) -> Iterator[Reference]:
    import duckdb

    _check_syntax(text)
    with duckdb.connect() as db:
        [(serialized,)] = db.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
    try:
        tree = json.loads(serialized)
        yield from _possible_references(tokens) if tree["error"] else _walk(tree, frozenset(), text.encode())
    except RecursionError:
        raise SqlError("is nested too deeply", "Split it into several models.") from None


def _possible_references(tokens: list[Token]) -> Iterator[Reference]:
    """For a PIVOT that DuckDB will not serialize. One input too many costs a rebuild; one too few, a failed build."""
    words = [token.text.lower() for token in tokens]
    if words[0] not in _QUERY_OPENERS or any(token.token_type in _WRITES for token in tokens):
        raise SqlError("is not a SELECT", _ONE_SELECT)
    leads = [f"{before}." if (before, word) == ("main", ".") else word for before, word in pairwise(["", *words])]
    for before, token, after in zip(leads, tokens[1:], [*words[2:], ""], strict=False):
        if before in (*_BEFORE_A_TABLE, "main.") and after not in (".", "(") and token.token_type not in _STRINGS:
            yield Reference("word", token.text, "", token.start, token.line)


def _walk(node: Any, ctes: frozenset[str], text: bytes) -> Iterator[Reference]:
    if isinstance(node, list):
        for entry in node:
            yield from _walk(entry, ctes, text)
    if not isinstance(node, dict):
        return
    for cte in node.get("cte_map", {}).get("map", ()):
        yield from _walk(cte["value"], ctes, text)
        ctes |= {cte["key"].lower()}
    kind = node.get("type")
    if kind in ("BASE_TABLE", "TABLE_FUNCTION"):
        before = text[: node["query_location"]].decode()
        at = len(before), before.count("\n") + 1
        if kind == "TABLE_FUNCTION":
            yield Reference("function", node["function"]["function_name"], "", *at)
        else:
            name, schema = node["table_name"], node["schema_name"]
            is_cte = schema.lower() in ("", "recurring") and name.lower() in ctes
            yield Reference("cte" if is_cte else "table", name, schema, *at)
    elif (kind == "SHOW_REF" and not node.get("query")) or (isinstance(kind, str) and kind.endswith("_QUERY_NODE")):
        raise SqlError("is not a SELECT", _ONE_SELECT)
    for key, child in node.items():
        recurs = kind == "RECURSIVE_CTE_NODE" and key == "right"
        if key != "cte_map":
            yield from _walk(child, ctes | {node["cte_name"].lower()} if recurs else ctes, text)
