"""What windows, joins and filters have in common: whether `lookback` covers them, and the error if not."""

from dataclasses import replace

from sqlglot import exp

from partita.pipeline.calendar_keys import calendar_key, may_tell_day
from partita.pipeline.lengths import last_start
from partita.pipeline.sql_parser import SqlError
from partita.pipeline.sql_reach import (
    CALENDAR_UNITS,
    is_same_time,
    keeps_periods_apart,
    periods_needed,
    reaches_of,
    seen_whole,
)
from partita.pipeline.sql_scopes import Scope
from partita.pipeline.sql_trees import line_of
from partita.pipeline.sql_values import Value


def check_calendar_keys(scope: Scope, what: str, time: Value, keys: list[Value], node: exp.Expr) -> None:
    """Rows that share these keys reach back to the start of the shortest period that they name."""
    found = (calendar_key(scope, key) for key in keys)
    units = [each.unit for each in found if each and each.unit and is_same_time(scope, time, each)]
    if not units or any(may_tell_day(time, key) for key in keys) or is_cut_to_lookback(scope, time):
        return
    if not any(key.is_build_day or keeps_periods_apart(scope, time, key) for key in keys):
        back = last_start(min(units, key=CALENDAR_UNITS.index), seen_whole(scope, time))
        check_length(scope, what, periods_needed(scope, replace(time, unit=None), back), node)


def later_periods(scope: Scope, what: str, node: exp.Expr) -> SqlError:
    return SqlError(
        f"this {what} reads later {scope.grain}s, which a partitioned model never sees",
        f"Look back from the later {scope.grain} instead, or make it a model of kind full.",
        line_of(node),
    )


def is_cut_to_lookback(scope: Scope, key: Value) -> bool:
    """Whether the model's own filter keeps no more periods than it sees."""
    scopes = [*scope.with_sources(), *(each for branch in key.branches for each in branch.scopes)]
    reaches = (found for each in scopes for one in each.conditions() for found in reaches_of(each, one))
    return any(
        any(is_same_time(scope, column, each) for each in (key, *key.branches))
        and periods_needed(scope, column, back) <= scope.model.model.lookback
        # A bound on a row's month lets all of that month through.
        and not (column.unit and last_start(column.unit, seen_whole(scope, column)))
        for column, back, _ in reaches
    )


def check_length(scope: Scope, what: str, needed: int, node: exp.Expr, hint: str = "") -> None:
    if needed > (lookback := scope.model.model.lookback):
        unit = scope.grain
        setting = f"lookback: {needed}" + ("" if scope.model.model.date_column else " and a date_column")
        raise SqlError(
            f"this {what} reaches {needed} before the {unit}, but the model sees only {lookback} of those {unit}s",
            f"Set {setting} under models.{scope.model.name} in pipeline.yaml, or shorten the {what}.{hint}",
            line_of(node),
        )
