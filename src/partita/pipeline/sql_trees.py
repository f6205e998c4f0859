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
