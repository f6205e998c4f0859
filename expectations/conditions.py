"""A check's `row_condition` as a WHERE clause, so that every kind of check sees only the rows that it picks."""

from collections.abc import Sequence

from great_expectations.expectations import row_conditions as gx

from partita.core.errors import PartitaError, suggest
from partita.core.schema import FLOAT_TYPES, Column, Columns
from partita.core.sql import identifier, literal
from partita.expectations.comparing import comparable, compare

# pandas finds a listed None among these, but not among numbers or times.
_HOLD_NONE = ("VARCHAR", "BOOLEAN")


def find_column(name: str, columns: Columns, table: str = "the table") -> Column:
    for column in columns:
        if column.name.lower() == name.lower():
            return column
    raise PartitaError(f"{table} has no column {name}", suggest(name, (column.name for column in columns)))


def value_of(column: Column) -> str:
    """As Great Expectations sees it: NaN is missing. Through text, a FLOAT's 0.1 becomes a DOUBLE's."""
    name = identifier(column.name)
    if column.type not in FLOAT_TYPES:
        return name
    return f"nullif({name}{'::VARCHAR' if column.type == 'FLOAT' else ''}::DOUBLE, 'nan'::DOUBLE)"


def as_sql(condition: gx.Condition, columns: Columns, zone: str) -> str:
    if isinstance(condition, gx.AndCondition | gx.OrCondition):
        return f"({f' {condition.type} '.join(as_sql(part, columns, zone) for part in condition.conditions)})"
    if not isinstance(condition, gx.NullityCondition | gx.ColumnComparisonCondition | gx.ComparisonCondition):
        raise PartitaError("a row condition cannot hold a pandas expression", "Write all of it in one form.")
    column = find_column(condition.column.name, columns)
    if isinstance(condition, gx.NullityCondition):
        return f"{value_of(column)} IS {'' if condition.is_null else 'NOT '}NULL"
    operator = gx.Operator(condition.operator)
    if isinstance(condition, gx.ColumnComparisonCondition):
        other = find_column(condition.other_column.name, columns)
        one, another = comparable([value_of(column), value_of(other)], [column, other])
        return f"{one} {operator} {another}"
    is_set = operator in (gx.Operator.IN, gx.Operator.NOT_IN)
    return against_constants(column, operator, condition.parameter if is_set else [condition.parameter], zone)


def against_constants(column: Column, operator: gx.Operator, constants: Sequence[object], zone: str) -> str:
    comparison = compare([column], constants, zone)
    value = f"{value_of(column)}::{comparison.type}"
    found = f"list_contains({comparison.constants}, {value})"
    if operator in (gx.Operator.IN, gx.Operator.NOT_IN) and None in constants and column.type in _HOLD_NONE:
        found = f"({found} OR {value} IS NULL)"
    if operator in (gx.Operator.IN, gx.Operator.EQUAL):
        return found
    if operator in (gx.Operator.NOT_IN, gx.Operator.NOT_EQUAL):
        # As in pandas, a missing value differs from everything.
        return f"{found} IS NOT TRUE"
    return f"{value} {operator} {literal(comparison.texts[0])}::{comparison.type}"
