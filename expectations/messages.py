"""Checks and what they found, in a few plain words."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from partita.core.checks import UNABLE
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.redaction import redact

EXAMPLES = 5
_VALUE_CHARACTERS = 80
_ERROR_CHARACTERS = 400

# By the check's name without `expect_`. `{bounds}` stands for min_value, max_value and their strictness.
_EXPECTED = {
    "column_distinct_values_to_be_in_set": "only {value_set}",
    "column_distinct_values_to_contain_set": "each of {value_set}",
    "column_distinct_values_to_equal_set": "each of {value_set}, and nothing else",
    "column_kl_divergence_to_be_less_than": "a divergence of at most {threshold}",
    "column_most_common_value_to_be_in_set": "one of {value_set}",
    "column_pair_values_a_to_be_greater_than_b": "{column_A} {comparison} {column_B}",
    "column_pair_values_to_be_equal": "{column_A} = {column_B}",
    "column_pair_values_to_be_in_set": "one of {value_pairs_set}",
    "column_quantile_values_to_be_between": "{quantile_ranges}",
    "column_to_be_fresh": "a newest value within {max_age_days} day(s) of the partition's {mark}",
    "column_to_exist": "the column{position}",
    "column_type_to_be": "{type_}",
    "column_value_lengths_to_be_between": "a length of {bounds}",
    "column_value_lengths_to_equal": "a length of {value}",
    "column_value_z_scores_to_be_less_than": "z-scores below {threshold}",
    "column_values_to_be_dateutil_parseable": "text that reads as a date",
    "column_values_to_be_decreasing": "{strictly}decreasing values",
    "column_values_to_be_in_set": "one of {value_set}",
    "column_values_to_be_in_type_list": "one of {type_list}",
    "column_values_to_be_increasing": "{strictly}increasing values",
    "column_values_to_be_json_parseable": "valid JSON",
    "column_values_to_be_null": "NULL",
    "column_values_to_be_of_type": "{type_}",
    "column_values_to_be_unique": "no duplicates",
    "column_values_to_exist_in": "values found in {table}.{key}",
    "column_values_to_match_json_schema": "JSON that fits the schema",
    "column_values_to_match_regex": "a match for {regex}",
    "column_values_to_match_regex_list": "a match for {match_on} of {regex_list}",
    "column_values_to_match_strftime_format": "the format {strftime_format}",
    "column_values_to_not_be_in_set": "none of {value_set}",
    "column_values_to_not_be_null": "no NULL",
    "column_values_to_not_be_outliers": "no outliers",
    "column_values_to_not_match_regex": "no match for {regex}",
    "column_values_to_not_match_regex_list": "no match for {regex_list}",
    "compound_columns_to_be_unique": "no duplicates",
    "multicolumn_sum_to_equal": "a sum of {sum_total}",
    "multicolumn_values_to_be_equal": "equal values",
    "query_to_return_no_rows": "no rows from {query}",
    "row_count_to_be_near_recent": "within {share} of the median of {recent}",
    "schema_to_be_unchanged": "the previous {unit}'s columns",
    "select_column_values_to_be_unique_within_record": "no value twice within a row",
    "table_column_count_to_equal": "{value}",
    "table_columns_to_match_ordered_list": "{column_list}, in that order",
    "table_columns_to_match_set": "{column_set}",
    "table_row_count_to_equal": "{value}",
}


def expected(name: str, kwargs: Mapping[str, Any], grain: Grain) -> str:
    """`kwargs` holds the defaults too."""
    words = {key: listed(value) if isinstance(value, list) else shown(value) for key, value in kwargs.items()}
    count = kwargs.get("periods") or kwargs.get("days")
    words |= {
        "bounds": _bounds(kwargs),
        "comparison": ">=" if kwargs.get("or_equal") else ">",
        "position": "" if kwargs.get("column_index") is None else f" at index {kwargs['column_index']}",
        "unit": grain,
        "mark": "last day" if Grain.DAY.is_finer_than(grain) else grain,
        "recent": f"{count} earlier {grain}{'s' * (str(count) != '1')}",
        "share": _percent(kwargs.get("tolerance", 0)),
        "strictly": "strictly " if kwargs.get("strictly") else "",
    }
    text = _EXPECTED.get(name.removeprefix("expect_"), "{bounds}").format_map(words)
    text = text.replace(" 1 day(s)", " 1 day").replace("day(s)", "days")
    if float(kwargs.get("mostly", 1)) < 1:
        text += f" in at least {_percent(kwargs['mostly'])} of rows"
    return f"{text} where {words['row_condition']}" if kwargs.get("row_condition") else text


def _bounds(kwargs: Mapping[str, Any]) -> str:
    ends = (
        ("more than" if kwargs.get("strict_min") else "at least", kwargs.get("min_value")),
        ("less than" if kwargs.get("strict_max") else "at most", kwargs.get("max_value")),
    )
    return " and ".join(f"{words} {shown(value)}" for words, value in ends if value is not None)


def _percent(share: float) -> str:
    return f"{float(share) * 100:g}%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown(value: object) -> str:
    """One value on one line. Text is quoted only where its spaces or control characters would not show."""
    if value is None:
        return "NULL"
    if isinstance(value, list | tuple):
        return f"({listed(value)})"
    if isinstance(value, dict):
        return "; ".join(f"{key} {shown(item)}" for key, item in value.items())
    text = str(value).lower() if isinstance(value, bool) else str(value)
    text = _cut(text, _VALUE_CHARACTERS)
    if not text.isprintable():
        return json.dumps(text)
    return text if text and text == text.strip() else f'"{text}"'


def listed(values: Iterable[object], most: int = 10) -> str:
    items = list(values)
    text = ", ".join(map(shown, items[:most]))
    return f"{text} and {len(items) - most:,} more" if len(items) > most else text


def examples(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(shown, values)))[:EXAMPLES]


def unable(error: Exception) -> str:
    if isinstance(error, PartitaError):
        return f"{UNABLE}: {error.cause}. {error.remedy}".strip()
    # DuckDB goes on, after a blank line, to quote SQL that the user never wrote.
    headline = " ".join(str(error).split("\n\n")[0].split()) or type(error).__name__
    return f"{UNABLE}: {_cut(headline, _ERROR_CHARACTERS)}"


def _cut(text: str, characters: int) -> str:
    # No later redaction would know the start of a secret.
    text = redact(text) if len(text) > characters else text
    return text if len(text) <= characters else f"{text[:characters]}..."
