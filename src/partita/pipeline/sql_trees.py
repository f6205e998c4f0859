"""Finding things in sqlglot's tree of a model."""

from sqlglot import exp


def find_cte(table: exp.Table) -> exp.CTE | None:
    child: exp.Expr = table
    while parent := child.parent:
        visible: list[exp.CTE] = []
        if isinstance(parent, exp.With):
            visible = parent.expressions[: (child.index or 0) + isinstance(child.this, exp.Union)]
        elif (clause := parent.args.get("with_")) and clause is not child:
            visible = clause.expressions
        for cte in visible:
            if cte.alias.lower() == table.name.lower():
                return cte
        child = parent
    return None


def union_branches(query: exp.Expr) -> list[exp.Expr]:
    query = query.unnest()
    return [*union_branches(query.this), *union_branches(query.expression)] if isinstance(query, exp.Union) else [query]


def line_of(node: exp.Expr) -> int:
    return min((part.meta["line"] for part in node.walk() if "line" in part.meta), default=0)


def selected(key: exp.Expr, select: exp.Select) -> exp.Expr:
    """What a position or an alias refers to."""
    if key.is_int:
        before = select.expressions[: int(key.name)]
        key = exp.Star() if not before or any(each.is_star for each in before) else before[-1]
    elif isinstance(key, exp.Column) and not key.table:
        key = next((each for each in select.expressions if each.alias.lower() == key.name.lower()), key)
    return key.unalias()


def group_keys(select: exp.Select) -> list[exp.Expr]:
    if not (group := select.args.get("group")):
        return []
    keys = select.expressions if group.args.get("all") else [selected(each, select) for each in group.expressions]
    return [each for each in keys if not each.find(exp.AggFunc, exp.Window)]
