"""Windows that are spelt as a join or a subquery, such as a count of the rows with `b.id <= o.id`."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from partita.core.sql import literal
from partita.pipeline.sql_reach import ACCUMULATIONS, sides
from partita.transforms.latest_rows import tables_behind
from partita.transforms.window_offsets import is_labelled_by_period, sql_offsets

_INEQUALITIES = (exp.LT, exp.LTE, exp.GT, exp.GTE)


class Bound(NamedTuple):
    comparison: exp.Expr
    earlier: exp.Column
    own: exp.Column


def open_bounds(tree: exp.Expr, names: frozenset[str], openings: frozenset[str], has_lookback: bool) -> Iterator[Bound]:
    """The comparisons of one of the `names` with itself that give each row the rows before it."""
    for node in tree.find_all(*_INEQUALITIES):
        [(low, high, _)], select = sides(node), node.parent_select
        if not (select and isinstance(low, exp.Column) and isinstance(high, exp.Column) and high.table):
            continue
        if low.name.lower() == high.name.lower() in names and _reads_earlier_rows(select, low.table, high.table):
            value = select.parent if isinstance(select.parent, exp.Subquery) else select
            totals = [(each, total) for total in select.find_all(*ACCUMULATIONS) for each in (total, value)]
            is_carried = any(openings & sql_offsets(each, total, tree) for each, total in totals)
            if not is_carried and (has_lookback or not any(is_labelled_by_period(each, tree) for each, _ in totals)):
                yield Bound(node, low, high)


def asof_bounds(tree: exp.Expr, names: frozenset[str], days: frozenset[str]) -> Iterator[Bound]:
    """Those by which an ASOF join takes the row before from the same table, as `lag` does."""
    ctes = {each.alias.lower() for each in tree.find_all(exp.CTE)}
    for join in tree.find_all(exp.Join):
        if join.method != "ASOF" or not (select := join.parent_select) or _is_on_day(join, days):
            continue
        others = [each.this for each in _sources(select).values() if each is not join]
        for node, low, high in _backward_bounds(join, others):
            own = next((each for each in high.find_all(exp.Column) if each.name.lower() in names), None)
            if not (own and isinstance(low, exp.Column) and low.name.lower() in names):
                continue
            owners = [each for each in others if own.table.lower() in ("", each.alias_or_name.lower())]
            if tables_behind(tree, owners) & tables_behind(tree, [join.this]) - ctes:
                yield Bound(node, low, own)


def _backward_bounds(join: exp.Join, others: list[exp.Expr]) -> Iterator[tuple[exp.Expr, exp.Expr, exp.Expr]]:
    """Each with the joined rows' side first. The last name of a USING is such a bound."""
    if using := join.args.get("using"):
        yield using[-1], exp.column(using[-1].name, quoted=True), exp.column(using[-1].name, quoted=True)
        return
    for node in join.args["on"].find_all(*_INEQUALITIES) if join.args.get("on") else ():
        [(low, high, _)] = sides(node)
        is_joined = _owns(join.this, low) or any(_owns(each, high) for each in others)
        is_reversed = _owns(join.this, high) or any(_owns(each, low) for each in others)
        if is_joined or not is_reversed:
            yield node, low, high


def _owns(source: exp.Expr, value: exp.Expr) -> bool:
    """Whether the text shows that the value comes from the source."""
    ctes = (each.this for each in source.root().find_all(exp.CTE) if each.alias.lower() == source.name.lower())
    rows = source.this if isinstance(source, exp.Subquery) else next(ctes, None)
    names = {each.lower() for each in rows.named_selects} if isinstance(rows, exp.Query) else set()
    return any(
        each.table.lower() == source.alias_or_name.lower() if each.table else each.name.lower() in names
        for each in value.find_all(exp.Column)
    )


def starts_with_period(bound: Bound, tree: exp.Expr) -> bool:
    """Whether its earlier rows are filtered to `>= $start` or `>= $date`, so that no later period would take them."""
    select, join = bound.comparison.parent_select, bound.comparison.find_ancestor(exp.Join, exp.Select)
    named = _sources(select).get(bound.earlier.table.lower()) if select else None
    clause = join if isinstance(join, exp.Join) and join.method == "ASOF" else named
    sources = [clause.this] if clause else []
    names = tables_behind(tree, sources)
    sources += [each for each in tree.find_all(exp.CTE) if each.alias.lower() in names]
    tests = (node for source in sources for node in source.find_all(exp.GTE, exp.LTE))
    starts = (sides(node)[0][0] for node in tests if isinstance(node.parent, exp.Where | exp.And))
    return any(isinstance(each.this if isinstance(each, exp.Cast) else each, exp.Placeholder) for each in starts)


def matched_on(bound: Bound) -> list[exp.Expr]:
    """The values that the two rows have in common."""
    clause = bound.comparison.find_ancestor(exp.Join, exp.Where, exp.Select)
    assert clause is not None
    using = (each.args.get("using") or () for each in clause.find_all(exp.Join))
    keys: list[exp.Expr] = [exp.column(name.name) for names in using for name in names if name is not bound.comparison]
    pairs = ((each.this, each.expression) for each in clause.find_all(exp.EQ))
    return keys + [side for pair in pairs if all(each.find(exp.Column) for each in pair) for side in pair]


def filter_matches(bound: Bound, is_kept: exp.Expr) -> None:
    """Lets an ASOF join take only those rows, and of rows that tie always the same one."""
    join = bound.comparison.find_ancestor(exp.Join)
    assert join is not None
    source, on = join.this, join.args.get("on")
    if not source.alias_or_name:
        source.set("alias", exp.TableAlias(this=exp.to_identifier(f"_partita_joined_{join.index}")))
    alias = exp.to_identifier(source.alias_or_name, quoted=True)
    keys = [each for each in on.find_all(exp.Column) if each.table.lower() in ("", alias.name.lower())] if on else []
    names = ", ".join(literal(each.name.lower()) for each in keys or join.args["using"])
    key = exp.var(f"hash(*COLUMNS(lambda name: lower(name) IN ({names}))) AS _partita_key")
    kept = exp.Select(expressions=[exp.Star(), key]).where(is_kept, copy=False)
    rows = exp.Select(expressions=[exp.Star(except_=[exp.column("_partita_key")])])
    rows.set("from_", exp.From(this=exp.Subquery(this=kept, alias=exp.TableAlias(this=alias.copy()))))
    first = f"row_number() OVER (PARTITION BY _partita_key ORDER BY hash({alias.sql('duckdb')})) = 1"
    join.set("this", exp.Subquery(this=rows.qualify(exp.var(first), copy=False), alias=exp.TableAlias(this=alias)))
    kept.set("from_", exp.From(this=source))


def _is_on_day(join: exp.Join, days: frozenset[str]) -> bool:
    def is_day(side: exp.Expr) -> bool:
        return bool(side.is_type("date")) if isinstance(side, exp.Cast) else side.name.lower() in days

    if any(map(is_day, (join.args.get("using") or [])[:-1])):
        return True
    return any(is_day(each.this) and is_day(each.expression) for each in join.find_all(exp.EQ))


def _sources(select: exp.Select) -> dict[str, exp.Expr]:
    clauses = filter(None, (select.args.get("from_"), *(select.args.get("joins") or ())))
    return {each.this.alias_or_name.lower(): each for each in clauses}


def _reads_earlier_rows(select: exp.Select, earlier: str, own: str) -> bool:
    """Whether it totals or searches the `earlier` rows. Other joins make pairs, or keep the newest row of a key."""
    earlier, own, sources = earlier.lower(), own.lower(), _sources(select)
    has_total = any(each.find(*ACCUMULATIONS) for each in (*select.expressions, select.args.get("having")) if each)
    if own not in sources:
        is_searched = isinstance(select.find_ancestor(exp.Exists, exp.In, exp.Select), exp.Exists | exp.In)
        is_pick = select.args.get("limit") or any(each.find(exp.AggFunc) for each in select.expressions)
        return earlier in ("", *sources) and bool(has_total or is_searched or is_pick)
    if isinstance(join := sources.get(earlier), exp.Join) and join.method == "ASOF":
        # It takes one row, whatever is then added up, and a cut in its condition would change the pick among ties.
        return False
    values = select.expressions
    if not has_total and (reader := _adder_of(select)):
        names = {each.name.lower() for each in _shown(reader.expressions)}
        has_total, values = True, [each for each in values if each.alias_or_name.lower() in (*names, "*")]
    kept = {each.table.lower() for each in _shown(values)}
    is_lookup = (
        isinstance(join, exp.Join) and not join.method and (join.side == "LEFT" or join.kind in ("SEMI", "ANTI"))
    )
    return earlier not in kept and (is_lookup or (has_total and own in kept))


def _shown(values: list[exp.Expr]) -> Iterator[exp.Column]:
    columns = (each for value in values for each in value.find_all(exp.Column))
    return (each for each in columns if not each.find_ancestor(exp.AggFunc, exp.Filter))


def _adder_of(select: exp.Select) -> exp.Select | None:
    """The SELECT that groups its rows and adds them up."""
    owner = select.parent
    if isinstance(owner, exp.CTE):
        reads = [each for each in select.root().find_all(exp.Table) if each.name.lower() == owner.alias.lower()]
        readers = [each.parent_select for each in reads]
    else:
        readers = [owner.parent_select] if isinstance(owner, exp.Subquery) else []
    grouped = (each for each in readers if each and each.args.get("group"))
    return next((each for each in grouped if any(value.find(*ACCUMULATIONS) for value in each.expressions)), None)
