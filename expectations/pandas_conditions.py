"""A `row_condition` written as a pandas expression.

pandas finds no row for `day == "2025-05-01"`, and says nothing. So DuckDB answers each comparison of a column with a
constant, exactly, and pandas evaluates what is left around them.
"""

import ast
import re
from itertools import pairwise

import pandas as pd
from great_expectations.expectations.row_conditions import Operator

from partita.errors import PartitaError
from partita.expectations.conditions import against_constants, find_column, value_of
from partita.schema import Column, Columns
from partita.storage.workbench import Workbench

# Text in quotes is matched first, and left alone.
_NOT_PYTHON = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`|([&|])""")
_OPERATORS: dict[type, str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "IN",
    ast.NotIn: "NOT_IN",
}
# Arithmetic on narrow integers would wrap around in silence.
_NARROW_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", "UINTEGER")
_CASTS = {"DATE": "::TIMESTAMP"} | dict.fromkeys(_NARROW_INTEGERS, "::BIGINT")
_MIRRORED = str.maketrans("<>", "><")
_REMEDY = 'Write a pandas expression, such as status == "paid".'


def pick_rows(bench: Workbench, source: str, columns: Columns, expression: str) -> pd.DataFrame:
    """One row for each of the source's, with the column `is picked`."""
    rewriter = _Rewriter(columns, bench.timezone)
    try:
        remainder = rewriter.rewrite(expression)
    except SyntaxError as error:
        raise PartitaError(f"its row_condition cannot be read: {error.msg}", _REMEDY) from None
    table = bench.db.sql(f"SELECT {', '.join(rewriter.fields) or 'NULL'} FROM {source}").to_arrow_table()
    try:
        picked = table.to_pandas(integer_object_nulls=True).eval(remainder, engine="python")
    except Exception as error:
        raise PartitaError(f"its row_condition failed: {error}", _REMEDY) from error
    if not isinstance(picked, pd.Series) or pd.api.types.infer_dtype(picked.dropna()) not in ("boolean", "empty"):
        raise PartitaError("its row_condition is not true or false for each row", _REMEDY)
    return pd.DataFrame({"is picked": picked.to_numpy(dtype=bool, na_value=False)})


class _Rewriter(ast.NodeTransformer):
    """Turns columns, and their comparisons with constants, into the fields of a SELECT."""

    def __init__(self, columns: Columns, zone: str) -> None:
        self.columns, self.zone = columns, zone
        self.fields: list[str] = []
        self._backticked: dict[str, str] = {}

    def rewrite(self, expression: str) -> str:
        tree = ast.parse(_NOT_PYTHON.sub(self._as_python, expression).strip(), mode="eval")
        return ast.unparse(self.visit(tree))

    def _as_python(self, match: re.Match[str]) -> str:
        text, backticked, sign = match.groups()
        if backticked is None:
            return text or (" and " if sign == "&" else " or ")
        name = f"_backticked_{match.start()}"
        self._backticked[name] = backticked
        return name

    def _column(self, node: ast.Name) -> Column:
        return find_column(self._backticked.get(node.id, node.id), self.columns)

    def _field(self, sql: str) -> ast.Name:
        name = f"field_{len(self.fields)}"
        self.fields.append(f"{sql} AS {name}")
        return ast.Name(name)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        column = self._column(node)
        is_decimal = column.type.startswith("DECIMAL") and column.type.endswith(")")
        return self._field(value_of(column) + ("::DOUBLE" if is_decimal else _CASTS.get(column.type, "")))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Attribute(value, "isin"), [values]):
                return self._compare(value, ast.In(), values)
            case ast.Call(ast.Name()):
                return ast.Call(node.func, [self.visit(argument) for argument in node.args], node.keywords)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = pairwise([node.left, *node.comparators])
        links = [self._compare(left, sign, right) for sign, (left, right) in zip(node.ops, sides, strict=True)]
        return ast.BoolOp(ast.And(), links) if len(links) > 1 else links[0]

    def _compare(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> ast.expr:
        operator = _OPERATORS.get(type(sign), "")
        for side, other, symbol in ((left, right, operator), (right, left, operator.translate(_MIRRORED))):
            if operator and isinstance(side, ast.Name) and (constants := _constants(other)) is not None:
                test = against_constants(self._column(side), Operator(symbol), constants, self.zone)
                return self._field(f"({test}) IS TRUE")
        return ast.Compare(self.visit(left), [sign], [self.visit(right)])


def _constants(node: ast.expr) -> list[object] | None:
    try:
        value = ast.literal_eval(node)
    except ValueError:
        return None
    return list(value) if isinstance(value, list | tuple | set) else [value]
