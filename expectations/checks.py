"""A suite's saved entry, read into a check whose name and arguments Great Expectations accepts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.row_conditions import Condition
from pydantic.v1 import ValidationError

from partita.core.errors import PartitaError, suggest
from partita.core.grain import Grain
from partita.expectations import messages
from partita.expectations.adapter import (
    built_in_expectation,
    built_in_expectations,
    is_one_comparison,
    read_row_condition,
)
from partita.pipeline.files import LongFloat

BOUNDS = ("min_value", "max_value")
NOT_ARGUMENTS = {*Expectation.__fields__, "batch_id", "row_condition", "condition_parser"}
_SQL_ONLY = {
    "expect_column_values_to_match_like_pattern": "expect_column_values_to_match_regex",
    "expect_column_values_to_match_like_pattern_list": "expect_column_values_to_match_regex_list",
    "expect_column_values_to_not_match_like_pattern": "expect_column_values_to_not_match_regex",
    "expect_column_values_to_not_match_like_pattern_list": "expect_column_values_to_not_match_regex_list",
    "expect_query_results_to_match_comparison": "expect_query_to_return_no_rows",
    "expect_table_row_count_to_equal_other_table": "expect_query_to_return_no_rows",
    "unexpected_rows_expectation": "expect_query_to_return_no_rows",
}
# Great Expectations takes only numbers and dates for a bound. These compare with whatever their column holds.
_TYPED_BOUNDS = {f"expect_column_{what}_to_be_between" for what in ("values", "min", "max", "mean", "median")}


@dataclass(frozen=True)
class Check:
    name: str
    kwargs: Mapping[str, Any]
    """As written, since the expectation's own fields round numbers to doubles. The row condition is apart."""
    condition: Condition | str | None
    """Text is a pandas expression."""
    expected: str


def severity_of(saved: Mapping[str, Any]) -> str:
    return str(saved.get("severity") or _kwargs_of(saved).get("severity") or "critical").lower()


def columns_named(kwargs: Mapping[str, Any]) -> list[str]:
    names = [kwargs[key] for key in ("column", "column_A", "column_B") if key in kwargs]
    listed = kwargs.get("column_list")
    return [str(name) for name in (listed if isinstance(listed, list | tuple) else names)]


def subject_of(saved: Mapping[str, Any]) -> str | None:
    """The columns that the check is about, to tell it from others of its kind."""
    if str(saved.get("type")).startswith("expect_table_"):
        return None
    return ", ".join(columns_named(_kwargs_of(saved))) or None


def read_check(saved: Mapping[str, Any], grain: Grain = Grain.DAY) -> Check:
    name, written = str(saved.get("type")), _kwargs_of(saved)
    kind = _find_kind(name)
    check_keys(kind, written)
    for key, value in written.items():
        if key.endswith(("_set", "_list")) and not isinstance(value, list | tuple):
            raise PartitaError(f"{key} is not a list", "Write its values in square brackets.")
    trial = {**written, "severity": severity_of(saved)}
    if name in _TYPED_BOUNDS:
        trial |= {key: 0 for key in BOUNDS if written.get(key) is not None}
    fields, condition = read_arguments(kind, trial)
    described = fields | {key: written[key] for key in written if key not in ("mostly", "tolerance")}
    described["row_condition"] = repr(condition) if isinstance(condition, Condition) else condition
    if "query" in described:
        described["query"] = " ".join(described["query"].split())
    kwargs = {key: value for key, value in written.items() if key not in NOT_ARGUMENTS}
    return Check(name, kwargs, condition, messages.expected(name, described, grain))


def read_arguments(kind: type[Expectation], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], Condition | str | None]:
    """Every field as the expectation reads it, defaults included, and its row condition."""
    if "row_condition" in kwargs:
        kwargs = {**kwargs, "row_condition": read_row_condition(_long_members_as_text(kwargs["row_condition"]) or None)}
    try:
        fields = dict(kind(**kwargs))
    except ValidationError as error:
        first = error.errors()[0]
        raise PartitaError(f"{first['loc'][0]}: {first['msg']}".removeprefix("__root__: ")) from None
    condition = getattr(fields.get("row_condition"), "pass_through_filter", fields.get("row_condition"))
    text = kwargs.get("row_condition")
    if isinstance(text, str) and isinstance(condition, Condition) and not is_one_comparison(text):
        raise PartitaError(
            "its row_condition goes on after the first comparison, where the great_expectations parser stops",
            'Write a pandas expression, such as status == "paid" or amount > 0, and remove condition_parser.',
        )
    return fields, condition


def _long_members_as_text(part: Any) -> Any:
    """A condition's list may hold plain numbers or text, and text is read as its column's type."""
    if isinstance(part, dict):
        return {key: _long_members_as_text(entry) for key, entry in part.items()}
    if not isinstance(part, list):
        return part
    if any(isinstance(entry, LongFloat) for entry in part):
        return [str(entry) if isinstance(entry, int | float) else entry for entry in part]
    return [_long_members_as_text(entry) for entry in part]


def _kwargs_of(saved: Mapping[str, Any]) -> dict[str, Any]:
    return dict(saved.get("kwargs") or {})


def _find_kind(name: str) -> type[Expectation]:
    if name in _SQL_ONLY:
        raise PartitaError("Great Expectations runs it on SQL databases only", f"Use {_SQL_ONLY[name]}.")
    if (kind := built_in_expectation(name)) is None:
        raise PartitaError("there is no check of that name", suggest(name, built_in_expectations().keys() - _SQL_ONLY))
    return kind


def check_keys(kind: type[Expectation], written: Mapping[str, Any]) -> None:
    for key, value in written.items():
        if key not in kind.__fields__:
            valid = kind.__fields__.keys() - Expectation.__fields__.keys() - {"batch_id", "library_metadata"}
            raise PartitaError(f"it takes no argument {key}", suggest(key, valid))
        if isinstance(value, dict) and "$PARAMETER" in value:
            raise PartitaError(f"{key} is a suite parameter, and nothing supplies those", "Write the value itself.")
