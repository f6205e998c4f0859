"""What models make of a capture that may hold several states of one row, short of any `upsert` or `scd2`."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from sqlglot import exp

from partita.pipeline.spec import PipelineSpec, Table
from partita.pipeline.sql_parser import parse
from partita.pipeline.sql_trees import find_cte, group_keys

_Use = Literal["sums", "counts", "picks", "passes", "passes groups"]
_PICKS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.Lead, exp.Lag, exp.ArgMax, exp.Last, exp.First)
_PICKS_IN_CODE = re.compile(r"(?i)\b(drop_duplicates|duplicated|idxmax|last|tail|row_number|arg_max|distinct on)\s*\(")
_SUMS_IN_CODE = re.compile(r"""(?i)\b(sum|cumsum|mean|avg)\s*[("']""")
_COUNTS_IN_CODE = re.compile(r"""(?i)\b(count|value_counts|size|len)\s*[("']""")


class StateReaders(NamedTuple):
    summing: tuple[str, ...] = ()
    """The models that add the states up."""
    picking: tuple[str, ...] = ()
    """Those that choose among a row's states themselves."""
    counting: tuple[str, ...] = ()
    """Those that count them, which may be meant as a count of changes."""

    @property
    def adding(self) -> tuple[str, ...]:
        """With none, the source is a log of states."""
        return self.summing or self.counting


class _Columns(NamedTuple):
    """In lower case."""

    orders: Collection[str]
    """Those that order a row's states. Empty for a model that sees only its own period's."""
    key: Collection[str]


def state_readers(pipeline: PipelineSpec, source: str, cursor: str, key: Collection[str] = ()) -> StateReaders:
    """With the rows' `key`, a count for each key is known to be one of changes."""
    logs, summing, picking, counting = {source.lower(): False}, [], [], []
    for name, table in pipeline.tables.items():
        if table.is_keyed or logs.keys().isdisjoint(map(str.lower, table.inputs)):
            continue
        uses = set(_uses(table, logs, cursor, key))
        summing += [name] * ("sums" in uses)
        picking += [name] * ("picks" in uses)
        counting += [name] * ("counts" in uses)
        if uses & {"passes", "passes groups"}:
            logs[name.lower()] = "passes" not in uses
    return StateReaders(tuple(summing), tuple(picking), tuple(counting))


def _uses(table: Table, logs: Mapping[str, bool], cursor: str, key: Collection[str]) -> Iterator[_Use]:
    """`logs` says of each table with the states whether it has made groups of them."""
    # A partitioned model sees only its own period's states.
    can_pick = table.reads_itself or not table.is_partitioned
    if table.sql and (tree := parse(table.sql.text).tree):
        orders = {cursor.lower(), "_partition"} if can_pick else set()
        columns = _Columns(orders, {name.lower() for name in key})
        for each in tree.find_all(exp.Table):
            if each.name.lower() in logs and not find_cte(each):
                yield from _follow(each, columns, set(), logs[each.name.lower()])
    elif can_pick and _PICKS_IN_CODE.search(table.definition.code):
        yield "picks"
    else:
        yield "sums" if _SUMS_IN_CODE.search(table.definition.code) else "passes"
        if _COUNTS_IN_CODE.search(table.definition.code):
            yield "counts"


def _follow(rows: exp.Expr, columns: _Columns, seen: set[int], is_grouped: bool) -> Iterator[_Use]:
    """Outwards, to the first query that does either. A count of groups is none of states."""
    reader, orders = rows.find_ancestor(exp.Select, exp.CTE), columns.orders
    if reader is None:
        yield "passes groups" if is_grouped else "passes"
    elif id(reader) in seen:
        return
    elif not isinstance(reader, exp.Select):
        for each in reader.root().find_all(exp.Table):
            if find_cte(each) is reader:
                yield from _follow(each, columns, seen | {id(reader)}, is_grouped)
    elif _filters_by_order(reader, orders):
        yield "picks"
    elif any(each.parent_select is reader for each in reader.find_all(exp.Sum, exp.Avg)):
        yield "sums"
    elif any(_picks(field, orders, _PICKS) for field in reader.expressions):
        yield "picks"
    elif not reader.find_ancestor(exp.Where):
        counts = (each for each in reader.find_all(exp.Count) if each.parent_select is reader)
        if not is_grouped and any(_counts_rows(each, reader, columns.key) for each in counts):
            yield "counts"
        yield from _follow(reader, columns, seen, is_grouped or _merges_states(reader, orders))


def _counts_rows(count: exp.Count, select: exp.Select, key: Collection[str]) -> bool:
    window = count.find_ancestor(exp.Window)
    groups = window.args.get("partition_by") or [] if window else group_keys(select)
    is_for_each_key = key and all(any(_names(each, [name]) for each in groups) for name in key)
    return not (isinstance(count.this, exp.Distinct) or is_for_each_key)


def _merges_states(select: exp.Select, orders: Collection[str]) -> bool:
    groups = group_keys(select) or (select.expressions if select.args.get("distinct") else [])
    return bool(orders and groups) and not any(each.is_star or _names(each, orders) for each in groups)


def _filters_by_order(select: exp.Expr, orders: Collection[str]) -> bool:
    if (distinct := select.args.get("distinct")) and distinct.args.get("on"):
        return bool((order := select.args.get("order")) and _names(order, orders))
    clauses = [select.args.get("where"), *(select.args.get("joins") or ())]
    clauses += [] if select.args.get("group") else [select.args.get("qualify")]
    return any(_picks(clause, orders, (*_PICKS, exp.Max)) for clause in clauses if clause)


def _picks(node: exp.Expr, orders: Collection[str], functions: Collection[type[exp.Expr]]) -> bool:
    return any(_names(each.find_ancestor(exp.Window) or each, orders) for each in node.find_all(*functions))


def _names(node: exp.Expr, columns: Collection[str]) -> bool:
    return any(column.name.lower() in columns for column in node.find_all(exp.Column))
