"""A `row_condition` written as a pandas expression.

pandas finds no row for `day == "2025-05-01"`, wraps integers at 64 bits and rounds decimals, and says nothing. So
DuckDB answers each comparison of a column with a constant or another column, and the rest is worked out step by step.
"""

import ast
import math
import operator
import re
from decimal import Decimal, localcontext
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.expectations.row_conditions import Operator

from partita.core.errors import PartitaError
from partita.core.schema import Column, Columns, exact_digits
from partita.expectations import arithmetic
from partita.expectations.comparing import common_type, comparable
from partita.expectations.conditions import against_constants, find_column, value_of
from partita.pipeline.files import read_float
from partita.storage.session import DuckDBSession

# Text in quotes is matched first, and left alone.
_NOT_PYTHON = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`|([&|])""")
_COMPARISONS: dict[type, tuple[str, arithmetic.Operator]] = {
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.In: ("IN", arithmetic.is_in),
    ast.NotIn: ("NOT_IN", lambda values, members: ~arithmetic.is_in(values, members)),
}
_ARITHMETIC: dict[type, arithmetic.Operator] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_AGAINST_A_LIST: dict[type, type] = {ast.Eq: ast.In, ast.NotEq: ast.NotIn}
_MIRRORED = str.maketrans("<>", "><")
_REMEDY = 'Write a pandas expression, such as status == "paid".'


def pick_rows(session: DuckDBSession, source: str, columns: Columns, expression: str) -> pd.DataFrame:
    """One row for each of the source's, with the column `is picked`."""
    try:
        with localcontext(arithmetic.UNROUNDED), np.errstate(all="ignore"):
            picked = _Evaluator(session, source, columns).evaluate(expression)
    except SyntaxError as error:
        raise PartitaError(f"its row_condition cannot be read: {error.msg}", _REMEDY) from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, re.error) as error:
        raise PartitaError(f"its row_condition failed: {error}", _REMEDY) from error
    if not isinstance(picked, pd.Series) or pd.api.types.infer_dtype(picked.dropna()) not in ("boolean", "empty"):
        raise PartitaError("its row_condition is not true or false for each row", _REMEDY)
    return pd.DataFrame({"is picked": picked.to_numpy(dtype=bool, na_value=False)})


class _Evaluator:
    def __init__(self, session: DuckDBSession, source: str, columns: Columns) -> None:
        self.session, self.source, self.columns = session, source, columns
        self._backticked: dict[str, str] = {}

    def evaluate(self, expression: str) -> Any:
        text = _NOT_PYTHON.sub(self._as_python, expression).strip()
        tree = ast.parse(text, mode="eval")
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, float):
                node.value = read_float(str(ast.get_source_segment(text, node)))
        return self._value(tree.body)

    def _as_python(self, match: re.Match[str]) -> str:
        text, backticked, sign = match.groups()
        if backticked is None:
            return text or (" and " if sign == "&" else " or ")
        name = f"_backticked_{match.start()}"
        self._backticked[name] = backticked
        return name

    def _column(self, node: ast.Name) -> Column:
        return find_column(self._backticked.get(node.id, node.id), self.columns)

    def _read(self, sql: str) -> Any:
        table = self.session.db.sql(f"SELECT {sql} AS field FROM {self.source}").to_arrow_table()
        return table.to_pandas(integer_object_nulls=True)["field"]

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(float(number)) if number and math.isfinite(number):
                return Decimal(str(number))
            case ast.Constant(constant):
                return constant
            case ast.Name():
                column = self._column(node)
                values = self._read(value_of(column) + ("::TIMESTAMP" if column.type == "DATE" else ""))
                return values.astype(object).where(values.notna(), math.nan) if exact_digits(column.type) else values
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [self._value(item) for item in items]
            case ast.BoolOp(sign, parts):
                join = operator.and_ if isinstance(sign, ast.And) else operator.or_
                sides = [arithmetic.native(self._value(part)) for part in parts]
                if not all(isinstance(side, pd.Series) for side in sides):
                    raise ValueError("each side of & and | needs a column")
                return reduce(join, sides)
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return ~arithmetic.native(self._value(operand))
            case ast.UnaryOp(sign, operand):
                return arithmetic.calculate(operator.mul, self._value(operand), -1 if type(sign) is ast.USub else 1)
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return arithmetic.calculate(_ARITHMETIC[type(sign)], self._value(left), self._value(right))
            case ast.Compare(first, signs, others) if all(type(sign) in _COMPARISONS for sign in signs):
                links = zip(signs, pairwise([first, *others]), strict=True)
                return reduce(operator.and_, (self._compare(left, type(sign), right) for sign, (left, right) in links))
            case ast.Call():
                return self._call(node)
            case ast.Attribute(owner, name):
                return getattr(arithmetic.native(self._value(owner)), name)
            case ast.Subscript(owner, index):
                return self._value(owner)[self._value(index)]
            case ast.Slice(lower, upper, step):
                return slice(*(part and self._value(part) for part in (lower, upper, step)))
        raise ValueError(f"{ast.unparse(node)} is not supported")

    def _call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Attribute(owner, "isin"), [members]):
                return self._compare(owner, ast.In, members)
        args = [self._value(argument) for argument in node.args]
        kwargs = {str(keyword.arg): self._value(keyword.value) for keyword in node.keywords}
        match node.func:
            case ast.Attribute(owner, name):
                return arithmetic.call(self._value(owner), name, *args, **kwargs)
            case ast.Name("abs") if len(args) == 1:
                return arithmetic.call(args[0], "abs") if isinstance(args[0], pd.Series) else abs(args[0])
            case ast.Name("floor" | "ceil" as name) if len(args) == 1 and getattr(args[0], "dtype", None) == "O":
                step = 1 if name == "floor" else -1
                return arithmetic.calculate(operator.mul, arithmetic.calculate(operator.floordiv, args[0], step), step)
            case ast.Name(name) if isinstance(getattr(np, name, None), np.ufunc):
                return getattr(np, name)(*map(arithmetic.native, args))
        raise ValueError(f"{ast.unparse(node.func)} is not a supported function")

    def _compare(self, left: ast.expr, sign: type, right: ast.expr) -> Any:
        if isinstance(left, ast.List | ast.Tuple) and sign in (*_AGAINST_A_LIST, ast.In, ast.NotIn):
            left, right = right, left
        if isinstance(right, ast.List | ast.Tuple | ast.Set):
            sign = _AGAINST_A_LIST.get(sign, sign)
        symbol, function = _COMPARISONS[sign]
        for side, other, written in ((left, right, symbol), (right, left, symbol.translate(_MIRRORED))):
            if isinstance(side, ast.Name) and (constants := _constants(other)) is not None:
                test = against_constants(self._column(side), Operator(written), constants, self.session.timezone)
                return self._read(f"({test}) IS TRUE")
        if sign in (ast.In, ast.NotIn):
            return function(self._value(left), self._value(right))
        if isinstance(left, ast.Name) and isinstance(right, ast.Name):
            pair = [self._column(left), self._column(right)]
            if common_type(pair):
                one, another = comparable([value_of(column) for column in pair], pair)
                # Here, unlike in a saved condition, a missing value differs from everything.
                return self._read(f"coalesce({one} {symbol} {another}, {sign is ast.NotEq})")
        return arithmetic.compare(function, self._value(left), self._value(right))


def _constants(node: ast.expr) -> list[object] | None:
    items = node.elts if isinstance(node, ast.List | ast.Tuple | ast.Set) else [node]
    try:
        return [_constant(item) for item in items]
    except ValueError:
        return None


def _constant(node: ast.expr) -> object:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(float(number))):
            return read_float(f"-{number}")
    return ast.literal_eval(node)
