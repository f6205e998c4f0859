"""A snapshot as three tables: its query on each day's capture, an scd2 over those days, and that with dbt's columns."""

import re
from typing import NamedTuple

from sqlglot import exp

from partita.core.errors import UsageError
from partita.core.sql import identifier
from partita.pipeline.dbt.nodes import Node
from partita.pipeline.settings import ModelSettings
from partita.pipeline.sql_parser import parse

_ADDED = ("sk", "nk_hash", "attr_hash", "valid_from", "valid_to", "is_current")
_META = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


class Snapshot(NamedTuple):
    daily: str
    scd2: ModelSettings
    result: str


def closes_absent_keys(node: Node) -> bool:
    return node.config.get("hard_deletes") == "invalidate" or bool(node.config.get("invalidate_hard_deletes"))


def is_row_by_row(sql: str) -> bool:
    """Whether the query gives the same rows on each day's part of a table as on the whole."""
    tree = parse(sql).tree
    across_rows = (exp.Join, exp.Group, exp.AggFunc, exp.Window, exp.Distinct, exp.Limit, exp.SetOperation, exp.Pivot)
    return tree is not None and not tree.find(*across_rows, exp.Anonymous) and len(re.findall(r'main\."', sql)) == 1


def snapshot_tables(node: Node, query: str, daily: str, scd2: str) -> Snapshot:
    """`query` gives one day's rows. `daily` and `scd2` are the names of the first two tables."""
    config = node.config
    if config.get("strategy") not in ("timestamp", "check"):
        raise UsageError(f"has the custom strategy {config.get('strategy')}", "Use timestamp or check.")
    if config.get("hard_deletes") == "new_record":
        raise UsageError("has hard_deletes: new_record", "Use invalidate, which closes the deleted key's last version.")
    given = config["unique_key"] if isinstance(config["unique_key"], list) else [config["unique_key"]]
    keys = {f"dbt_unique_key_{number}": expression for number, expression in enumerate(given, 1)}
    added = {**keys, **({"dbt_changed_at": config["updated_at"]} if config.get("updated_at") else {})}
    renamed = {
        name.lower(): f"dbt_own_{name}" for name, _ in (node.columns or ())[: -len(_META)] if name.lower() in _ADDED
    }
    fields = ", ".join(f"{expression} AS {name}" for name, expression in added.items())
    track: tuple[str, ...] | None = ("dbt_changed_at",)
    if config["strategy"] == "check":
        columns = [name.strip('"') for name in config["check_cols"]] if config["check_cols"] != "all" else None
        track = None if columns is None else tuple(renamed.get(name.lower(), name) for name in columns)
    feed = "snapshot" if closes_absent_keys(node) else "changes"
    settings = ModelSettings.model_validate(
        {"kind": "scd2", "from": daily, "key": [*keys], "feed": feed, "track": track}
    )
    back = {new: new.removeprefix("dbt_own_") for new in renamed.values()}
    select = f"SELECT *{_rename(renamed)}, {fields} FROM ({query}\n)"
    return Snapshot(select, settings, _result(node, scd2, list(keys), list(added), back))


def _rename(names: dict[str, str]) -> str:
    pairs = ", ".join(f"{identifier(old)} AS {identifier(new)}" for old, new in names.items())
    return f" RENAME ({pairs})" if names else ""


def _result(node: Node, scd2: str, keys: list[str], added: list[str], renamed: dict[str, str]) -> str:
    """A spell is a key's unbroken run of versions, up to its deletion."""
    config, key = node.config, ", ".join(keys)
    names = {name: config.get("snapshot_meta_column_names", {}).get(name) or name for name in _META}
    time = "dbt_changed_at" if "dbt_changed_at" in added else "valid_from::TIMESTAMP"
    hashed = " || '|' || ".join(f"coalesce({each}::VARCHAR, '')" for each in (*keys, time))
    # The timestamp strategy passes over a row whose time has not risen, and no time rises above NULL.
    earlier = "OVER (spell ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    has_risen = f"{time} > max({time}) {earlier} AND first_value({time}) OVER spell IS NOT NULL"
    is_kept = f"count(*) {earlier} = 0 OR {has_risen}" if config["strategy"] == "timestamp" else "true"
    working = ", ".join([*added, *_ADDED, "dbt_follows", "dbt_spell", "dbt_deleted_at", "dbt_is_kept"])
    spell = f"WINDOW spell AS (PARTITION BY {key}, dbt_spell ORDER BY valid_from)"
    return f"""WITH versions AS (
    SELECT *, lag(valid_to) OVER (PARTITION BY {key} ORDER BY valid_from) AS dbt_follows FROM {identifier(scd2)}
), spells AS (
    SELECT *, count(*) FILTER (dbt_follows <> valid_from) OVER (PARTITION BY {key} ORDER BY valid_from) AS dbt_spell
    FROM versions
), marked AS (
    SELECT *, {is_kept} AS dbt_is_kept,
        CASE WHEN NOT bool_or(is_current) OVER whole THEN max(valid_to) OVER whole END AS dbt_deleted_at
    FROM spells {spell}, whole AS (PARTITION BY {key}, dbt_spell)
)
SELECT * EXCLUDE ({working}){_rename(renamed)},
    md5({hashed}) AS {names["dbt_scd_id"]},
    {time} AS {names["dbt_updated_at"]},
    {time} AS {names["dbt_valid_from"]},
    coalesce(lead({time}) OVER spell, dbt_deleted_at, {config.get("dbt_valid_to_current") or "NULL"})
        AS {names["dbt_valid_to"]}
FROM marked WHERE dbt_is_kept {spell}"""
