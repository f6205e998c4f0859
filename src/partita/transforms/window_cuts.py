"""The SQL windows that may run on into periods that a model does not see, and its text with those cut off there.

On the same rows, only those windows tell the two texts apart, whatever else the model adds up.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlglot import exp

from partita.pipeline.sql_parser import parse
from partita.pipeline.sql_trees import group_keys
from partita.transforms.joined_windows import Bound, asof_bounds, filter_matches, matched_on, open_bounds
from partita.transforms.latest_rows import tables_behind
from partita.transforms.named_counts import is_time, with_aliases
from partita.transforms.window_firsts import first_dates, number_distinct_rows, only_picks_first
from partita.transforms.window_keys import as_instant, names_behind, only_groups, renames, with_renames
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
    labels: frozenset[str] = frozenset()
    """The columns that may name a group."""


Groups = frozenset[frozenset[str]]
"""For each window, the names of the columns that its groups' keys come from."""


class _Found(NamedTuple):
    tree: exp.Expr
    windows: list[tuple[exp.Window, exp.Expr]]
    bounds: list[Bound]
    asofs: list[Bound]
    firsts: list[exp.Min]


def _find(text: str, reach: Reach) -> _Found | None:
    if not (tree := parse(text).tree):
        return None
    number_distinct_rows(tree := tree.copy())
    reach = reach._replace(serials=with_renames(tree, reach.serials), labels=with_renames(tree, reach.labels))
    windows = list(_open_windows(tree, reach))
    if reach.step > 0:
        return _Found(tree, windows, [], [], [])
    times, days = with_aliases(tree, reach.times), with_renames(tree, reach.days)
    # Bounds on plain dates are refused when the folder is read.
    names = reach.serials | (with_renames(tree, reach.times) - days)
    bounds = list(open_bounds(tree, names, reach.openings, reach.has_lookback))
    # With a `lookback`, an ASOF join is tried as a lookup of the latest row.
    asofs = [] if reach.has_lookback else list(asof_bounds(tree, times | reach.serials, days))
    return _Found(tree, windows, bounds, asofs, list(first_dates(tree, times, days)))


@lru_cache(maxsize=1024)
def window_groups(text: str, reach: Reach) -> Groups:
    """Empty if it has no such window."""
    if not (found := _find(text, reach)):
        return frozenset()
    keys = [each.args.get("partition_by") or _keys_of(each)[:1] for each, _ in found.windows]
    keys += [matched_on(each) for each in (*found.bounds, *found.asofs)]
    keys += [group_keys(select) for each in found.firsts if (select := each.parent_select)]
    return frozenset(names_behind(each, found.tree) for each in keys)


def cut_windows(text: str, reach: Reach, is_unseen: Callable[[str, Sequence[str]], str]) -> tuple[str, str]:
    """The text with whole windows, and with each one's groups split by a condition on its time and that column's names.

    Rows that meet it are dropped after the last window. The texts differ in one sign, so rows flow in the same order.
    """
    found = _find(text, reach)
    assert found is not None
    tree, origins, signs = found.tree, renames(found.tree), []

    def is_seen(time: exp.Expr) -> exp.Expr:
        name = time.name.lower() if isinstance(time, exp.Column) else ""
        return exp.var(f"(({is_unseen(time.sql('duckdb'), (name, origins.get(name, name)))}) IS NOT TRUE)")

    def is_whole() -> exp.Expr:
        # A constant would be folded, and give each text its own plan.
        signs.append(sign := exp.Literal.number(2))
        return exp.LT(this=exp.Rand(), expression=sign)

    def is_kept(time: exp.Expr) -> exp.Expr:
        return exp.or_(is_whole(), is_seen(time), copy=False)

    windows = [(window, is_seen(time)) for window, time in found.windows]
    for window in list(tree.find_all(exp.Window)):
        _break_ties(window)
    nodes = (
        *(each for each, _ in windows),
        *(each.comparison for each in (*found.bounds, *found.asofs)),
        *found.firsts,
    )
    selects = [select for each in nodes if (select := each.parent_select)]
    lasts = [select for select in selects if not any(_feeds(select, each, tree) for each in selects)]

    def last_of(node: exp.Expr) -> exp.Select | None:
        return next((each for each in lasts if each is node.parent_select), None)

    for bound in found.asofs:
        if (select := last_of(bound.comparison)) and not any(each.parent_select is select for each, _ in windows):
            select.where(is_seen(bound.own), copy=False)
        filter_matches(bound, is_kept(bound.earlier))
    for least in found.firsts:
        if select := last_of(least):
            select.having(exp.LogicalOr(this=is_seen(least.this)), copy=False)
        least.set("this", exp.case().when(is_kept(least.this), least.this, copy=False))
    for window, condition in windows:
        if select := last_of(window):
            select.qualify(condition.copy(), copy=False)
        cut = window.copy()
        cut.append("partition_by", condition)
        window.replace(exp.case().when(is_whole(), window.copy(), copy=False).else_(cut, copy=False))
    for node, earlier, own in found.bounds:
        node.replace(exp.Paren(this=exp.and_(node.copy(), is_seen(own), is_kept(earlier), copy=False)))
    whole = tree.sql("duckdb")
    for sign in signs:
        sign.set("this", "-2")
    return whole, tree.sql("duckdb")


def with_ties_broken(text: str) -> str:
    """The text with each window's rows in one order, whatever other rows it is shown."""
    if not (tree := parse(text).tree):
        return text
    tree = tree.copy()
    for window in [each for each in tree.find_all(exp.Window) if each.arg_key != "windows"]:
        _spell_out(window)
        _break_ties(window)
    return tree.sql("duckdb")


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
    lasts = [(each.this.this, each.args.get("partition_by")) for each in windows if isinstance(each.this, exp.Max)]
    for window in windows:
        # A group's last time can only be the period's, so its first is meant to be too.
        is_span = isinstance(window.this, exp.Min) and (window.this.this, window.args.get("partition_by")) in lasts
        if not reach.has_lookback and (is_span or _takes_first(window)):
            continue
        keys = _time_keys(window, reach, times)
        if not (keys and _is_time(keys[0], reach, times)) or _is_within_period(window, keys[0], tree, reach):
            continue
        if reach.openings.isdisjoint(sql_offsets(window, _function_of(window), tree)):
            yield window, as_instant(keys, window)


def _is_time(key: exp.Expr, reach: Reach, times: frozenset[str]) -> bool:
    return (isinstance(key, exp.Column) and key.name.lower() in reach.serials) or is_time(key, times)


def _keys_of(window: exp.Window) -> list[exp.Ordered]:
    """Those that order a group's rows."""
    order, groups = window.args.get("order"), window.args.get("partition_by") or ()
    keys: list[exp.Ordered] = order.expressions if order else []
    return [each for each in keys if each.this not in groups] or keys


def _takes_first(window: exp.Window) -> bool:
    """Whether it picks the row at one end of its group, as for an opening price or to drop duplicates."""
    function, frame = _function_of(window), window.args.get("spec")
    if isinstance(function, (*_RANKINGS, exp.Min)):
        return only_picks_first(window)
    if isinstance(function, exp.ArgMin):
        return not window.args.get("order")
    if isinstance(function, exp.LastValue | exp.Last):
        return bool(frame) and _has_no_end(function, frame, "following")
    return isinstance(function, exp.FirstValue | exp.First) and _has_no_end(function, frame, "preceding")


def _spell_out(window: exp.Window) -> None:
    """A named window's PARTITION BY cannot be added to."""
    select = window.parent_select
    named = {each.name.lower(): each for each in (select and select.args.get("windows")) or ()}
    while base := named.pop(window.alias.lower(), None):
        parts = base.copy().args
        window.set("alias", parts.get("alias"))
        for name in "partition_by", "order", "spec":
            window.set(name, window.args.get(name) or parts.get(name))


def _time_keys(window: exp.Window, reach: Reach, times: frozenset[str]) -> list[exp.Expr]:
    """What may be the time along which it reads that way, and the keys after that."""
    function, keys = _function_of(window), _keys_of(window)
    if not keys:
        return [least] if reach.step < 0 and (least := _least_of(function)) else []
    is_ranking = isinstance(function, _RANKINGS)
    is_listed = is_ranking and not window.args.get("partition_by")
    if keys[0].this.name.lower() in reach.stamps and keys[1:] and (is_listed or keys[-1].args.get("desc")):
        # A ranking of the snapshot.
        return []
    # In the order of another key, a ranking or a total down all rows is the period's own, and a first value the best.
    is_step = isinstance(function, exp.Lag | exp.Lead) or _counts_rows(function, window.args.get("spec"), "preceding")
    is_grouped = is_step or (window.args.get("partition_by") and not isinstance(function, (*_RANKINGS, *_BY_PLACE)))
    while keys[1:] and is_grouped and not _is_time(keys[0].this, reach, times) and only_groups(keys[0], reach.labels):
        keys = keys[1:]
    side = "preceding" if bool(keys[0].args.get("desc")) == (reach.step > 0) else "following"
    is_counted = _counts_rows(function, window.args.get("spec"), side)
    # A count of rows within `lookback` has a trial of its own, for gaps.
    is_open = _has_no_end(function, window.args.get("spec"), side) or (is_counted and not reach.has_lookback)
    return [each.this for each in keys] if (is_counted if reach.step > 0 else is_open) else []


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
