"""Notices when a node's SQL depends on more than the project's files and its inputs' columns."""

import datetime
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import jinja2
from dbt.compilation import Compiler
from dbt.context.base import get_context_modules

from .scratch import Scratch

_NO_FROM = r"(?:(?!\bfrom\b).)*"
_ASKS_FOR_COLUMNS = re.compile(
    r"^\s*describe\b|\) as __dbt_sbq\s+where false\s+limit 0\s*$"
    rf"""|^{_NO_FROM}from \(describe (?:"[^"]*"|[^()"])*\)\s*(?:(?:where|order)\b{_NO_FROM})?$""",
    re.I | re.S,
)
_ABSENT = re.compile(r"""(?:Table|Schema|Catalog)(?: with name)? "?([^\s"]+)"? does not exist""")
_TRANSACTION = re.compile(r"\s*(begin|commit|rollback)\s*", re.I)
_PIVOT = re.compile(r"\bpivot(_wider)?\b(?!\")", re.I)


class Watch:
    def __init__(self, adapter: Any, scratch: Scratch, relations: Mapping[str, str]) -> None:
        """`relations` has each node's, by id."""
        self._adapter = adapter
        self._scratch = scratch
        self._relations = relations
        self._node: Any = None
        self._entry: dict[str, Any] = {}
        self._add_query = adapter.connections.add_query
        adapter.connections.query_header = None
        adapter.connections.add_query = self._on_query
        adapter.get_relation = self._get_relation
        jinja2.filters.FILTERS["random"] = lambda *_: self.refuse("clock", "the filter random")

    @contextmanager
    def watching(self, node: Any, entry: dict[str, Any]) -> Iterator[None]:
        """What is found goes into `entry`. With no node, nothing is watched."""
        before = self._node, self._entry
        self._node, self._entry = node, entry
        try:
            yield
        finally:
            self._node, self._entry = before

    def refuse(self, kind: str, subject: str) -> NoReturn:
        self._entry.setdefault("obstacles", []).append([kind, subject])
        raise RuntimeError(f"partita cannot compile SQL that depends on {subject}")

    def context(self, modules: Mapping[str, Any]) -> dict[str, Any]:
        """What replaces the parts of Jinja's context that differ from run to run."""

        def trap(name: str) -> Any:
            return jinja2.StrictUndefined(exc=lambda _: self.refuse("clock", name))  # type: ignore[arg-type]

        def stopped(type_: type, *names: str) -> type:
            methods = {
                name: staticmethod(lambda *_, name=name, **__: self.refuse("clock", f"{name}()")) for name in names
            }
            return type(type_.__name__, (type_,), methods)

        clocks = {
            "date": stopped(datetime.date, "today"),
            "datetime": stopped(datetime.datetime, "now", "utcnow", "today"),
        }
        varying = {name: trap(name) for name in ("run_started_at", "invocation_id", "thread_id")}
        return {**varying, "modules": {**modules, "datetime": {**modules["datetime"], **clocks}}}

    def _on_query(self, sql: str, *arguments: Any, **options: Any) -> Any:
        asks_for_columns = _ASKS_FOR_COLUMNS.search(sql) and not _PIVOT.search(sql)
        if self._node is not None and not asks_for_columns and not _TRANSACTION.fullmatch(sql):
            if not self._scratch.is_one_select(sql):
                self.refuse("statement", sql.split()[0].upper())
            read = [node for node, relation in self._relations.items() if relation in sql]
            for node in read:
                if node not in self._scratch.constant:
                    self.refuse("rows", node)
                with self.watching(None, {}):
                    self._scratch.fill(node)
            # partita's own parser looks for a clock, or a table that no ref() names.
            self._entry.setdefault("queries", []).append([sql, read])
        try:
            return self._add_query(sql, *arguments, **options)
        except Exception as error:
            # dbt-duckdb would take this for a table with no columns.
            if self._node is not None and (absent := _ABSENT.search(str(error))):
                if table := self._scratch.lacking(error):
                    self.refuse("columns", table)
                if absent[1] != self._node.alias:
                    self.refuse("catalog", absent[1])
            raise

    def _get_relation(self, database: str, schema: str, identifier: str) -> Any:
        """A model's own table is never there, as on its first run. Its inputs always are."""
        relation = self._adapter.Relation.create(database=database, schema=schema, identifier=identifier, type="table")
        if self._node is None:
            return None
        wanted = _plain(str(relation))
        if wanted in (_plain(self._relations.get(parent, "")) for parent in self._node.depends_on.nodes):
            return relation
        if wanted != _plain(f"{self._node.database}.{self._node.schema}.{self._node.alias}"):
            self.refuse("catalog", f"{schema}.{identifier}")
        return None


def _plain(relation: str) -> str:
    return relation.replace('"', "").lower()


class WatchedCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, config: Any, watch: Watch) -> None:
        super().__init__(config)
        self._watch = watch
        self.contexts: dict[str, dict[str, Any]] = {}
        """By id, those of the nodes that the last call compiled."""

    def sql_of(self, node: Any, manifest: Any) -> str:
        self.contexts = {}
        return str(self.compile_node(node, manifest, {}, write=False).compiled_code)

    def _create_node_context(self, node: Any, manifest: Any, extra_context: dict[str, Any]) -> Any:
        replaced = {**extra_context, **self._watch.context(get_context_modules())}
        # A unit test's own value for one of them must stand.
        overridden = getattr(getattr(node, "overrides", None), "macros", {})
        kept = {name: value for name, value in replaced.items() if name not in overridden}
        self.contexts[node.unique_id] = context = super()._create_node_context(node, manifest, kept)
        return context
