"""What a query may put around a time without moving it past another: a cast, an epoch, a key such as 20250501."""

import re

from sqlglot import exp

from partita.core.grain import Grain

CASTS = (exp.Cast, exp.Paren, exp.Date, exp.TsOrDsToDate)
_FUNCTIONS = ("date", "datetime", "timestamp", "julianday", "unixepoch", "unix_timestamp")
_FORMATS = {
    Grain.HOUR: r"%Y\W?%m\W?%d.?%H.*",
    Grain.DAY: r"%Y\W?%m\W?%d.*",
    Grain.WEEK: r"%Y\W?%m\W?%d.*",
    Grain.MONTH: r"%Y\W?%m.*",
    Grain.QUARTER: r"%Y\W?%m.*",
    Grain.YEAR: r"%Y.*",
}
"""Those that sort as times do, and tell the periods apart."""


def with_casts(time: exp.Expr) -> exp.Expr:
    while isinstance(time.parent, CASTS):
        time = time.parent
    return time


def without_casts(value: exp.Expr) -> exp.Expr:
    while isinstance(value, CASTS):
        value = value.this
    return value


def with_conversions(time: exp.Expr, grain: Grain) -> exp.Expr:
    while time.parent and _converted(time.parent, grain) is time:
        time = time.parent
    return time


def without_conversions(value: exp.Expr, grain: Grain) -> exp.Expr:
    while (inner := _converted(value, grain)) is not None:
        value = inner
    return value


def _converted(node: exp.Expr, grain: Grain) -> exp.Expr | None:
    """The time that it converts, if that is all that it does."""
    inner: exp.Expr | None = node.this
    if isinstance(node, (*CASTS, exp.TsOrDsToTimestamp, exp.AtTimeZone)):
        return inner
    if isinstance(node, exp.ConvertTimezone):
        return node.args.get("timestamp")
    if isinstance(node, exp.Extract):
        return node.args.get("expression") if node.name.lower() == "epoch" else None
    if isinstance(node, exp.Mul | exp.Div):
        return inner if node.expression.is_int else None
    if isinstance(node, exp.TimestampTrunc):
        units = [unit for unit in Grain if unit.lies_within(grain)]
        return inner if node.text("unit").lower() in units else None
    if isinstance(node, exp.TimeToStr):
        return inner if re.fullmatch(f"%s|{_FORMATS[grain]}", node.text("format")) else None
    if isinstance(node, exp.Anonymous) and node.name.lower() in _FUNCTIONS and node.expressions:
        inner, *modifiers = node.expressions
        return inner if all(each.name.lower() == "unixepoch" for each in modifiers) else None
    return None
