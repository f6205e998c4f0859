"""Rows that a query gives whatever its bounds, as an outer join keeps them or a branch of a union has none."""

from collections.abc import Callable, Iterator

import sqlglot
from sqlglot import exp

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.sources.database.bounds import values_in_period

_IF_MEANT = "If they do belong to every period, set `allow_duplicates: true`."


def check_rows_are_bounded(query: str, dialect: str, grain: Grain, is_valid: Callable[[str], bool]) -> None:
    """`is_valid` asks the database about a query, as only it knows the table of a column that names none."""
    try:
        tree = sqlglot.parse_one(query, read=dialect)
    except sqlglot.errors.SqlglotError:
        return
    _Search(tree, dialect, grain, is_valid).check(tree)


class _Search:
    def __init__(self, tree: exp.Expr, dialect: str, grain: Grain, is_valid: Callable[[str], bool]) -> None:
        self._dialect, self._grain, self._is_valid = dialect, grain, is_valid
        self._with = tree.args.get("with_")
        self._ctes = {cte.alias.lower(): cte.this for cte in tree.find_all(exp.CTE)}
        self._seen: set[int] = set()

    def check(self, query: exp.Expr) -> None:
        """From the outside in, for as long as no bound is met that may sort the rows out."""
        query = query.unnest()
        if id(query) in self._seen:
            return
        self._seen.add(id(query))
        if isinstance(query, exp.Union):
            self._check_union(query)
        elif isinstance(query, exp.Select):
            self._check_select(query)

    def _check_union(self, union: exp.Union) -> None:
        branches = list(_branches(union))
        if any(values_in_period(each, self._grain) for branch in branches for each in self._reached(branch)):
            for branch in (branch for branch in branches if not self._has_bounds(branch)):
                tables = (table.name for each in self._reached(branch) for table in each.find_all(exp.Table))
                if name := next((name for name in tables if name and name.lower() not in self._ctes), None):
                    raise PartitaError(
                        f"a branch of the union has no bounds, so its rows of {name} would count in every period",
                        f"Give each branch its own `where`. {_IF_MEANT}",
                    )
        for branch in branches:
            self.check(branch)

    def _check_select(self, select: exp.Select) -> None:
        # A bound that is only shown, as in `select :start as day`, sorts out nothing.
        fields = [field for field in select.selects if field.find(exp.Predicate)]
        others = (each for each in select.iter_expressions() if each.arg_key not in ("expressions", "with_"))
        bounded = [each for each in (*fields, *others) if self._has_bounds(each)]
        if len(bounded) != 1 or not isinstance(clause := bounded[0], exp.From | exp.Join):
            return
        if (on := clause.args.get("on")) and self._has_bounds(on):
            if isinstance(clause, exp.Join) and clause.side and not self._has_bounds(clause.this):
                self._check_outer_join(select, clause)
        else:
            self.check(self._ctes.get(_cte_name(clause.this), clause.this))

    def _check_outer_join(self, select: exp.Select, join: exp.Join) -> None:
        """Bounding the other table there is the usual way to keep a shop that sold nothing."""
        place, joins = join.index or 0, select.args["joins"]
        left, right = [select.args["from_"], *joins[:place]], [join]
        kept, optional = {"LEFT": (left, right), "RIGHT": (right, left)}.get(join.side, (left + right, []))
        filters = [select.args.get("where"), *(each.args.get("on") for each in joins[place + 1 :] if not each.side)]
        if any(self._is_of(column, optional) for each in filters if each for column in _required_columns(each)):
            return
        for value in values_in_period(join.args["on"], self._grain):
            columns = list(value.find_all(exp.Column))
            if columns and all(self._is_of(column, kept) for column in columns):
                raise PartitaError(
                    f"a {join.side.lower()} join keeps the rows that fail its `on`, whatever their "
                    f"{value.sql(self._dialect)}, so they would count in every period",
                    f"Move the bounds to `where`. {_IF_MEANT}",
                )

    def _is_of(self, column: exp.Column, clauses: list[exp.Expr]) -> bool:
        tables = [clause.this for clause in clauses]
        if column.table:
            return column.table.lower() in (table.alias_or_name.lower() for table in tables)
        probes = (exp.select(column.copy()).from_(table.copy()).where("1 = 0") for table in tables)
        before = f"{self._with.sql(self._dialect)} " if self._with else ""
        return any(self._is_valid(before + probe.sql(self._dialect)) for probe in probes)

    def _has_bounds(self, node: exp.Expr) -> bool:
        return any(each.find(exp.Placeholder) for each in self._reached(node))

    def _reached(self, node: exp.Expr) -> list[exp.Expr]:
        """With the common table expressions that it reads."""
        reached, names = [node], set[str]()
        for each in reached:
            found = {_cte_name(table) for table in each.find_all(exp.Table)} & self._ctes.keys() - names
            names |= found
            reached += [self._ctes[name] for name in sorted(found)]
        return reached


def _cte_name(table: exp.Expr) -> str:
    return table.name.lower() if isinstance(table, exp.Table) and not table.db else ""


def _branches(query: exp.Expr) -> Iterator[exp.Expr]:
    query = query.unnest()
    if isinstance(query, exp.Union):
        yield from _branches(query.left)
        yield from _branches(query.right)
    else:
        yield query


def _required_columns(condition: exp.Expr) -> Iterator[exp.Column]:
    """Those whose NULL may fail it, which turns an outer join into an inner one."""
    condition = condition.unnest()
    if isinstance(condition, exp.Where | exp.And):
        for each in condition.iter_expressions():
            yield from _required_columns(each)
    elif not (isinstance(condition, exp.Is | exp.Or) and _asks_for_null(condition)):
        yield from condition.find_all(exp.Column)


def _asks_for_null(condition: exp.Expr) -> bool:
    return any(not (test.args.get("negate") or isinstance(test.parent, exp.Not)) for test in condition.find_all(exp.Is))
