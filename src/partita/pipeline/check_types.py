"""The names of the built-in checks, found without importing Great Expectations."""

from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

_OWN = {
    "expect_column_to_be_fresh",
    "expect_column_values_to_exist_in",
    "expect_query_to_return_no_rows",
    "expect_row_count_to_be_near_recent",
    "expect_schema_to_be_unchanged",
}


@cache
def built_in_types() -> frozenset[str]:
    """The library has a module for each, of the same name. Empty if it is not installed as files."""
    spec = PathFinder.find_spec("great_expectations")
    files = Path(spec.origin).parent.glob("expectations/core/*expect*.py") if spec and spec.origin else ()
    found = {file.stem for file in files}
    return frozenset(found and found | _OWN)
