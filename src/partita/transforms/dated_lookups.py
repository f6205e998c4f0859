"""The refusal of a join on a date that the model does not see, as of an order to the rate of an earlier or later day.

The other table's rows of such a date must change the period's rows, and only because of those dates: they change
nothing once the dates are moved out of their reach. Earlier rows are its real history, and later ones are a copy.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from partita.core.build import Input
from partita.core.sql import identifier, literal
from partita.storage.periods import period_start
from partita.storage.relations import PARTITION, select_input
from partita.transforms.date_joins import Lookup, is_joined_to, lookups_of, other_keys
from partita.transforms.input_dates import dates_its_rows, find_strays
from partita.transforms.stored_times import as_time
from partita.transforms.trials import Rows, Trials

_SAMPLED_KEYS = 100
_NEVER = 2_999
"""From this year on, a date stands for none, as 9999-12-31 does."""


def refuse_early_dates(trials: Trials) -> None:
    histories, unit = {each.table: each for each in trials.spec.histories}, trials.own.grain
    for lookup in lookups_of(trials.table, trials.spec.inputs) if histories else ():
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


def _earliest_missed(trials: Trials, lookup: Lookup, history: Input) -> str | None:
    facts, date, other, key = lookup
    session, name, last = trials.session, identifier(date.name), history.builds[-1]
    assert other.grain is not None and last.period is not None
    is_early = f"{period_start(as_time(date), other.grain)} <= {literal(last.period)}"
    rows = select_input(session.store, facts)
    [(earliest,)] = session.db.execute(f"SELECT min({name})::VARCHAR FROM ({rows}) WHERE {is_early}").fetchall()
    if not (earliest and session.store.is_intact(*history.keys)) or _is_series(trials, lookup):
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
    dates = trials.with_label(other, (key,)) if key in other.columns else (key,)
    older = replace(history, replaced=trials.shifted(dates, -trials.far))
    moved = trials.shifted((date,), f"if({is_early}, {-trials.far}, 0)")
    is_by_date = trials.is_same(own, attempt(older)) and trials.is_same(attempt(None, moved), attempt(history, moved))
    return str(earliest) if is_by_date else None


def refuse_later_dates(trials: Trials) -> None:
    for lookup in lookups_of(trials.table, trials.spec.inputs):
        facts, date, other, key = lookup
        if latest := _latest_missed(trials, lookup):
            raise trials.refusal(
                f"a join to {other.table} reads later {other.grain}s, which a partitioned model never sees, "
                f"as the {date.name} of {facts.table} goes on to {latest}",
                f"Make it a model of kind full, or file its rows under the {key.name} of {other.table}, with a "
                f"date_column and a lookback. If the join is meant to end with the model's {trials.own.grain}, "
                f"filter the {key.name} of {other.table} to that.",
            )


def _latest_missed(trials: Trials, lookup: Lookup) -> str | None:
    facts, date, other, key = lookup
    session, grain = trials.session, other.grain
    assert grain is not None
    following = trials.own.overlapping(grain, session.timezone)[-1].shift(1, session.timezone)
    start = period_start(as_time(date), grain)
    is_late = f"({start} >= {literal(following)} AND year({start}) < {_NEVER})"
    late = f"FROM ({select_input(session.store, facts)}) WHERE {is_late}"
    [(latest,)] = session.db.execute(f"SELECT max({identifier(date.name)})::VARCHAR {late}").fetchall()
    if not latest or _is_series(trials, lookup):
        return None
    history = [build for each in trials.spec.histories if each.table == other.table for build in each.builds[-1:]]
    builds = [each for each in (*history, *other.builds) if each.file.rows and session.store.is_intact(*each.file.keys)]
    # Otherwise each delivery may bring the later dates itself.
    if not builds or find_strays(replace(other, builds=tuple(builds)), key.name, grain, session).rows:
        return None

    def moved(further: int) -> Input:
        steps = f"if({is_late}, date_diff('{grain}', {start}, {literal(following)})::INT + {further}, 0)"
        return replace(facts, replaced=trials.shifted((date,), steps, grain))

    def attempt(seen_facts: Input, seen_other: Input) -> Rows:
        return trials.rows(lambda seen: {facts.table: seen_facts, other.table: seen_other}.get(seen.table, seen))

    steps = f"date_diff('{grain}', {literal(builds[-1].period)}, {literal(following)})::INT"
    own, far = attempt(moved(0), other), moved(trials.far)
    for keys in dict.fromkeys([(), tuple(_keys_of(trials, lookup, late))]):
        terms = (*trials.shifted((key,) if key in other.columns else (), steps, grain), *keys)
        longer = replace(other, builds=(builds[-1]._replace(period=following),), replaced=terms, earlier=(other,))
        is_changed = own and (with_copy := attempt(moved(0), longer)) and not trials.is_same(own, with_copy)
        if is_changed and trials.is_same(attempt(far, other), attempt(far, longer)):
            return str(latest)
    return None


def _keys_of(trials: Trials, lookup: Lookup, late: str) -> Iterator[str]:
    """Terms that give the copy's rows the join's other keys from the `late` facts, as a new order's id is in no row."""
    if not (pairs := other_keys(trials.table, lookup)):
        return
    texts = ", ".join(f"{identifier(each.name)}::VARCHAR" for each in pairs.values())
    rows = trials.session.db.execute(f"SELECT DISTINCT {texts} {late} ORDER BY ALL LIMIT {_SAMPLED_KEYS}").fetchall()
    for (name, type_), values in zip(pairs, zip(*rows, strict=True), strict=True):
        value = f"[{', '.join(map(literal, values))}][1 + row_number() OVER () % {len(rows)}]"
        yield f"TRY_CAST({value} AS {type_}) AS {identifier(name)}"


def _is_series(trials: Trials, lookup: Lookup) -> bool:
    """Whether the roles are the other way round: a delivery of rates or a plan, with a row a date, is looked up."""
    if not is_joined_to(trials.table, lookup.facts.table):
        return False
    keys = ", ".join([PARTITION.name, *(identifier(each.name) for each in other_keys(trials.table, lookup).values())])
    [(is_series,)] = trials.session.db.execute(
        f"SELECT count(*) = count(DISTINCT row({keys}, {identifier(lookup.date.name)})) "
        f"AND count(*) > count(DISTINCT row({keys})) "
        f"FROM ({select_input(trials.session.store, lookup.facts, with_partition=True)})"
    ).fetchall()
    return bool(is_series)
