"""The refusal of a join on a date that lies before `lookback`, as of a late order to the rate of its own day.

The other table's real history must change the period's rows, and only because of those dates: neither a much older
copy of it does, nor the history itself once the dates are moved out of its reach.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import permutations, product
from typing import NamedTuple

from sqlglot import exp

from partita.core.build import Input
from partita.core.schema import Column
from partita.core.sql import identifier, literal
from partita.pipeline.spec import Table
from partita.pipeline.sql_parser import parse
from partita.storage.periods import period_start
from partita.storage.relations import select_input
from partita.transforms.input_dates import dates_its_rows, named_dates
from partita.transforms.trials import Trials, text_of

_JOINS = re.compile(r"\b(merge|join|map)\(")


class _Lookup(NamedTuple):
    facts: Input
    date: Column
    other: Input
    key: Column


def looked_up_by_date(table: Table, inputs: Sequence[Input], tables: Mapping[str, Table]) -> set[str]:
    """An input's `date_column` never lies before its period, so a join on that needs no trial."""

    def is_declared(seen: Input, date: Column) -> bool:
        settings = tables[seen.table].source or tables[seen.table].model
        return date.name.lower() == (settings.date_column or "").lower()

    return {each.other.table for each in _lookups(table, inputs) if not is_declared(each.facts, each.date)}


def _lookups(table: Table, inputs: Sequence[Input]) -> Iterator[_Lookup]:
    feeds = [seen for seen in inputs if seen.grain and seen.table != table.name]
    if not table.is_partitioned or len(feeds) < 2 or not (table.sql or _JOINS.search(text_of(table))):
        return
    for facts, other in permutations(feeds, 2):
        for date, key in product(named_dates(table, facts), named_dates(table, other)):
            if not table.sql or (date.name.lower(), key.name.lower()) in _equal_names(table.sql.text):
                yield _Lookup(facts, date, other, key)


@lru_cache(maxsize=1024)
def _equal_names(text: str) -> frozenset[tuple[str, str]]:
    """The columns that may be compared for equality, also under an alias."""
    if not (tree := parse(text).tree):
        return frozenset()
    aliases = list(tree.find_all(exp.Alias))

    def names(node: exp.Expr) -> set[str]:
        found = {each.name.lower() for each in node.find_all(exp.Identifier)}
        sources = (each.this for each in aliases if each.alias.lower() in found)
        return found | {column.name.lower() for each in sources for column in each.find_all(exp.Column)}

    sides = [(each.this, each.expression) for each in tree.find_all(exp.EQ, exp.NullSafeEQ)]
    sides += [(name, name) for join in tree.find_all(exp.Join) for name in join.args.get("using") or ()]
    pairs = {pair for left, right in sides for pair in product(names(left), names(right))}
    return frozenset(pairs | {(right, left) for left, right in pairs})


def refuse_early_dates(trials: Trials) -> None:
    histories, unit = {each.table: each for each in trials.spec.histories}, trials.own.grain
    for lookup in _lookups(trials.table, trials.spec.inputs) if histories else ():
        facts, date, other, key = lookup
        if (history := histories.get(other.table)) and (earliest := _earliest_missed(trials, lookup, history)):
            change = "Raise lookback" if trials.table.model.date_column else "Set a date_column and a lookback"
            raise trials.refusal(
                f"a join to {other.table} reaches past lookback: {trials.lookback}, "
                f"as the {date.name} of {facts.table} goes back to {earliest}",
                f"{change} under models.{trials.table.name} in pipeline.yaml to cover it, or join to a model of kind "
                f"full that holds all of {other.table}. If the join is meant to end there, filter the {key.name} of "
                f"{other.table} to the {unit}s that the model sees.",
            )


def _earliest_missed(trials: Trials, lookup: _Lookup, history: Input) -> str | None:
    facts, date, other, key = lookup
    session, name, last = trials.session, identifier(date.name), history.builds[-1]
    assert other.grain is not None and last.period is not None
    is_early = f"{period_start(name, other.grain)} <= {literal(last.period)}"
    rows = select_input(session.store, facts)
    [(earliest,)] = session.db.execute(f"SELECT min({name})::VARCHAR FROM ({rows}) WHERE {is_early}").fetchall()
    if not (earliest and session.store.is_intact(*history.keys)):
        return None
    # Otherwise each delivery may bring its own history.
    longer = replace(other, builds=(*history.builds[-2:], *other.builds))
    if not dates_its_rows(longer, key.name, session):
        return None

    def changed(earlier: Input | None, terms: tuple[str, ...], seen: Input) -> Input:
        if seen.table == other.table and earlier:
            return replace(seen, earlier=(earlier,))
        return replace(seen, replaced=terms) if seen.table == facts.table else seen

    def attempt(earlier: Input | None, terms: tuple[str, ...] = ()) -> str | None:
        return trials.rows(partial(changed, earlier, terms))

    own, with_history = attempt(None), attempt(history)
    if not (own and with_history) or trials.is_same(own, with_history):
        return None
    older = replace(history, replaced=trials.shifted(trials.with_label(other, (key,)), -trials.far))
    moved = trials.shifted((date,), f"if({is_early}, {-trials.far}, 0)")
    is_by_date = trials.is_same(own, attempt(older)) and trials.is_same(attempt(None, moved), attempt(history, moved))
    return str(earliest) if is_by_date else None
