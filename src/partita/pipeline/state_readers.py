"""What models make of a capture that may hold several states of one row, short of any `upsert` or `scd2`."""

import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from sqlglot import exp

from partita.pipeline.spec import PipelineSpec, Table
from partita.pipeline.sql_parser import parse
from partita.pipeline.sql_trees import find_cte

_Use = Literal["sums", "counts", "picks", "passes"]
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


def state_readers(pipeline: PipelineSpec, source: str, cursor: str) -> StateReaders:
    logs, summing, picking, counting = {source.lower()}, [], [], []
    for name, table in pipeline.tables.items():
        if table.is_keyed or logs.isdisjoint(map(str.lower, table.inputs)):
            continue
        uses = set(_uses(table, logs, cursor))
        summing += [name] * ("sums" in uses)
        picking += [name] * ("picks" in uses)
        counting += [name] * ("counts" in uses)
        if "passes" in uses:
            logs.add(name.lower())
    return StateReaders(tuple(summing), tuple(picking), tuple(counting))


def _uses(table: Table, logs: Collection[str], cursor: str) -> Iterator[_Use]:
    # A partitioned model sees only its own period's states.
    can_pick = table.reads_itself or not table.is_partitioned
    if table.sql and (tree := parse(table.sql.text).tree):
        orders = {cursor.lower(), "_partition"} if can_pick else set()
        for each in tree.find_all(exp.Table):
            if each.name.lower() in logs and not find_cte(each):
                yield from _follow(each, orders, set())
    elif can_pick and _PICKS_IN_CODE.search(table.definition.code):
        yield "picks"
    else:
        yield "sums" if _SUMS_IN_CODE.search(table.definition.code) else "passes"
        if _COUNTS_IN_CODE.search(table.definition.code):
            yield "counts"


def _follow(rows: exp.Expr, orders: Collection[str], seen: set[int]) -> Iterator[_Use]:
    """Outwards, to the first query that does either."""
    reader = rows.find_ancestor(exp.Select, exp.CTE)
    if reader is None:
        yield "passes"
    elif id(reader) in seen:
        return
    elif isinstance(reader, exp.CTE):
        for each in reader.root().find_all(exp.Table):
            if find_cte(each) is reader:
                yield from _follow(each, orders, seen | {id(reader)})
    elif _filters_by_order(reader, orders):
        yield "picks"
    elif any(each.parent_select is reader for each in reader.find_all(exp.Sum, exp.Avg)):
        yield "sums"
    elif any(_picks(field, orders, _PICKS) for field in reader.expressions):
        yield "picks"
    elif not reader.find_ancestor(exp.Where):
        counts = (each for each in reader.find_all(exp.Count) if each.parent_select is reader)
        if any(not isinstance(each.this, exp.Distinct) for each in counts):
            yield "counts"
        yield from _follow(reader, orders, seen)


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
