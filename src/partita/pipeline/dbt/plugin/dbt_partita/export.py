"""Compiles the nodes, parents first, into the JSON that `partita.pipeline.dbt.nodes` reads."""

import copy
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dbt.clients.jinja import get_rendered
from dbt.context.providers import generate_runtime_model_context
from dbt.contracts.graph.nodes import BatchContext
from dbt.parser.unit_tests import UnitTestManifestLoader

from .properties import (
    constraint_tests,
    describe_node,
    describe_source,
    describe_test,
    is_microbatch,
    leftovers,
    name_of,
    place_of,
    snapshot_columns,
    without_origin,
)
from .scratch import Columns, Scratch, quoted
from .watch import Watch, WatchedCompiler

Entry = dict[str, Any]


class Exporter:
    def __init__(self, config: Any, manifest: Any, adapter: Any, request: dict[str, Any]) -> None:
        self._config, self._manifest, self._adapter, self._request = config, manifest, adapter, request
        self._nodes = dict(sorted(manifest.nodes.items()))
        self._seeds = [node for node in self._nodes.values() if node.resource_type == "seed"]
        disabled = [node for nodes in manifest.disabled.values() for node in nodes if node.resource_type == "seed"]
        self._disabled_seeds = {self._relation(node).lower(): node for node in disabled}
        self._tables = {key: node for key, node in self._nodes.items() if node.resource_type in ("model", "snapshot")}
        sources = [node for _, node in sorted(manifest.sources.items())]
        everything = [*self._seeds, *self._tables.values(), *sources]
        readable = [_seed_path(node) for node in self._seeds]
        self._scratch = Scratch(adapter, readable, request["timezone"])
        for node in (*everything, *disabled):
            self._scratch.make_schema(node)
        self._relations = {node.unique_id: self._relation(node) for node in (*self._seeds, *self._tables.values())}
        self._sources = sources
        self._watch = Watch(adapter, self._scratch, self._relations)
        self._compiler = WatchedCompiler(config, self._watch)

    def export(self) -> dict[str, Any]:
        nodes = [*map(self._seed, self._seeds), *map(self._source, self._sources)]
        graph = {key: node.depends_on.nodes for key, node in self._tables.items()}
        nodes += [self._model(self._tables[key]) for key in TopologicalSorter(graph).static_order() if key in graph]
        tests = [self._test(node) for node in self._nodes.values() if node.resource_type == "test"]
        tests += [
            test for node in self._tables.values() for test in constraint_tests(node, self._config, self._relations)
        ]
        unit_tests = [self._unit_test(each) for _, each in sorted(self._manifest.unit_tests.items())]
        return {"nodes": nodes, "tests": tests, "unit_tests": unit_tests, **leftovers(self._manifest, self._config)}

    def _relation(self, node: Any) -> str:
        return str(self._adapter.Relation.create_from(self._config, node))

    @contextmanager
    def _recording(self, node: Any, entry: Entry) -> Iterator[None]:
        """A failure ends only this block, so that all of them can be listed."""
        try:
            with self._watch.watching(node, entry):
                yield
        except Exception as error:
            if not entry.get("obstacles"):
                entry["error"] = str(getattr(error, "msg", "") or error).strip()

    def _render(self, node: Any, template: str, **values: Any) -> None:
        context = generate_runtime_model_context(node, self._config, self._manifest)
        context.update(values)
        get_rendered(template, context, node)

    def _publish(self, node: Any, entry: Entry, columns: Columns | None) -> Entry:
        """Shows the node to those below it, as the table that partita will have for it."""
        name = entry["name"].lower()
        if name in self._request["replaced"]:
            columns = self._request["tables"].get(name)
        elif declared := self._request["declared"].get(name):
            names = {column.lower() for column, _ in declared}
            columns = [*declared, *(each for each in columns or () if each[0].lower() not in names)]
        self._scratch.create(entry["relation"], entry["name"], columns)
        return {**entry, "columns": columns}

    def _seed(self, node: Any) -> Entry:
        entry = describe_node(node, self._config, self._relations[node.unique_id])
        columns = None
        with self._recording(None, entry):
            entry["digest"], columns = self._seed_columns(node)
        # A file that DuckDB cannot make out is left to the source that reads it.
        with suppress(Exception):
            if node.config.get("fast", True) and self._scratch.has_single_quotes(
                _seed_path(node), node.config.delimiter
            ):
                entry.setdefault("obstacles", []).append(["quotes", ""])
        if columns and entry["name"].lower() not in self._request["replaced"]:
            load = "{{ load_csv_rows(model, load_agate_table()) }}"
            self._scratch.offer_rows(node.unique_id, (), lambda: self._render(node, load))
        published = self._publish(node, entry, columns)
        return published if published["columns"] == columns else {**published, "digest": ""}

    def _seed_columns(self, node: Any) -> tuple[str, Columns | None]:
        """dbt takes seconds to find the types of a large seed, so those of the last compile are used again."""
        settings = json.dumps([node.config.column_types, node.config.delimiter, node.config.quote_columns])
        digest = hashlib.sha256(Path(_seed_path(node)).read_bytes() + settings.encode()).hexdigest()
        if digest in self._request["seeds"]:
            return digest, self._request["seeds"][digest]
        self._render(node, "{{ create_csv_table(model, load_agate_table()) }}")
        columns = self._scratch.describe(f"FROM {self._relation(node)}")
        self._scratch.db.execute(f"DROP TABLE {self._relation(node)}")
        return digest, columns

    def _source(self, node: Any) -> Entry:
        location = without_origin(node, self._config)
        relation, tables = self._relation(node), self._request["tables"]
        entry = describe_source(node, self._config, relation)
        names = [re.sub(r"\W", "_", name.lower()) for name in (entry["name"], node.name)]
        seed = next((each for each in self._seeds if self._relations[each.unique_id].lower() == relation.lower()), None)
        if seed and not location:
            self._relations[node.unique_id] = relation
            self._scratch.offer_rows(node.unique_id, [seed.unique_id], lambda: None)
            return {**entry, "parents": [seed.unique_id]}
        if self._request["with_origins"]:
            entry["origin"] = self._origin(node, location, self._disabled_seeds.get(relation.lower()))
        if relation.lower() in map(str.lower, self._relations.values()):
            # Sources with locations of their own may share a schema and a name.
            node.schema = f"{node.schema}__{node.source_name}"
        entry["relation"] = self._relations[node.unique_id] = self._relation(node)
        entry["columns"] = next((tables[name] for name in names if name in tables), None)
        self._scratch.make_schema(node)
        self._scratch.create(entry["relation"], entry["name"], entry["columns"])
        return entry

    def _origin(self, node: Any, location: str, seed: Any) -> Entry:
        """What `init` can write a source from."""
        if seed and not location:
            with suppress(Exception):
                return {"seed": _seed_path(seed), "columns": self._seed_columns(seed)[1]}
        columns = [[name, each.data_type] for name, each in node.columns.items()]
        return {"location": location, "table": f"{node.schema}.{node.identifier}", "columns": columns}

    def _model(self, node: Any) -> Entry:
        entry = describe_node(node, self._config, self._relations[node.unique_id])
        name, columns = name_of(node).lower(), None
        is_batched = is_microbatch(node) and self._request["kinds"].get(name) != "full"
        with self._recording(node, entry):
            if is_batched:
                entry["batches"] = [self._batch(node, *bounds) for bounds in self._request["batches"]]
            entry["sql"] = entry["batches"][0] if is_batched else self._compiler.sql_of(node, self._manifest)
        if "sql" in entry and node.language == "sql":
            columns = self._bind(node, entry)
            if node.config.materialized != "ephemeral" and self._scratch.has_collation(entry["sql"], bool(columns)):
                entry.setdefault("obstacles", []).append(["collation", ""])
        is_plain = columns and node.resource_type == "model" and not is_batched
        if is_plain and not any(name in self._request[key] for key in ("replaced", "declared", "kinds")):
            insert = f"INSERT INTO {entry['relation']} {entry['sql']}"
            self._scratch.offer_rows(node.unique_id, entry["parents"], lambda: self._scratch.db.execute(insert))
        return self._publish(node, entry, columns)

    def _batch(self, node: Any, start: str, end: str) -> str:
        bounds = [datetime.fromisoformat(bound).replace(tzinfo=timezone.utc) for bound in (start, end)]  # noqa: UP017
        batch = copy.deepcopy(node)
        batch.batch = BatchContext(id=start, event_time_start=bounds[0], event_time_end=bounds[1])
        batch.config["__dbt_internal_microbatch_event_time_start"] = bounds[0]
        batch.config["__dbt_internal_microbatch_event_time_end"] = bounds[1]
        return self._compiler.sql_of(batch, self._manifest)

    def _bind(self, node: Any, entry: Entry) -> Columns | None:
        """Finds its columns, and holds it to its contract."""
        try:
            columns = self._scratch.describe(entry["sql"])
            if columns and node.config.contract.enforced:
                self._render(node, "{{ get_assert_columns_equivalent(sql) }}", sql=entry["sql"])
            elif columns and node.resource_type == "snapshot":
                return self._scratch.describe(snapshot_columns(node, entry["sql"]))
        except Exception as error:
            if not self._scratch.lacking(error):
                entry["sql_error"] = str(getattr(error, "msg", "") or error).strip()
            columns = None
        if not node.config.contract.enforced or node.config.materialized not in ("table", "incremental"):
            return columns
        # dbt inserts the rows into a table with the declared columns.
        fields = ", ".join(f"{quoted(name)}::{each.data_type} AS {quoted(name)}" for name, each in node.columns.items())
        entry["batches"] = [f"SELECT {fields} FROM ({sql}\n)" for sql in entry.get("batches", ())]
        entry["sql"] = f"SELECT {fields} FROM ({entry['sql']}\n)"
        return self._scratch.describe(entry["sql"]) if columns else None

    def _test(self, node: Any) -> Entry:
        entry = describe_node(node, self._config, "")
        with self._recording(node, entry):
            entry["sql"] = self._compiler.sql_of(node, self._manifest)
            arguments = self._compiler.contexts[node.unique_id].get("_dbt_generic_test_kwargs", {})
            entry.update(describe_test(node, arguments, self._manifest, self._relations))
        try:
            self._scratch.describe(entry.get("sql", "SELECT 1"))
        except Exception as error:
            entry["sql_error"] = "" if self._scratch.lacking(error) else str(error)
        return entry

    def _unit_test(self, test: Any) -> Entry:
        name = f"{test.name}_v{test.version}" if test.version else test.name
        entry = {"id": test.unique_id, "type": "unit_test", "name": name, "parents": test.depends_on.nodes[:1]}
        entry |= {**place_of(test, self._config), "config": {"expect": test.expect.rows}}
        with self._recording(None, entry):
            manifest = UnitTestManifestLoader(self._manifest, self._config, {test.unique_id}).load()
            node = manifest.nodes[test.unique_id]
            with self._watch.watching(node, entry):
                entry["sql"] = self._compiler.sql_of(node, manifest)
        return entry


def _seed_path(node: Any) -> str:
    return str(Path(node.root_path, node.original_file_path))
