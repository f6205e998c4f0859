"""Checks that pass or fail row by row, each with the form of its frame and the rows that decide it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from partita.core.errors import PartitaError
from partita.core.schema import NULL_TYPE, exact_digits, is_numeric
from partita.expectations import reductions
from partita.expectations.adapter import Outcome
from partita.expectations.checks import BOUNDS
from partita.expectations.comparing import common_type, compare
from partita.expectations.rows import Array, HeldRows, Rows, Scope
from partita.expectations.slices import by_position, by_value, in_sequence, whole
from partita.expectations.validation import Frame, validate

Framed = tuple[Frame, dict[str, Any]]
"""A frame, and the arguments that are to be read in its terms."""


def validate_framed(scope: Scope, framed: Framed) -> Outcome:
    frame, changed = framed
    names = list(frame.columns)
    renamed = {"column": names[0], "column_A": names[0], "column_B": names[-1], "column_list": names}
    kwargs = {key: renamed.get(key, value) for key, value in scope.check.kwargs.items()}
    return validate(scope.check.name, kwargs | changed, frame)


def ranked(scope: Scope, rows: HeldRows) -> Framed:
    """All columns on one scale, with the check's bounds or set."""
    kwargs = scope.check.kwargs
    bounds = [key for key in BOUNDS if key in kwargs]
    constants = [kwargs[key] for key in bounds] if bounds else kwargs.get("value_set", [])
    arrays, places = rows.ranks(rows.names, compare(rows.columns, constants, rows.session.timezone))
    if "value_set" in kwargs:
        return rows.frame(arrays), {"value_set": places}
    return rows.frame(arrays), dict(zip(bounds, places, strict=True))


def _ranked_by_kind(scope: Scope, rows: HeldRows) -> Framed:
    """Columns that compare share a scale. The scales lie apart, since the number 1 is not the text "1"."""
    columns = dict(zip(rows.names, rows.columns, strict=True))
    arrays: dict[str, Array] = {}
    for position, (name, column) in enumerate(columns.items()):
        if name in arrays:
            continue
        alike = [name] if column.type == NULL_TYPE else [n for n in columns if common_type([column, columns[n]])]
        ranks, _ = rows.ranks(alike, compare([columns[other] for other in alike]))
        offset = position * len(columns) * rows.count
        arrays |= {other: array + offset for other, array in zip(alike, ranks, strict=True)}
    return rows.frame(arrays[name] for name in columns), {}


def _ranked_apart(scope: Scope, rows: HeldRows) -> Framed:
    pairs = scope.check.kwargs.get("value_pairs_set", [])
    arrays, places = [], []
    for position, (name, column) in enumerate(zip(rows.names, rows.columns, strict=True)):
        comparison = compare([column], [pair[position] for pair in pairs], rows.session.timezone)
        [array], constants = rows.ranks([name], comparison)
        arrays.append(array)
        places.append(constants)
    return rows.frame(arrays), {"value_pairs_set": list(zip(*places, strict=True))} if pairs else {}


def presence(scope: Scope, rows: HeldRows) -> Framed:
    return rows.frame([rows.numbers("CASE WHEN v0 IS NOT NULL THEN 1 END")]), {}


def _texts(scope: Scope, rows: HeldRows) -> Framed:
    return rows.frame([rows.objects("v0::VARCHAR")]), {}


def plain(scope: Scope, rows: HeldRows) -> Framed:
    """Numbers as doubles, booleans as they are, and the rest as text."""
    return rows.frame(
        rows.numbers(name) if is_numeric(type_) else rows.objects(name if type_ == "BOOLEAN" else f"{name}::VARCHAR")
        for name, (_, type_) in zip(rows.names, rows.columns, strict=True)
    ), {}


def require_numbers(rows: Rows) -> None:
    for column in rows.columns:
        if not is_numeric(column.type) and column.type not in ("BOOLEAN", NULL_TYPE):
            raise PartitaError(f"it needs numbers, and {column.name} is {column.type}")


def centred(scope: Scope, rows: HeldRows) -> Framed:
    """For measures of spread. Large values that are close together keep their differences as doubles."""
    require_numbers(rows)
    if not exact_digits(type_ := compare(rows.columns).type):
        if np.isinf(numbers := rows.numbers("v0")).any():
            # The mean and the spread would be NaN, which no value exceeds.
            raise PartitaError(f"{rows.columns[0].name} holds an infinite value", "Bound it with another check.")
        return rows.frame([numbers]), {}
    return rows.frame([rows.numbers(f"v0::{type_} - (SELECT min(v0)::{type_} FROM ({rows.select}))")]), {}


def _surplus(scope: Scope, rows: HeldRows) -> Framed:
    """A row's exact sum less the total, then zeros; NULLs stay where they are, for `ignore_row_if`."""
    require_numbers(rows)
    columns = [column._replace(type="INTEGER") if column.type == "BOOLEAN" else column for column in rows.columns]
    total = compare(columns, [scope.check.kwargs["sum_total"]])
    surplus = " + ".join(f"coalesce({name}::{total.type}, 0)" for name in rows.names) + f" - ({total.constants})[1]"
    terms = (f"CASE WHEN {name} IS NOT NULL THEN {surplus if name == 'v0' else 0} END" for name in rows.names)
    return rows.frame(map(rows.numbers, terms)), {"sum_total": 0}


def _found_elsewhere(scope: Scope, rows: HeldRows) -> Framed:
    return rows.frame([rows.numbers(reductions.is_found(scope))]), {}


class PerValue(NamedTuple):
    frame: Callable[[Scope, HeldRows], Framed]
    deciding: Callable[[Scope], Rows] | None
    reads_others: bool = False
    slices: Callable[[HeldRows], Iterable[HeldRows]] = by_position


_ON_TEXT = PerValue(_texts, reductions.distinct_texts)
PER_VALUE = {
    "expect_column_pair_values_a_to_be_greater_than_b": PerValue(ranked, reductions.a_pair_of_each_order),
    "expect_column_pair_values_to_be_equal": PerValue(ranked, reductions.a_pair_of_each_order),
    "expect_column_pair_values_to_be_in_set": PerValue(_ranked_apart, reductions.distinct_rows),
    "expect_column_value_lengths_to_be_between": PerValue(_texts, reductions.shortest_and_longest),
    "expect_column_value_lengths_to_equal": PerValue(_texts, reductions.shortest_and_longest),
    "expect_column_value_z_scores_to_be_less_than": PerValue(centred, None, slices=whole),
    "expect_column_values_to_be_between": PerValue(ranked, reductions.extremes),
    "expect_column_values_to_be_dateutil_parseable": _ON_TEXT,
    "expect_column_values_to_be_decreasing": PerValue(ranked, None, slices=in_sequence),
    "expect_column_values_to_be_in_set": PerValue(ranked, reductions.distinct_rows),
    "expect_column_values_to_be_increasing": PerValue(ranked, None, slices=in_sequence),
    "expect_column_values_to_be_json_parseable": _ON_TEXT,
    "expect_column_values_to_be_null": PerValue(presence, reductions.a_null_and_a_value),
    "expect_column_values_to_be_unique": PerValue(ranked, reductions.duplicates, slices=by_value),
    "expect_column_values_to_exist_in": PerValue(_found_elsewhere, reductions.one_found_and_one_not, reads_others=True),
    "expect_column_values_to_match_json_schema": _ON_TEXT,
    "expect_column_values_to_match_regex": _ON_TEXT,
    "expect_column_values_to_match_regex_list": _ON_TEXT,
    "expect_column_values_to_match_strftime_format": _ON_TEXT,
    "expect_column_values_to_not_be_in_set": PerValue(ranked, reductions.distinct_rows),
    "expect_column_values_to_not_be_null": PerValue(presence, reductions.a_null_and_a_value),
    "expect_column_values_to_not_be_outliers": PerValue(centred, None, slices=whole),
    "expect_column_values_to_not_match_regex": _ON_TEXT,
    "expect_column_values_to_not_match_regex_list": _ON_TEXT,
    "expect_compound_columns_to_be_unique": PerValue(_ranked_apart, reductions.duplicates, slices=by_value),
    "expect_multicolumn_sum_to_equal": PerValue(_surplus, reductions.distinct_rows),
    "expect_multicolumn_values_to_be_equal": PerValue(ranked, reductions.distinct_rows),
    "expect_select_column_values_to_be_unique_within_record": PerValue(_ranked_by_kind, reductions.distinct_rows),
}
