"""The joins and windows in a model's code that may take the rows after a row, however late those come."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from sqlglot import exp

from partita.core.build import Input
from partita.core.schema import Column
from partita.pipeline.spec import Table
from partita.pipeline.sql_parser import parse
from partita.pipeline.sql_reach import sides
from partita.transforms.input_dates import named_times
from partita.transforms.joined_windows import asof_bounds, open_bounds, starts_with_period
from partita.transforms.named_counts import is_in_time_order, with_aliases
from partita.transforms.trials import text_of

_FORWARD = re.compile(r"""\bdirection\s*=\s*["'](forward|nearest)""")
_NEGATIVE_STEP = re.compile(r"\.(shift|diff|pct_change)\((periods=)?-")


def has_forward_asof(table: Table) -> bool:
    return _has_forward_asof(table.sql.text) if table.sql else bool(_FORWARD.search(text_of(table)))


@lru_cache(maxsize=1024)
def _has_forward_asof(text: str) -> bool:
    tree = parse(text).tree
    for join in tree.find_all(exp.Join) if tree else ():
        right = join.this.alias_or_name.lower()
        for low, high in _inequalities(join.args["on"]) if join.method == "ASOF" and join.args.get("on") else ():
            lows, highs = ({each.table.lower() for each in side.find_all(exp.Column)} for side in (low, high))
            if right in highs or (right not in lows and "" not in lows):
                return True
    return False


def may_take_next_event(table: Table, inputs: Iterable[Input]) -> bool:
    """Whether a `lead` or the like may run over rows in the order of time, of which no length can be told."""
    dates = [each for seen in inputs if seen.grain for each in named_times(table, seen)]
    # With a lookback, a model may report an earlier date, whose next rows it does see.
    times = frozenset(name.lower() for name, _ in dates) if table.sql and not table.model.lookback else _times(dates)
    if not (table.is_partitioned and times):
        return False
    return _has_lead(table.sql.text, times) if table.sql else bool(_NEGATIVE_STEP.search(text_of(table)))


@lru_cache(maxsize=1024)
def _has_lead(text: str, times: frozenset[str]) -> bool:
    if not (tree := parse(text).tree):
        return False
    times = with_aliases(tree, times)
    is_reversed = any(each.args.get("desc") for each in tree.find_all(exp.Ordered))
    return any(
        is_in_time_order(window, tree, times)
        and (window.find(exp.Lead) or (is_reversed and window.find(exp.Lag)) or _has_rows_ahead(window))
        for window in tree.find_all(exp.Window)
    )


def _has_rows_ahead(window: exp.Window) -> bool:
    frame = window.args.get("spec")
    return bool(frame and frame.text("end_side").lower() == "following" and frame.text("end").upper() != "UNBOUNDED")


def _times(columns: Iterable[Column]) -> frozenset[str]:
    return frozenset(name.lower() for name, type_ in columns if type_ != "DATE")


def compares_times(table: Table, columns: Iterable[Column]) -> bool:
    """Whether SQL asks which of two tables' rows came first, by these columns."""
    times = _times(columns)
    return bool(table.sql and times and _compares_times(table.sql.text, times))


@lru_cache(maxsize=1024)
def _compares_times(text: str, times: frozenset[str]) -> bool:
    if not (tree := parse(text).tree):
        return False
    times = with_aliases(tree, times)
    backward = (*asof_bounds(tree, times, frozenset()), *open_bounds(tree, times, frozenset(), has_lookback=True))
    ended = {id(each.earlier) for each in backward if starts_with_period(each, tree)}
    return any(
        id(low) not in ended
        and isinstance(low, exp.Column)
        and isinstance(high, exp.Column)
        and low.table != high.table
        and {low.name.lower(), high.name.lower()} <= times
        for low, high in _inequalities(tree)
    )


def _inequalities(tree: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    for node in tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE):
        yield from ((low, high) for low, high, _ in sides(node))
