"""What partita needs to know of a node, besides its SQL."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from dbt.adapters.duckdb.relation import DuckDBRelation

from .scratch import quoted

_CONFIG = (
    *("materialized", "event_time", "batch_size", "begin", "strategy", "unique_key", "updated_at", "check_cols"),
    *("hard_deletes", "invalidate_hard_deletes", "dbt_valid_to_current", "snapshot_meta_column_names"),
    *("severity", "warn_if", "error_if", "fail_calc", "limit", "where"),
)
_HOOKS = ("pre-hook", "post-hook", "sql_header")
_MATERIALIZATIONS = ("view", "table", "incremental", "ephemeral", "materialized_view", "seed", "snapshot", "test")
_BUILDING_MACROS = (
    *("create_table_as", "get_create_table_as_sql", "get_select_subquery", "py_write_table"),
    *("create_view_as", "get_create_view_as_sql", "get_create_materialized_view_as_sql"),
    *("get_table_columns_and_constraints", "get_incremental_microbatch_sql"),
    *("create_csv_table", "reset_csv_table", "load_csv_rows", "get_seed_column_quoted_csv", "get_binding_char"),
    *("strategy_dispatch", "snapshot_timestamp_strategy", "snapshot_check_strategy", "snapshot_hash_arguments"),
    *("snapshot_check_all_get_existing_columns", "snapshot_get_time", "snapshot_string_as_time", "snapshot_merge_sql"),
    *("build_snapshot_table", "build_snapshot_staging_table", "snapshot_staging_table", "post_snapshot"),
    *("get_snapshot_table_column_names", "get_dbt_valid_to_current", "get_true_sql", "create_columns"),
    *("unique_key_fields", "unique_key_join_on", "unique_key_is_null", "unique_key_is_not_null"),
    *("get_test_sql", "get_unit_test_sql"),
)
"""They stand between compiled SQL and the rows or the verdict, where partita does the work itself."""
_BUILDING = rf"((default|duckdb)__)?({'|'.join(_BUILDING_MACROS)})|materialization_(test|unit)_(default|duckdb)"
"""Any other materialization is refused with each node that has it."""
_BUILT_IN_TESTS = ("not_null", "unique", "accepted_values", "relationships")
_DBTS_OWN = ("dbt", "dbt_duckdb")
_NO_TABLES = ("exposures", "metrics", "semantic_models", "saved_queries", "functions")


def name_of(node: Any) -> str:
    version = getattr(node, "version", None)
    return str(node.name if version is None else f"{node.name}_v{str(version).replace('.', '_')}")


def is_microbatch(node: Any) -> bool:
    return bool(node.config.materialized == "incremental" and node.config.incremental_strategy == "microbatch")


def place_of(node: Any, config: Any) -> dict[str, str]:
    is_own = node.package_name == config.project_name
    package = "" if is_own else os.path.basename(config.dependencies[node.package_name].project_root)
    return {"package": package, "file": node.original_file_path}


def _common(node: Any, config: Any, relation: str) -> dict[str, Any]:
    settings = node.config.to_dict(omit_none=True)
    return {
        "id": node.unique_id,
        "type": str(node.resource_type),
        **place_of(node, config),
        "relation": relation,
        "identifier": node.identifier,
        "config": {key: settings[key] for key in _CONFIG if key in settings},
        "description": node.description,
        "column_descriptions": {name: each.description for name, each in node.columns.items() if each.description},
        # Not their text, which may hold a password.
        "hooks": [key for key in _HOOKS if settings.get(key)],
    }


def describe_node(node: Any, config: Any, relation: str) -> dict[str, Any]:
    entry = {**_common(node, config, relation), "name": name_of(node), "parents": list(node.depends_on_nodes)}
    entry["is_python"] = getattr(node, "language", "") == "python"
    if node.config.materialized not in _MATERIALIZATIONS:
        entry["obstacles"] = [["materialization", node.config.materialized]]
    elif is_microbatch(node):
        entry["is_microbatch"] = True
        entry["reads_own_rows"] = "macro.dbt.is_incremental" in node.depends_on.macros
    return entry


def describe_source(node: Any, config: Any, relation: str) -> dict[str, Any]:
    return {**_common(node, config, relation), "name": f"{node.source_name}.{node.name}"}


def without_origin(source: Any, config: Any) -> str:
    """Stops dbt-duckdb from reading the source itself. Returns the `external_location` that it had."""
    settings = [source.meta, source.config.extra, getattr(source.config, "meta", {})]
    for each in settings:
        each.pop("plugin", None)
    location = DuckDBRelation.create_from_source(config, source).external
    for each in settings:
        each.pop("external_location", None)
    return str(location or "")


def snapshot_columns(node: Any, select: str) -> str:
    """A SELECT with the columns of the snapshot's table."""
    names = node.config.snapshot_table_column_names
    time = node.config.updated_at or "NULL::TIMESTAMP"
    times = ", ".join(f"{time} AS {names[key]}" for key in ("dbt_updated_at", "dbt_valid_from", "dbt_valid_to"))
    return f"SELECT *, '' AS {names['dbt_scd_id']}, {times} FROM ({select}\n)"


def describe_test(
    node: Any, arguments: Mapping[str, Any], manifest: Any, relations: Mapping[str, str]
) -> dict[str, Any]:
    """Which node it is on, and the arguments of one of dbt's own four."""

    def named(argument: str) -> str:
        text = str(arguments.get(argument, ""))
        patterns = {each: re.escape(relations[each]) + r"(?!\w)" for each in node.depends_on.nodes if each in relations}
        return next((each for each, pattern in patterns.items() if re.search(pattern, text)), "")

    found: dict[str, Any] = {"tested": named("model")}
    metadata = getattr(node, "test_metadata", None)
    if not (metadata and metadata.name in _BUILT_IN_TESTS and not metadata.namespace and found["tested"]):
        return found
    if not overrides(manifest, rf"(\w+__)?(test_{metadata.name}|get_where_subquery)"):
        found["arguments"] = {
            "kind": metadata.name,
            **{key: arguments[key] for key in ("column_name", "field", "quote") if key in arguments},
            "values": list(map(str, arguments.get("values", ()))),
            "to": named("to"),
        }
    return found


def overrides(manifest: Any, pattern: str) -> list[Any]:
    """The macros of such names that are not dbt's own."""
    matches = re.compile(pattern).fullmatch
    return [each for each in manifest.macros.values() if each.package_name not in _DBTS_OWN and matches(each.name)]


def constraint_tests(node: Any, config: Any, relations: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """DuckDB would refuse rows that break an enforced contract's constraints."""
    if not node.config.contract.enforced or node.config.materialized not in ("table", "incremental"):
        return
    constraints = [(each, [quoted(name)]) for name, column in node.columns.items() for each in column.constraints]
    table = relations[node.unique_id]
    for number, (constraint, columns) in enumerate(
        [*constraints, *((each, each.columns) for each in node.constraints)]
    ):
        kind, listed = constraint.type.value, ", ".join(columns)
        has_null = " OR ".join(f"{column} IS NULL" for column in columns)
        repeats = f"SELECT {listed} FROM {table} GROUP BY ALL HAVING count(*) > 1"
        other = next((key for key, relation in relations.items() if relation == constraint.to), None)
        selects = {
            "not_null": f"FROM {table} WHERE {has_null}",
            "unique": f"{repeats} AND NOT ({has_null})",
            "primary_key": f"{repeats} OR {has_null}",
            "check": f"FROM {table} WHERE NOT ({constraint.expression})",
            "foreign_key": other
            and f"SELECT {listed} FROM {table} WHERE NOT ({has_null}) "
            f"EXCEPT SELECT {', '.join(constraint.to_columns)} FROM {constraint.to}",
        }
        name = (
            re.sub(r"\W+", "_", f"constraint_{kind}_{name_of(node)}_{listed or number}").strip("_").replace("__", "_")
        )
        entry: dict[str, Any] = {"id": f"{node.unique_id}.{number}", "type": "test", "name": name}
        entry |= {
            **place_of(node, config),
            "tested": node.unique_id,
            "parents": [node.unique_id, *filter(None, [other])],
        }
        yield entry | ({"sql": selects[kind]} if selects.get(kind) else {"obstacles": [["constraint", kind]]})


def leftovers(manifest: Any, config: Any) -> dict[str, Any]:
    nodes = list(manifest.nodes.values())
    unused = {key: [each.name for each in getattr(manifest, key, {}).values()] for key in _NO_TABLES}
    unused["analyses"] = [each.name for each in nodes if each.resource_type == "analysis"]
    unused["grants"] = [each.name for each in nodes if getattr(each.config, "grants", None)]
    sources = manifest.sources.values()
    unused["source freshness"] = [each.name for each in sources if each.freshness]
    hooks = [each for each in nodes if each.resource_type == "operation"]
    custom = overrides(manifest, r"materialization_\w+_(default|duckdb)")
    return {
        "hooks": sorted({tag for each in hooks for tag in each.tags if tag.startswith("on-run-")}),
        "materializations": sorted({each.name.partition("_")[2].rpartition("_")[0] for each in custom}),
        "overrides": [{"name": each.name, **place_of(each, config)} for each in overrides(manifest, _BUILDING)],
        "unused": {key: sorted(names) for key, names in unused.items() if names},
    }
