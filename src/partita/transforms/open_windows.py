"""Whether rows that a model does not see would change it through a window in time order that has no length.

More rows change most models, as they do any total. So both runs that are compared show the same rows to all but the
windows.
"""

import re
from collections.abc import Callable, Collection, Sequence

from sqlglot import exp

from partita.core.build import Input
from partita.core.schema import Column, Columns
from partita.pipeline.spec import Table
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import named_times
from partita.transforms.stored_times import as_time
from partita.transforms.trials import Trials, text_of
from partita.transforms.window_cuts import Reach, cut_windows, has_windows

_RUNNING = re.compile(r"""\.(cum(sum|count|max|min|prod)|expanding|rank)\b|transform\(["'](cum|rank|min|first)""")
_STEPS = re.compile(r"\.(shift|diff|pct_change|rolling|ffill)\(")

Change = Callable[[Input], Input]


def window_times(table: Table, seen: Input) -> Columns:
    """A frame comes in the order of its deliveries, so Python need not name a time."""
    unnamed = (each for each in seen.columns if table.python and is_date_type(each.type))
    return tuple(dict.fromkeys((*named_times(table, seen), *unnamed))) if seen.grain else ()


def may_need_all_rows(table: Table, inputs: Sequence[Input]) -> bool:
    """A model that reads itself may add what the earlier periods gave."""
    times = _names([each for seen in inputs for each in window_times(table, seen)])
    if not (table.is_partitioned and times) or table.reads_itself:
        return False
    has_lookback, text = bool(table.model.lookback), text_of(table)
    if table.sql:
        return has_windows(text, Reach(-1, has_lookback, times))
    return bool(_RUNNING.search(text) or (not has_lookback and _STEPS.search(text)))


def sql_windows_read(
    trials: Trials, step: int, change: Change, times: Columns, is_unseen: Callable[[str], str]
) -> bool:
    """`change` adds rows on the side of `step`, and `is_unseen` gives a condition that their `times` meet."""
    stored = {each.name.lower(): each for each in times if not is_date_type(each.type)}

    def condition(time: exp.Expr) -> str:
        column = stored.get(time.name.lower()) if isinstance(time, exp.Column) else None
        value = as_time(column, time.sql("duckdb")) if column else time.sql("duckdb")
        return is_unseen(f"TRY_CAST({value} AS TIMESTAMPTZ)")

    days = _names([each for each in times if each.type == "DATE"])
    if not (
        texts := cut_windows(text_of(trials.table), Reach(step, bool(trials.lookback), _names(times), days), condition)
    ):
        return False

    def compare(inputs: Change) -> dict[int, bool]:
        return trials.same_columns(*(trials.rows(inputs, times, by_column=True, sql=text) for text in texts))

    # A column that the cut changes with no such rows comes from a window over something else, such as a lookup.
    changed = [place for place, is_same in compare(change).items() if not is_same]
    return bool(changed) and any(map(compare(lambda seen: seen).get, changed))


def frame_windows_read(trials: Trials, step: int, change: Change, times: Columns, is_in_order: bool) -> bool:
    # It loads pandas, which reading commands do without.
    from partita.transforms.window_replays import Replay

    every = _names([each for seen in trials.spec.inputs for each in seen.columns if is_date_type(each.type)])
    replay = Replay(step, bool(trials.lookback), every - _names(times), is_in_order)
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
