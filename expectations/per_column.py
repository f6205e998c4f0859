"""Checks on one figure of a column, or on its set of values."""

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial

import numpy as np

from partita.core.errors import PartitaError
from partita.core.schema import NULL_TYPE, Column, exact_digits
from partita.core.sql import literal
from partita.expectations import per_value
from partita.expectations.comparing import STICKY, common_type, compare, is_time
from partita.expectations.messages import counted, examples, listed, shown
from partita.expectations.per_value import Framed, validate_framed
from partita.expectations.results import Finding, rows_seen
from partita.expectations.rows import Array, HeldRows, Rows, Scope

_MEAN_DECIMALS = 20
_LONG_FRACTION = re.compile(r"^(-?\d+\.\d{10})\d{6,}$")


def _figure(what: str, compute: Callable[[Rows], Rows], scope: Scope) -> Finding:
    """DuckDB works the figure out exactly. It is the one row of the frame, and so its own sum, mean and extreme."""
    rows = scope.rows()
    figure = compute(rows)
    [(_, type_)] = scope.session.columns(figure.select)
    held = replace(figure, columns=(Column(rows.columns[0].name, type_),)).hold()
    outcome = validate_framed(scope, per_value.ranked(scope, held))
    [text] = held.values([0])
    value = shown(text and _LONG_FRACTION.sub(r"\1...", str(text)))
    is_a_rows_value = what in ("minimum", "maximum")
    failing = scope.failing_where(f"v0 IN ({held.select})") if is_a_rows_value and not outcome.passed else ()
    return Finding(outcome.passed, f"the {what} of {rows_seen(scope, scope.count())} is {value}", (), failing)


def _summable(rows: Rows) -> Rows:
    per_value.require_numbers(rows)
    type_ = rows.columns[0].type
    wide = "DECIMAL(38,0)" if type_ in ("BOOLEAN", NULL_TYPE) else common_type(rows.columns)
    return replace(rows.derive(f"v0::{wide} AS v0"), columns=(rows.columns[0]._replace(type=str(wide)),))


def _sum(rows: Rows) -> Rows:
    rows = _summable(rows)
    return rows.derive(f"coalesce({'sum' if exact_digits(rows.columns[0].type) else 'fsum'}(v0), 0) AS v0")


def _average(inexact: str, total: str, divisor: str, rows: Rows) -> Rows:
    if is_time(rows.columns[0].type):
        return rows.derive(f"{inexact}(v0::{common_type(rows.columns)}) AS v0")
    rows = _summable(rows)
    if not exact_digits(rows.columns[0].type):
        return rows.derive(f"{inexact}(v0) AS v0")
    # DuckDB divides in doubles.
    [(dividend, count)] = rows.session.db.execute(rows.derive(f"{total}, {divisor}").select).fetchall()
    if dividend is None:
        return rows.derive("max(v0) AS v0")
    quotient = STICKY.divide(dividend, count)
    own_scale = -dividend.as_tuple().exponent
    scale = max(own_scale, min(_MEAN_DECIMALS, 35 - quotient.adjusted()))
    quotient = STICKY.quantize(quotient, Decimal(1).scaleb(-scale)).normalize(STICKY)
    scale = max(own_scale, -int(quotient.as_tuple().exponent))
    return replace(rows, select=f"SELECT '{quotient:f}'::DECIMAL(38,{scale}) AS v0")


_mean = partial(_average, "avg", "sum(v0)", "count(v0)")
_median = partial(_average, "median", "quantile_disc(v0, 0.5) - quantile_disc(-v0, 0.5)", "2")


def _set_of_values(scope: Scope) -> Finding:
    rows = scope.rows().derive("DISTINCT v0", "WHERE v0 IS NOT NULL ORDER BY v0").hold()
    wanted = scope.check.kwargs["value_set"]
    [ranks], places = rows.ranks(rows.names, compare(rows.columns, wanted, scope.session.timezone))
    passed, result = validate_framed(scope, (rows.frame([ranks]), {"value_set": places}))
    parts = [f"{counted(rows.count, 'distinct value')} in {rows_seen(scope, scope.count())}"]
    if result.get("missing_count"):
        absent = np.isin(np.array(places, dtype=float), ranks, invert=True)
        parts.append(f"missing {listed(value for value, is_absent in zip(wanted, absent, strict=True) if is_absent)}")
    if result.get("unexpected_count"):
        parts.append(f"{result['unexpected_count']:,} unexpected")
    unexpected = _values_at(rows, ranks, result.get("partial_unexpected_list"))
    failing = scope.failing_where(f"v0::VARCHAR IN ({', '.join(map(literal, unexpected))})") if unexpected else ()
    return Finding(passed, "; ".join(parts), examples(unexpected), () if passed else failing)


def _most_common(scope: Scope) -> Finding:
    commonest = "WHERE v0 IS NOT NULL GROUP BY v0 QUALIFY count(*) = max(count(*)) OVER () ORDER BY v0"
    rows = scope.rows().derive("v0", commonest).hold()
    passed, _ = validate_framed(scope, per_value.ranked(scope, rows))
    first = listed(rows.values(range(min(rows.count, 3)))) or "none"
    found = f"a tie of {rows.count:,} values, starting with {first}" if rows.count > 1 else first
    return Finding(passed, f"the most common of {rows_seen(scope, scope.count())} is {found}")


def _values_at(rows: HeldRows, ranks: Array, places: list[float] | None) -> list[object]:
    return rows.values(np.searchsorted(ranks, places or []).tolist())


def statistic(what: str, frame: Callable[[Scope, HeldRows], Framed], scope: Scope) -> Finding:
    """Great Expectations works the figure out, from every row."""
    rows = scope.rows().hold()
    passed, result = validate_framed(scope, frame(scope, rows))
    value = result.get("observed_value")
    values = value.get("values", [value]) if isinstance(value, dict) else [value]
    numbers = (None if item != item else f"{item:.10g}" if isinstance(item, float) else item for item in values)
    return Finding(passed, f"the {what} of {rows_seen(scope, rows.count)} is {listed(numbers)}")


def _numbers(scope: Scope, rows: HeldRows) -> Framed:
    per_value.require_numbers(rows)
    return rows.frame([rows.numbers("v0")]), {}


def _distribution(scope: Scope, rows: HeldRows) -> Framed:
    if scope.check.kwargs.get("partition_object") is None or scope.check.kwargs.get("threshold") is None:
        raise PartitaError("it needs both partition_object and threshold")
    return per_value.plain(scope, rows)


def _unbounded_ranks(scope: Scope, rows: HeldRows) -> Framed:
    """For checks whose bounds are counts or shares, and not values of the column."""
    return rows.frame(rows.ranks(rows.names, compare(rows.columns))[0]), {}


PER_COLUMN: dict[str, Callable[[Scope], Finding]] = {
    "expect_column_min_to_be_between": partial(_figure, "minimum", lambda rows: rows.derive("min(v0) AS v0")),
    "expect_column_max_to_be_between": partial(_figure, "maximum", lambda rows: rows.derive("max(v0) AS v0")),
    "expect_column_sum_to_be_between": partial(_figure, "sum", _sum),
    "expect_column_mean_to_be_between": partial(_figure, "mean", _mean),
    "expect_column_median_to_be_between": partial(_figure, "median", _median),
    "expect_column_distinct_values_to_be_in_set": _set_of_values,
    "expect_column_distinct_values_to_contain_set": _set_of_values,
    "expect_column_distinct_values_to_equal_set": _set_of_values,
    "expect_column_most_common_value_to_be_in_set": _most_common,
    "expect_column_stdev_to_be_between": partial(statistic, "standard deviation", per_value.centred),
    "expect_column_quantile_values_to_be_between": partial(statistic, "list of quantiles", _numbers),
    "expect_column_kl_divergence_to_be_less_than": partial(statistic, "divergence", _distribution),
    "expect_column_unique_value_count_to_be_between": partial(statistic, "distinct count", _unbounded_ranks),
    "expect_column_proportion_of_unique_values_to_be_between": partial(statistic, "distinct share", _unbounded_ranks),
    "expect_column_proportion_of_non_null_values_to_be_between": partial(
        statistic, "non-null share", per_value.presence
    ),
}
