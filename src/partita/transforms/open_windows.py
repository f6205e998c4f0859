"""Whether rows that a model does not see would change it through a window in time order that has no length.

More rows change most models, as they do any total. So both runs that are compared show the same rows to all but the
windows.
"""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from sqlglot import exp

from partita.core.build import Input
from partita.core.schema import Column, Columns
from partita.pipeline.spec import Table
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import named_times
from partita.transforms.latest_rows import looked_up
from partita.transforms.stored_times import as_time, may_be_serial
from partita.transforms.trials import Trials, text_of
from partita.transforms.window_cuts import Reach, cut_windows, has_windows
from partita.transforms.window_offsets import frame_offsets

_RUNNING = re.compile(
    r"""\bcum(sum|count|max|min|prod)\b|\.(accumulate|expanding|rank)\b|transform\(["'](rank|min|first)"""
)
_STEPS = re.compile(r"\.(shift|diff|pct_change|rolling|ffill)\(")
_LAST = re.compile(r"""transform\(["']last""")

Change = Callable[[Input], Input]


class Roles(NamedTuple):
    """What the rows show of columns, as in `Reach`. Each serial comes with the least value that the model sees."""

    serials: tuple[tuple[str, int], ...] = ()
    openings: frozenset[str] = frozenset()
    stamps: frozenset[str] = frozenset()


_NO_ROLES = Roles()


def window_times(table: Table, seen: Input) -> Columns:
    """A frame comes in the order of its deliveries, so Python need not name a time."""
    unnamed = (each for each in seen.columns if table.python and is_date_type(each.type))
    return tuple(dict.fromkeys((*named_times(table, seen), *unnamed))) if seen.grain else ()


def may_need_all_rows(table: Table, inputs: Sequence[Input]) -> bool:
    """A model that reads itself may add what the earlier periods gave."""
    times = _names([each for seen in inputs for each in window_times(table, seen)])
    serials = _names([each for seen in inputs if seen.grain for each in seen.columns if may_be_serial(each)])
    if not (table.is_partitioned and (times or serials)) or table.reads_itself:
        return False
    has_lookback, text = bool(table.model.lookback), text_of(table)
    if table.sql:
        return has_windows(text, Reach(-1, has_lookback, times, serials=serials))
    takes_row_before = _STEPS.search(text) or ("merge_asof" in text and not looked_up(table, inputs))
    return bool(_RUNNING.search(text) or (not has_lookback and takes_row_before))


def sql_windows_read(
    trials: Trials,
    step: int,
    change: Change,
    times: Columns,
    is_unseen: Callable[[str], str],
    roles: Roles = _NO_ROLES,
) -> bool:
    """`change` adds rows on the side of `step`, and `is_unseen` gives a condition that their `times` meet."""
    firsts = dict(roles.serials)
    stored = {each.name.lower(): each for each in times if not is_date_type(each.type)}

    def condition(time: exp.Expr) -> str:
        if isinstance(time, exp.Column) and time.name.lower() in firsts:
            return f"{time.sql('duckdb')} < {firsts[time.name.lower()]}"
        column = stored.get(time.name.lower()) if isinstance(time, exp.Column) else None
        value = as_time(column, time.sql("duckdb")) if column else time.sql("duckdb")
        return is_unseen(f"TRY_CAST({value} AS TIMESTAMPTZ)")

    days = _names([each for each in times if each.type == "DATE"])
    reach = Reach(step, bool(trials.lookback), _names(times), days, frozenset(firsts), roles.openings, roles.stamps)
    if not (texts := cut_windows(text_of(trials.table), reach, condition)):
        return False

    def compare(inputs: Change) -> dict[int, bool]:
        return trials.same_columns(*(trials.rows(inputs, times, by_column=True, sql=text) for text in texts))

    # A column that the cut changes with no such rows comes from a window over something else, such as a lookup.
    changed = [place for place, is_same in compare(change).items() if not is_same]
    return bool(changed) and any(map(compare(lambda seen: seen).get, changed))


def frame_windows_read(
    trials: Trials, step: int, change: Change, times: Columns, is_in_order: bool, roles: Roles = _NO_ROLES
) -> bool:
    # It loads pandas, which reading commands do without.
    from partita.transforms.window_replays import Replay

    every = _names([each for seen in trials.spec.inputs for each in seen.columns if is_date_type(each.type)])
    modules = trials.table.python.modules.values() if trials.table.python else ()
    offsets = (pair for each in modules if roles.openings for pair in frame_offsets(each.text, each.file))
    exempt = [method for method, name in offsets if name in roles.openings]
    if not trials.lookback and _LAST.search(text_of(trials.table)):
        # A group's last row can only be the period's, so its first is meant to be too.
        exempt.append("first")
    replay = Replay(step, bool(trials.lookback), every - _names(times), is_in_order, exempt)
    with replay.running("look"):
        rows = trials.rows(lambda seen: seen)
    if not (rows and replay.has_windows):
        return False
    with replay.running("note"):
        trials.rows(change)
    with replay.running("replay"):
        replayed = trials.rows(lambda seen: seen)
    return bool(replayed) and not trials.is_same(rows, replayed)


def _names(columns: Collection[Column]) -> frozenset[str]:
    return frozenset(each.name.lower() for each in columns)
