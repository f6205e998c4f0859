"""Whether rows that a model does not see would change it through a window in time order that has no length.

More rows change most models, as they do any total. So both runs that are compared show the same rows to all but the
windows.
"""

import copy
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from partita.core.build import Input
from partita.core.schema import Column, Columns, is_numeric
from partita.pipeline.spec import Table
from partita.storage.relations import partition_column
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import named_times
from partita.transforms.latest_rows import looked_up
from partita.transforms.stored_times import as_time, is_named_like_id, may_be_serial
from partita.transforms.trials import Trials, text_of
from partita.transforms.window_cuts import Groups, Reach, cut_windows, window_groups, with_ties_broken
from partita.transforms.window_keys import ordering_names
from partita.transforms.window_offsets import frame_offsets

_RUNNING = re.compile(
    r"""\bcum(sum|count|max|min|prod)\b|\.(accumulate|expanding|ewm|rank)\b|transform\(["'](rank|min)"""
)
_FIRSTS = re.compile(r"""\.(drop_duplicates|duplicated)\((?!\)|[^)]*keep=["']last)|\.head\(1\)""")
_FIRST_VALUE = re.compile(r"""transform\(["']first""")
_STEPS = re.compile(r"\.(shift|diff|pct_change|rolling|ffill)\(")
_LAST = re.compile(r"""transform\(["']max""")

Change = Callable[[Input], Input]
Test = Callable[[str], str]
"""Gives a condition that a value meets in the rows that the model does not see."""


class Roles(NamedTuple):
    """What the rows show of columns, as in `Reach`."""

    serials: Mapping[str, Test] = {}
    openings: frozenset[str] = frozenset()
    stamps: frozenset[str] = frozenset()


_NO_ROLES = Roles()


def window_times(table: Table, seen: Input) -> Columns:
    """A frame comes in the order of its deliveries, so Python need not name a time."""
    if not seen.grain:
        return ()
    unnamed = (each for each in seen.columns if table.python and is_date_type(each.type))
    labels = (each for each in [partition_column(seen.grain)] if _sorts_by(table, each.name))
    return tuple(dict.fromkeys((*named_times(table, seen), *unnamed, *labels)))


def window_ids(table: Table, seen: Input) -> Columns:
    """Those that may rise from one period to the next. Text is worth a look only if rows are sorted by it."""
    return tuple(
        each
        for each in (seen.columns if seen.grain else ())
        if may_be_serial(each)
        or (each.type == "VARCHAR" and may_be_serial(each._replace(type="BIGINT")) and _sorts_by(table, each.name))
    )


def _sorts_by(table: Table, name: str) -> bool:
    if table.sql:
        return name.lower() in ordering_names(table.sql.text)
    return bool(re.search(rf"sort_values\([^)]*\b{re.escape(name)}\b", text_of(table)))


def may_need_all_rows(table: Table, inputs: Sequence[Input]) -> bool:
    """A model that reads itself may add what the earlier periods gave."""
    times = _names([each for seen in inputs for each in window_times(table, seen)])
    serials = _names([each for seen in inputs for each in window_ids(table, seen)])
    if not (table.is_partitioned and (times or serials)) or table.reads_itself:
        return False
    has_lookback, text = bool(table.model.lookback), text_of(table)
    if table.sql:
        reach = Reach(-1, has_lookback, times, serials=serials, labels=_labels(inputs))
        return bool(window_groups(text, reach))
    takes_row_before = _STEPS.search(text) or ("merge_asof" in text and not looked_up(table, inputs))
    takes_first = ("sort_values" in text and _FIRSTS.search(text)) or _FIRST_VALUE.search(text)
    return bool(_RUNNING.search(text) or (takes_first if has_lookback else takes_row_before))


def holds_without_ties(trials: Trials, check: Callable[[Trials], bool]) -> bool:
    """Any other rows may put those that tie in another order, which says nothing of what a window reads."""
    if not (is_found := check(trials)) or not trials.table.sql:
        return is_found
    steady = copy.copy(trials)
    steady.sql = with_ties_broken(trials.table.sql.text)
    return not steady.rows(lambda seen: seen) or check(steady)


def sql_windows_read(
    trials: Trials,
    step: int,
    change: Callable[[Groups], Change],
    times: Columns,
    is_unseen: Test,
    roles: Roles = _NO_ROLES,
) -> bool:
    """`change` adds rows for the windows' groups on the side of `step`, and `is_unseen` tells them by their `times`."""
    stored = {each.name.lower(): each for each in times if not is_date_type(each.type)}

    def condition(time: str, names: Sequence[str]) -> str:
        for name in names:
            if name in roles.serials:
                return roles.serials[name](time)
            if name in stored:
                return is_unseen(f"TRY_CAST({as_time(stored[name], time)} AS TIMESTAMPTZ)")
        return is_unseen(f"TRY_CAST({time} AS TIMESTAMPTZ)")

    days, serials = _names([each for each in times if each.type == "DATE"]), frozenset(roles.serials)
    labels = _labels(trials.spec.inputs)
    reach = Reach(step, bool(trials.lookback), _names(times), days, serials, roles.openings, roles.stamps, labels)
    if not (groups := window_groups(text_of(trials.table), reach)):
        return False
    texts = cut_windows(text_of(trials.table), reach, condition)

    def compare(inputs: Change) -> dict[int, bool]:
        return trials.same_columns(*(trials.rows(inputs, times, by_column=True, sql=text) for text in texts))

    # A column that the cut changes with no such rows comes from a window over something else, such as a lookup.
    changed = [place for place, is_same in compare(change(groups)).items() if not is_same]
    return bool(changed) and any(map(compare(lambda seen: seen).get, changed))


def frame_windows_read(
    trials: Trials,
    step: int,
    change: Callable[[Groups], Change],
    times: Columns,
    is_in_order: bool,
    roles: Roles = _NO_ROLES,
) -> bool:
    # It loads pandas, which reading commands do without.
    from partita.transforms.window_replays import Replay

    every = _names([each for seen in trials.spec.inputs for each in seen.columns if is_date_type(each.type)])
    modules = trials.table.python.modules.values() if trials.table.python else ()
    offsets = (pair for each in modules if roles.openings for pair in frame_offsets(each.text, each.file))
    exempt = [method for method, name in offsets if name in roles.openings]
    if not trials.lookback:
        # A group's last time can only be the period's, so its first is meant to be too.
        exempt += ["first", "min"] if _LAST.search(text_of(trials.table)) else ["first"]
    replay = Replay(step, bool(trials.lookback), every - _names(times), is_in_order, exempt)
    with replay.running("look"):
        rows = trials.rows(lambda seen: seen)
    if not (rows and replay.groups):
        return False
    longer = change(frozenset(replay.groups))
    with replay.running("note"):
        trials.rows(longer)
    with replay.running("replay"):
        replayed = trials.rows(lambda seen: seen)
    return bool(replayed) and not trials.is_same(rows, replayed)


def _labels(inputs: Sequence[Input]) -> frozenset[str]:
    columns = (each for seen in inputs for each in seen.columns)
    return _names([each for each in columns if is_named_like_id(each.name) or not is_numeric(each.type)])


def _names(columns: Collection[Column]) -> frozenset[str]:
    return frozenset(each.name.lower() for each in columns)
