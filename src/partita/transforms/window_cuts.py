"""The SQL windows that may run on into periods that a model does not see, and its text with those cut off there.

On the same rows, only those windows tell the two texts apart, whatever else the model adds up.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from sqlglot import exp

from partita.pipeline.sql_parser import parse
from partita.transforms.joined_windows import Bound, asof_bounds, hide_matches, open_bounds
from partita.transforms.latest_rows import tables_behind
from partita.transforms.named_counts import is_time, with_aliases
from partita.transforms.window_offsets import is_labelled_by_period, sql_offsets

_RANKINGS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.PercentRank, exp.CumeDist, exp.Ntile)
_BY_PLACE = (
    exp.RowNumber,
    exp.Ntile,
    exp.Lag,
    exp.Lead,
    exp.FirstValue,
    exp.LastValue,
    exp.NthValue,
    exp.First,
    exp.Last,
)


class Reach(NamedTuple):
    step: int
    """-1 for windows that read earlier rows, 1 for those that read later ones."""
    has_lookback: bool
    times: frozenset[str]
    """The columns that tell a row's period."""
    days: frozenset[str] = frozenset()
    """Those of them whose rows with one value all lie in one of the model's periods."""
    serials: frozenset[str] = frozenset()
    """Ids that rise from one period to the next, and so order rows as a time does."""
    openings: frozenset[str] = frozenset()
    """Other tables' columns that may hold a total of the periods before."""
    stamps: frozenset[str] = frozenset()
    """The dates of snapshots, of which the model sees one."""


@lru_cache(maxsize=1024)
def has_windows(text: str, reach: Reach) -> bool:
    if not (tree := parse(text).tree):
        return False
    return bool(any(_open_windows(tree.copy(), reach)) or _open_bounds(tree, reach) or _asof_bounds(tree, reach))


def cut_windows(text: str, reach: Reach, is_unseen: Callable[[exp.Expr], str]) -> tuple[str, str] | None:
    """The text with whole windows, and with each one's groups split by a condition on its time.

    Rows that meet it are dropped after the last window. The texts differ in one sign, so rows flow in the same order.
    """
    if not (has_windows(text, reach) and (tree := parse(text).tree)):
        return None
    tree = tree.copy()
    found = [(window, is_unseen(time)) for window, time in _open_windows(tree, reach)]
    bounds, asofs = _open_bounds(tree, reach), _asof_bounds(tree, reach)
    for window in list(tree.find_all(exp.Window)):
        _break_ties(window)
    selects = [select for window, _ in found if (select := window.parent_select)]
    signs = [exp.Literal.number(2) for _ in found]
    for (window, condition), sign in zip(found, signs, strict=True):
        if (select := window.parent_select) and not any(_feeds(select, each, tree) for each in selects):
            select.qualify(exp.var(f"({condition}) IS NOT TRUE"), copy=False)
        cut = window.copy()
        cut.append("partition_by", exp.var(f"({condition})"))
        # A constant would be folded, and give each text its own plan.
        window.replace(
            exp.case().when(exp.LT(this=exp.Rand(), expression=sign), window.copy(), copy=False).else_(cut, copy=False)
        )
    for bound, earlier, own in bounds:
        signs.append(sign := exp.Literal.number(2))
        is_whole = exp.LT(this=exp.Rand(), expression=sign)
        is_seen, is_own = (exp.var(f"({is_unseen(each)}) IS NOT TRUE") for each in (earlier, own))
        bound.replace(
            exp.Paren(this=exp.and_(bound.copy(), is_own, exp.or_(is_whole, is_seen, copy=False), copy=False))
        )
    for bound, earlier, own in asofs:
        if select := bound.parent_select:
            signs += hide_matches(select, earlier, is_unseen(earlier))
            if not any(select is each or _feeds(select, each, tree) for each in selects):
                select.where(exp.var(f"({is_unseen(own)}) IS NOT TRUE"), copy=False)
    whole = tree.sql("duckdb")
    for sign in signs:
        sign.set("this", "-2")
    return whole, tree.sql("duckdb")


def _feeds(select: exp.Select, reader: exp.Select, tree: exp.Expr) -> bool:
    read = tables_behind(tree, [each for each in reader.iter_expressions() if not isinstance(each, exp.With)])
    node: exp.Expr = select
    while node.parent:
        if isinstance(node := node.parent, exp.CTE):
            if node.alias.lower() in read or node.find_ancestor(exp.Select) is reader:
                return node.alias.lower() in read
        elif node is reader:
            return True
    return False


def _break_ties(window: exp.Window) -> None:
    """Rows that tie would come in another order in other groups."""
    function, select, frame = _function_of(window), window.parent_select, window.args.get("spec")
    if not select or window.arg_key == "windows":
        return
    if select.args.get("group"):
        values = [each.copy() for each in function.iter_expressions() if not isinstance(each, exp.Star | exp.Order)]
    else:
        values = []
        for place, clause in enumerate(filter(None, (select.args.get("from_"), *select.args.get("joins", ())))):
            if isinstance(source := clause.this, exp.Subquery) and not source.alias:
                source.set("alias", exp.TableAlias(this=exp.to_identifier(f"_partita_rows_{place}")))
            if isinstance(source, exp.Table | exp.Subquery) and source.alias_or_name and not _only_filters(clause):
                values.append(exp.column(source.alias_or_name, quoted=True))
    if not values:
        return
    last, order = exp.Anonymous(this="hash", expressions=values), window.args.get("order")
    if isinstance(function, exp.ArgMin):
        function.set("expression", exp.Tuple(expressions=[function.expression, last]))
    elif inner := function.find(exp.Order):
        inner.append("expressions", exp.Ordered(this=last))
    elif order and _goes_by_place(function, frame):
        order.append("expressions", exp.Ordered(this=last))


def _goes_by_place(function: exp.Expr, frame: exp.WindowSpec | None) -> bool:
    """A RANGE with a length can have only one key."""
    if frame and frame.text("kind").lower() == "rows":
        return True
    return isinstance(function, _BY_PLACE) and not (frame and frame.find(exp.Literal))


def _only_filters(clause: exp.Expr) -> bool:
    return isinstance(clause, exp.Join) and clause.kind in ("SEMI", "ANTI")


def _function_of(window: exp.Window) -> exp.Expr:
    function: exp.Expr = window.this
    while isinstance(function, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
        function = function.this
    return function


def _open_windows(tree: exp.Expr, reach: Reach) -> Iterator[tuple[exp.Window, exp.Expr]]:
    times = with_aliases(tree, reach.times)
    windows = [each for each in tree.find_all(exp.Window) if each.arg_key != "windows"]
    for window in windows:
        _spell_out(window)
    closed = [each.args.get("partition_by") for each in windows if _end_taken(each) > 0 and not reach.has_lookback]
    for window in windows:
        # A group's last row can only be the period's, so its first is meant to be too.
        if _end_taken(window) < 0 and window.args.get("partition_by") in closed:
            continue
        time = _time_of(window, reach)
        is_serial = isinstance(time, exp.Column) and time.name.lower() in reach.serials
        if not (time and (is_serial or is_time(time, times))) or _is_within_period(window, time, tree, reach):
            continue
        if reach.openings.isdisjoint(sql_offsets(window, _function_of(window), tree)):
            yield window, _as_instant(time, window)


def _open_bounds(tree: exp.Expr, reach: Reach) -> list[Bound]:
    """Those of plain dates are refused when the folder is read."""
    names = reach.serials | (reach.times - reach.days) if reach.step < 0 else frozenset()
    return list(open_bounds(tree, names, reach.openings, reach.has_lookback))


def _asof_bounds(tree: exp.Expr, reach: Reach) -> list[Bound]:
    """With a `lookback` they are tried as lookups of the latest row."""
    names = reach.times | reach.serials
    return [] if reach.has_lookback or reach.step > 0 else list(asof_bounds(tree, names, reach.days))


def _end_taken(window: exp.Window) -> int:
    """-1 if it gives a value of its group's first row, 1 if of the last, or else 0."""
    function, order, frame = _function_of(window), window.args.get("order"), window.args.get("spec")
    if isinstance(function, exp.ArgMin | exp.ArgMax):
        return 0 if order else 1 if isinstance(function, exp.ArgMax) else -1
    is_last = isinstance(function, exp.LastValue | exp.Last) and frame and _edge(frame, "following") == "UNBOUNDED"
    if not (order and (is_last or isinstance(function, exp.FirstValue | exp.First))):
        return 0
    return -1 if bool(is_last) == bool(order.expressions[0].args.get("desc")) else 1


def _spell_out(window: exp.Window) -> None:
    """A named window's PARTITION BY cannot be added to."""
    select = window.parent_select
    named = {each.name.lower(): each for each in (select and select.args.get("windows")) or ()}
    while base := named.pop(window.alias.lower(), None):
        parts = base.copy().args
        window.set("alias", parts.get("alias"))
        for name in "partition_by", "order", "spec":
            window.set(name, window.args.get(name) or parts.get(name))


def _time_of(window: exp.Window, reach: Reach) -> exp.Expr | None:
    """What may be the time along which it reads that way."""
    function, order = _function_of(window), window.args.get("order")
    if not order:
        return _least_of(function) if reach.step < 0 else None
    keys = window.args.get("partition_by") or ()
    first = next((each for each in order.expressions if each.this not in keys), order.expressions[0])
    if first.this.name.lower() in reach.stamps and order.expressions[-1].args.get("desc"):
        # A ranking of the snapshot by value.
        first = order.expressions[-1]
    side = "preceding" if bool(first.args.get("desc")) == (reach.step > 0) else "following"
    is_counted = _counts_rows(function, window.args.get("spec"), side)
    if reach.step > 0:
        return first.this if is_counted else None
    # A count of rows within `lookback` has a trial of its own, for gaps.
    is_open = _has_no_end(function, window.args.get("spec"), side) or (is_counted and not reach.has_lookback)
    return first.this if is_open else None


def _least_of(function: exp.Expr) -> exp.Expr | None:
    if isinstance(function, exp.Min | exp.ArgMin):
        least: exp.Expr = function.args.get("expression") or function.this
        return least
    first = function.find(exp.Ordered) if isinstance(function, exp.First | exp.FirstValue) else None
    return first.this if first and not first.args.get("desc") else None


def _counts_rows(function: exp.Expr, frame: exp.WindowSpec | None, side: str) -> bool:
    if isinstance(function, exp.Lag | exp.Lead):
        is_lag = isinstance(function, exp.Lag) != isinstance(function.args.get("offset"), exp.Neg)
        return is_lag == (side == "preceding")
    return bool(frame and frame.text("kind").lower() != "range" and _edge(frame, side) not in ("", "UNBOUNDED"))


def _has_no_end(function: exp.Expr, frame: exp.WindowSpec | None, side: str) -> bool:
    if isinstance(function, exp.Lag | exp.Lead):
        return False
    return _edge(frame, side) == "UNBOUNDED" if frame and not isinstance(function, _RANKINGS) else side == "preceding"


def _edge(frame: exp.WindowSpec, side: str) -> str:
    name = "start" if side == "preceding" else "end"
    return str(frame.args[name]).upper() if frame.text(f"{name}_side").lower() == side else ""


def _is_within_period(window: exp.Window, time: exp.Expr, tree: exp.Expr, reach: Reach) -> bool:
    aliases = {each.alias.lower(): each.this for each in tree.find_all(exp.Alias)}
    for key in window.args.get("partition_by") or ():
        value = aliases.get(key.name.lower(), key) if isinstance(key, exp.Column) else key
        # A parameter says that the window is meant for one period, though the trial shows it more.
        if value.find(exp.Placeholder) and not value.find(exp.Column) and not reach.has_lookback:
            return True
        is_day = isinstance(value, exp.Column) and value.name.lower() in reach.days
        if is_day or (isinstance(value, exp.Cast) and value.is_type("date") and value.this == time):
            return True
    return not reach.has_lookback and is_labelled_by_period(window, tree)


def _as_instant(time: exp.Expr, window: exp.Window) -> exp.Expr:
    """The time inside an epoch or a text. Only the key itself can be named after a GROUP BY."""
    is_grouped = window.parent_select and window.parent_select.args.get("group")
    is_text = isinstance(time, exp.TimeToStr) and time.text("format").startswith("%Y")
    inner: exp.Expr = time.this if (is_text or isinstance(time, exp.TimeToUnix)) and not is_grouped else time
    return inner
