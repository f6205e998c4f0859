"""What the keys of a SQL window stand for: the columns behind their aliases, and the instant behind a date's parts."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from sqlglot import exp

from partita.pipeline.sql_parser import parse

_YEAR_FIRST = "['%Y-%m', '%Y/%m', '%Y%m', '%Y%m%d']"


def renames(tree: exp.Expr) -> dict[str, str]:
    """The aliases that only rename a column, each with the column's first name."""
    aliases = (each for each in tree.find_all(exp.Alias) if isinstance(each.this, exp.Column))
    found = {each.alias.lower(): each.this.name.lower() for each in aliases}
    for _ in range(2):
        found = {alias: found.get(name, name) for alias, name in found.items()}
    return found


def with_renames(tree: exp.Expr, names: frozenset[str]) -> frozenset[str]:
    return names | {alias for alias, name in renames(tree).items() if name in names}


def names_behind(values: Iterable[exp.Expr], tree: exp.Expr) -> frozenset[str]:
    names = {each.name.lower() for value in values for each in value.find_all(exp.Column)}
    for _ in range(3):
        aliases = [each for each in tree.find_all(exp.Alias) if each.alias.lower() in names]
        names |= {column.name.lower() for each in aliases for column in each.find_all(exp.Column)}
    return frozenset(names)


@lru_cache(maxsize=1024)
def ordering_names(text: str) -> frozenset[str]:
    """The columns by which it sorts rows, or asks which is the lesser."""
    tree = parse(text).tree
    return (
        names_behind(tree.find_all(exp.Ordered, exp.Min, exp.LT, exp.GT, exp.LTE, exp.GTE), tree)
        if tree
        else frozenset()
    )


def only_groups(key: exp.Ordered, labels: Collection[str]) -> bool:
    """Whether sorting by it brings each group's rows together, and is no ranking by value."""
    return not key.args.get("desc") and isinstance(key.this, exp.Column) and key.this.name.lower() in labels


def as_instant(keys: Sequence[exp.Expr], window: exp.Window) -> exp.Expr:
    """The time inside an epoch or a text, or that a year and the keys after it make up."""
    time, select = keys[0], window.parent_select
    # Only the key itself can be named after a GROUP BY.
    is_text = isinstance(time, exp.TimeToStr) and time.text("format").startswith("%Y")
    if (is_text or isinstance(time, exp.TimeToUnix)) and not (select and select.args.get("group")):
        inner: exp.Expr = time.this
        return inner
    parts = {_part(_value_of(each)): each.sql("duckdb") for each in keys}
    month = parts.get("month") or ("quarter" in parts and f"3 * ({parts['quarter']}) - 2")
    if _part(value := _value_of(time)) == "year" and month:
        return exp.var(f"make_date({parts['year']}, {month}, {parts.get('day', 1)})")
    if any(_part(each) == "year" or each.text("format").startswith("%Y") for each in value.walk()):
        text = f"({time.sql('duckdb')})::VARCHAR"
        return exp.var(f"coalesce(TRY_CAST({text} AS TIMESTAMPTZ), try_strptime({text}, {_YEAR_FIRST}))")
    return time


def _value_of(key: exp.Expr) -> exp.Expr:
    aliases = key.root().find_all(exp.Alias) if isinstance(key, exp.Column) else ()
    return next((each.this for each in aliases if each.alias.lower() == key.name.lower()), key)


def _part(value: exp.Expr) -> str:
    if isinstance(value, exp.Anonymous) and value.name.lower() in ("date_part", "datepart"):
        return str(value.expressions[0].name.lower())
    return value.name.lower() if isinstance(value, exp.Extract) else value.key
