"""What is known of the built-in checks without importing Great Expectations."""

from collections.abc import Mapping
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

_OWN = {
    "expect_column_to_be_fresh",
    "expect_column_values_to_exist_in",
    "expect_query_to_return_no_rows",
    "expect_row_count_to_be_near_recent",
    "expect_schema_to_be_unchanged",
}
_PER_ROW = (
    "expect_column_values_to_",
    "expect_column_value_lengths_",
    "expect_column_pair_values_",
    "expect_multicolumn_sum_",
    "expect_select_column_values_",
)
_NEEDS_OTHER_ROWS = ("_be_unique", "_be_increasing", "_be_decreasing", "_outliers", "_exist_in")
_LIMITS = {
    "expect_column_max_to_be_between": ("expect_column_values_to_be_between", "max_value", ("min_value", "strict_min")),
    "expect_column_min_to_be_between": ("expect_column_values_to_be_between", "min_value", ("max_value", "strict_max")),
    "expect_column_distinct_values_to_be_in_set": ("expect_column_values_to_be_in_set", "value_set", ()),
}
"""Checks on a whole column that one value can fail: the check on values, its limit, and the settings that it lacks."""


@cache
def built_in_types() -> frozenset[str]:
    """The library has a module for each, of the same name. Empty if it is not installed as files."""
    spec = PathFinder.find_spec("great_expectations")
    files = Path(spec.origin).parent.glob("expectations/core/*expect*.py") if spec and spec.origin else ()
    found = {file.stem for file in files}
    return frozenset(found and found | _OWN)


def for_each_row(saved: Mapping[str, Any]) -> dict[str, Any] | None:
    """What the check asks of every single row, if anything."""
    name, kwargs = str(saved.get("type")), saved.get("kwargs") or {}
    if name in _LIMITS:
        per_value, limit, dropped = _LIMITS[name]
        kept = {key: value for key, value in kwargs.items() if key not in dropped}
        return None if kept.get(limit) is None else {**saved, "type": per_value, "kwargs": kept}
    is_per_row = name.startswith(_PER_ROW) and not name.endswith(_NEEDS_OTHER_ROWS) and kwargs.get("mostly", 1) == 1
    return dict(saved) if is_per_row else None
