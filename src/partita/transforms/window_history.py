"""The few earlier partitions that the trial of a window with no length shows: those that its groups were last seen in.

Most such windows are right, and pay for the trial each period. So only their keys are read from the whole history.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import accumulate

from partita.core.build import Build, Input
from partita.core.period import PartitionKey
from partita.core.schema import Columns
from partita.core.sql import identifier
from partita.storage.relations import PLACE, select_files
from partita.transforms.columns import is_date_type
from partita.transforms.late_rows import may_not_run
from partita.transforms.trials import Trials
from partita.transforms.window_cuts import Groups

_ROWS, _PARTITIONS = 50_000, 100
_CHOSEN_PARTITIONS = 20
"""Enough where the keys have shown which ones matter. One group that comes back shows a fault."""


def telling_history(trials: Trials, histories: Collection[Input], groups: Groups) -> dict[str, Input]:
    """By table, and from the same periods, so that the tables still join."""
    distant = {each.table: each.builds for each in trials.spec.distant_histories}
    wholes = [replace(each, builds=(*distant.get(each.table, ()), *each.builds)) for each in histories]
    own = {name.lower() for each in wholes for name, type_ in each.columns if not is_date_type(type_)}
    most = _CHOSEN_PARTITIONS if all(each & own for each in groups) else _PARTITIONS
    returns: Counter[PartitionKey] = Counter()
    if any(each.table in distant or len(_first_of(each.builds[::-1], most)) < len(each.builds) for each in wholes):
        for whole in wholes:
            for keys in set(_keys(trials, whole, groups, own)):
                returns |= _last_seen(trials, whole, keys)

    def chosen(whole: Input) -> Input:
        latest, *others = reversed(whole.builds)
        builds = _first_of([latest, *sorted(others, key=lambda each: -returns[each.period])], most)
        periods = {each.period for each in builds if trials.session.store.is_intact(*each.file.keys)}
        return replace(whole, builds=tuple(each for each in whole.builds if each.period in periods))

    return {each.table: chosen(each) for each in wholes}


def _first_of(builds: Collection[Build], most: int) -> list[Build]:
    count = sum(each <= _ROWS for each in accumulate(each.file.rows for each in builds))
    return list(builds)[: min(max(2, count), most)]


def _keys(trials: Trials, whole: Input, groups: Groups, own: set[str]) -> Iterator[Columns]:
    """A key that comes from a lookup is stood in for by each column that may join to one."""
    columns = [each for each in whole.columns if not is_date_type(each.type)]
    joined = {name.lower() for seen in trials.spec.inputs if seen.table != whole.table for name, _ in seen.columns}
    for names in groups:
        if keys := tuple(each for each in columns if each.name.lower() in names):
            yield keys
        elif names and not names & own:
            yield from ((each,) for each in columns if each.name.lower() in joined)


def _last_seen(trials: Trials, whole: Input, keys: Columns) -> Counter[PartitionKey]:
    """How many of the period's groups each partition was the last to have."""
    store, names = trials.session.store, ", ".join(identifier(each.name) for each in keys)
    [seen] = (each for each in trials.spec.inputs if each.table == whole.table)
    own = [each.file for each in seen.builds if each.period and trials.own.overlaps(each.period)]
    with may_not_run():
        before = select_files(store, [each.file for each in whole.builds], keys, {PLACE: range(len(whole.builds))})
        counts = trials.session.db.execute(
            f"SELECT place, count(*) FROM (SELECT max({PLACE.name}) AS place FROM ({before}) "
            f"SEMI JOIN ({select_files(store, own, keys, {})}) USING ({names}) GROUP BY {names}) GROUP BY ALL"
        ).fetchall()
        return Counter({whole.builds[place].period: count for place, count in counts})
    return Counter()
