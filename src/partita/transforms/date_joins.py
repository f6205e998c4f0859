"""The joins of two partitioned inputs on a date, as far as a model's code shows them."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import permutations, product
from typing import NamedTuple

from sqlglot import exp

from partita.core.build import Input
from partita.core.schema import Column
from partita.pipeline.column_use import column_use
from partita.pipeline.spec import Table
from partita.pipeline.sql_parser import parse
from partita.storage.relations import partition_column
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import named_times
from partita.transforms.latest_rows import tables_behind
from partita.transforms.trials import text_of

_JOINS = re.compile(r"\b(merge|join|map)\(")


class Lookup(NamedTuple):
    facts: Input
    date: Column
    other: Input
    key: Column


def looked_up_by_date(table: Table, inputs: Sequence[Input], tables: Mapping[str, Table]) -> set[str]:
    """An input's `date_column` never lies before its period, so a join on that needs no trial."""

    def is_declared(seen: Input, date: Column) -> bool:
        settings = tables[seen.table].source or tables[seen.table].model
        return date.name.lower() == (settings.date_column or "").lower()

    return {each.other.table for each in lookups_of(table, inputs) if not is_declared(each.facts, each.date)}


def lookups_of(table: Table, inputs: Sequence[Input]) -> Iterator[Lookup]:
    feeds = [seen for seen in inputs if seen.grain and seen.table != table.name]
    if not table.is_partitioned or len(feeds) < 2 or not (table.sql or _JOINS.search(text_of(table))):
        return
    for facts, other in permutations(feeds, 2):
        assert other.grain is not None
        labels = [partition_column(other.grain)] if table.sql else []
        for date, key in product(named_times(table, facts), [*named_times(table, other), *labels]):
            if not table.sql or (date.name.lower(), key.name.lower()) in _equal_names(table.sql.text, or_ranges=True):
                yield Lookup(facts, date, other, key)
        if column_use(table).joins_by_name:
            shared = (each for each in facts.columns if each in other.columns and is_date_type(each.type))
            yield from (Lookup(facts, each, other, each) for each in shared)


@lru_cache(maxsize=1024)
def _equal_names(text: str, or_ranges: bool = False) -> frozenset[tuple[str, str]]:
    """The columns that SQL may compare for equality, or join by a range, also under an alias."""
    if not (tree := parse(text).tree):
        return frozenset()
    aliases = list(tree.find_all(exp.Alias))

    def names(node: exp.Expr) -> set[str]:
        found = {each.name.lower() for each in node.find_all(exp.Identifier)}
        sources = (each.this for each in aliases if each.alias.lower() in found)
        return found | {column.name.lower() for each in sources for column in each.find_all(exp.Column)}

    sides = [(each.this, each.expression) for each in tree.find_all(exp.EQ, exp.NullSafeEQ)]
    sides += [(name, name) for join in tree.find_all(exp.Join) for name in join.args.get("using") or ()]
    sides += [(each.this, each.args["query"]) for each in tree.find_all(exp.In) if each.args.get("query")]
    for join in tree.find_all(exp.Join) if or_ranges else ():
        sides += [(each.this, each.expression) for each in join.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE)]
        sides += [(each.this, each.args[end]) for each in join.find_all(exp.Between) for end in ("low", "high")]
    pairs = {pair for left, right in sides for pair in product(names(left), names(right))}
    return frozenset(pairs | {(right, left) for left, right in pairs})


def _merged_names(table: Table) -> set[tuple[str, str]]:
    """The columns that Python may merge on: those of one name, and those of `left_on` and `right_on`."""
    pairs = {(name, name) for name in column_use(table).names}
    trees = (ast.parse(each.text) for each in (table.python.modules.values() if table.python else ()))
    for call in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)):
        sides = [each.value for each in call.keywords if each.arg in ("left_on", "right_on")]
        names = ([str(one.value).lower() for one in ast.walk(side) if isinstance(one, ast.Constant)] for side in sides)
        pairs |= {(one, other) for both in zip(*names, strict=False) for one, other in permutations(both, 2)}
    return pairs


def other_keys(table: Table, lookup: Lookup) -> dict[Column, Column]:
    """The other table's keys that are no dates, each with the facts' column that it may have to equal."""
    equal = _equal_names(table.sql.text) if table.sql else _merged_names(table)
    return {
        theirs: own
        for own, theirs in product(lookup.facts.columns, lookup.other.columns)
        if (own.name.lower(), theirs.name.lower()) in equal and not is_date_type(theirs.type) and theirs != lookup.key
    }


def is_joined_to(table: Table, name: str) -> bool:
    """Whether that input is the right side of a join or merge."""
    if table.sql and (tree := parse(table.sql.text).tree):
        return name.lower() in tables_behind(tree, [join.this for join in tree.find_all(exp.Join)])
    return bool(re.search(rf"\b(merge|join|map)\(([^,()]*,)?\s*{re.escape(name)}\b", text_of(table)))


def is_only_looked_up(table: Table, tables: Mapping[str, Table]) -> bool:
    """Whether each reader of a source sees one delivery, and picks its rows by a date. Then none counts twice."""
    assert table.source is not None
    dates = {name.lower() for name, each in table.source.columns.items() if is_date_type(each.type)}
    readers = [each for each in tables.values() if table.name in each.inputs and not each.is_keyed]

    def joins_its_own_rows(reader: Table) -> bool:
        """A whole table on the left, such as a calendar, would match every row again."""
        has_facts = any(tables[name].grain is table.grain for name in reader.inputs if name != table.name)
        return reader.grain is table.grain and has_facts and not reader.model.lookback

    return bool(readers) and all(joins_its_own_rows(each) and _picks(each, table.name, dates) for each in readers)


def _picks(reader: Table, name: str, dates: set[str]) -> bool:
    if not (reader.sql and (tree := parse(reader.sql.text).tree)):
        merge = rf"\bmerge\(([^,()]*,)?\s*{re.escape(name)}\s*,[^()]*?\b(right_)?on\s*=([^=()]*)"
        keys = [set(re.findall(r"\w+", found[-1].lower())) for found in re.findall(merge, text_of(reader))]
        # The one other mention is the parameter.
        return len(re.findall(rf"\b{re.escape(name)}\b", text_of(reader))) == 2 and any(dates & each for each in keys)
    copies = (each for each in tree.find_all(exp.CTE) if not each.find(exp.AggFunc, exp.Window))
    names = {name.lower(), *(each.alias.lower() for each in copies if name.lower() in tables_behind(tree, [each.this]))}
    uses = [each for each in tree.find_all(exp.Table) if each.name.lower() in names]
    if len(uses) != len(names):
        return False
    for use in uses:
        if isinstance(join := use.parent, exp.Join):
            sides = (side for each in join.find_all(exp.EQ) for side in each.iter_expressions())
            columns = (each for each in sides if isinstance(each, exp.Column))
            own = [each for each in columns if each.table.lower() in ("", use.alias_or_name.lower())]
            return any(each.name.lower() in dates for each in (*own, *(join.args.get("using") or ())))
    return False
