"""Keys of a join or a window that name the week, month, quarter or year of a row's date."""

import re
from dataclasses import replace

from sqlglot import exp

from partita.core.grain import Grain
from partita.pipeline.lengths import LENGTHS, read_length, whole_number
from partita.pipeline.sql_reach import CALENDAR_UNITS, is_time_column
from partita.pipeline.sql_scopes import Scope
from partita.pipeline.sql_values import Value

WORDS = {
    Grain.WEEK: {"week", "week_of_year", "weekofyear", "yearweek", "%v", "%w"},
    Grain.MONTH: {"month", "monthname", "last_day", "%m", "%b"},
    Grain.QUARTER: {"quarter"},
    Grain.YEAR: {"year", "%y"},
}
_PREFIXES: dict[int | None, str] = {4: "year", 7: "month", 10: "day"}
_DAY_WORDS = {"day", "day_of_month", "day_of_year", "dayofmonth", "dayofyear", "doy", "%d", "%j"}


def calendar_key(scope: Scope, key: Value) -> Value | None:
    """The date, with that period as its `unit`. A column that is only named `month` may be any, such as a cohort's."""
    if key.unit in CALENDAR_UNITS and is_time_column(scope, key):
        return key
    time, words = _function_of(key)
    unit = next((each for each in CALENDAR_UNITS if WORDS[each] & words), None)
    return replace(time, unit=unit) if unit and is_time_column(scope, time) else None


def may_tell_day(time: Value, key: Value) -> bool:
    """As `day(day)` does beside the month, or the date of another time in those rows."""
    inner, words = _function_of(key)
    is_rounded = key.bucket or (key.unit in (Grain.HOUR, Grain.DAY) and not words)
    return inner.read == time.read and bool(is_rounded or _DAY_WORDS & words)


def _function_of(key: Value) -> tuple[Value, set[str]]:
    """The only column in a formula, and the other words of that."""
    if not key.formula:
        return key, set()
    scope, node = key.formula
    if spelt := _spelt_period(scope, node):
        return spelt
    columns = set(node.find_all(exp.Column))
    if len(columns) != 1 or node.find(exp.Interval, exp.Predicate, exp.Query):
        return key, set()
    rest = node.transform(lambda each: exp.Null() if isinstance(each, exp.Column) else each)
    return scope.value(columns.pop()), set(re.findall(r"%?\w+", rest.sql().lower()))


def _spelt_period(scope: Scope, node: exp.Expr) -> tuple[Value, set[str]] | None:
    """A period that no word names, as in `left(day::text, 7)` or `time_bucket(interval 7 days, day)`."""
    match node:
        case exp.DateBin():
            length = read_length(node.this)
            units = {str(unit) for unit in CALENDAR_UNITS if LENGTHS[unit] == length}
            return (scope.value(node.expression), units) if units else None
        case exp.Left(this=exp.Cast()):
            count = whole_number(node.expression)
        case exp.Substring(this=exp.Cast()) if whole_number(node.args.get("start")) == 1:
            count = whole_number(node.args.get("length"))
        case _:
            return None
    return (scope.value(node.this.this), {_PREFIXES[count]}) if count in _PREFIXES else None
