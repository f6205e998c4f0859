"""Where a value in a model's SQL comes from, through aliases, subqueries, CTEs and other SQL models.

sqlglot's own lineage needs every table's columns, which a model has only once it is built. What cannot be told here
comes back with no table, so that nothing is refused on a guess.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from partita.core.grain import Grain
from partita.pipeline.lengths import LENGTHS, Length, coarsest, grain_of, read_length, read_unit
from partita.pipeline.spec import Kind, Table
from partita.pipeline.sql_parser import parse
from partita.pipeline.sql_trees import find_cte, union_branches
from partita.pipeline.sql_values import Bucket, Condition, Less, Value, count_days, split_conditions, truncated

PARTITION = "_partition"
_OPERATORS: dict[type, tuple[bool, bool]] = {
    exp.LT: (False, True),
    exp.LTE: (False, False),
    exp.GT: (True, True),
    exp.GTE: (True, False),
}
"""Whether the greater side is on the left, and whether the comparison is strict."""
_UNITS_OF_FORMATS = {"%Y": Grain.YEAR, "%Y-%m": Grain.MONTH, "%Y%m": Grain.MONTH, "%G-W%V": Grain.WEEK}
_WHOLE_DATE = re.compile(r"(?=.*%[Yy])(?=.*%-?[mbB])(?=.*%-?d)")
_MOST_STEPS = 50_000
_BOUND = re.compile(r"\$(start|end)\b", re.IGNORECASE)


class TooComplexError(Exception):
    """CTEs that each read the last one twice have more paths than can be followed."""


class Models:
    """The tables of a pipeline, with each SQL model parsed once."""

    def __init__(
        self,
        tables: Mapping[str, Table],
        assumed_times: Collection[tuple[str, str]] = (),
        other_dates: Collection[tuple[str, str]] = (),
    ) -> None:
        self.tables = {name.lower(): table for name, table in tables.items()}
        self.assumed_times = assumed_times
        """Tables, each with a column that is taken to tell its rows' period though no setting says so."""
        self.other_dates = other_dates
        """Tables, each with a date column that is taken not to be its rows' day."""
        self._trees: dict[str, exp.Expr | None] = {}
        self._steps = 0

    def tree(self, table: Table) -> exp.Expr | None:
        if table.name not in self._trees:
            self._trees[table.name] = parse(table.sql.text).tree if table.sql else None
        return self._trees[table.name]

    def scopes(self, table: Table) -> Iterator["Scope"]:
        """One for each SELECT in a model."""
        self._steps = 0
        if tree := self.tree(table):
            yield from (Scope(select, table, self) for select in tree.find_all(exp.Select))

    def output(self, table: Table, name: str, read: tuple[int, ...] = ()) -> Value | None:
        """A column of a model's result. None if it has no such column."""
        tree = self.tree(table)
        select = tree.unnest() if tree else None
        if isinstance(select, exp.Select):
            return Scope(select, table, self, read).output(name)
        return Value(name, read, is_guess=True)

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise TooComplexError


def _starts_month(value: Value) -> bool:
    return bool(value.unit and LENGTHS[value.unit].months) and not (value.offset or value.shift.seconds)


class _Item(NamedTuple):
    """One item of a FROM clause."""

    alias: str
    rows: "Scope | Table | exp.Union | None"
    renamed: list[str]
    read: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Scope:
    select: exp.Select
    model: Table
    models: Models
    read: tuple[int, ...] = ()

    @cached_property
    def grain(self) -> Grain:
        return self.model.grain or Grain.DAY

    @cached_property
    def is_daily(self) -> bool:
        """A model of days over days is checked in whole days alone, as released, so that no upgrade refuses one."""
        grains = {self.grain, *(self.models.tables[name.lower()].grain for name in self.model.inputs)}
        return grains <= {Grain.DAY, None} and not (self.model.sql and _BOUND.search(self.model.sql.text))

    def nodes(self) -> Iterator[exp.Expr]:
        """Those of this SELECT, and not of one inside it."""
        return self.select.walk(prune=lambda node: isinstance(node, exp.Query) and node is not self.select)

    def with_sources(self) -> Iterator["Scope"]:
        """Itself, and each CTE or subquery that its rows come from."""
        self.models.count_step()
        yield self
        for item in self._items:
            if isinstance(item.rows, Scope):
                yield from item.rows.with_sources()

    def tables_read(self) -> Iterator[Table]:
        """Also through CTEs, subqueries and UNIONs."""
        queries: list[exp.Expr] = [self.select]
        for query in queries:
            for node in query.walk(prune=lambda node: isinstance(node, exp.With)):
                if not isinstance(node, exp.Table):
                    continue
                if cte := find_cte(node):
                    queries += [cte.this] if all(cte.this is not each for each in queries) else []
                elif table := self.models.tables.get(node.name.lower()):
                    yield table

    def conditions(self, with_outer_joins: bool = False) -> list[Condition]:
        """What holds for the rows that its windows and columns see."""
        clauses = [clause.this for name in ("where", "having") if (clause := self.select.args.get(name))]
        for join in self._joins:
            if join.args.get("on") and (with_outer_joins or not (join.side or join.kind == "ANTI")):
                clauses.append(join.args["on"])
        return [condition for clause in clauses for condition in split_conditions(clause)]

    def bounds(self, condition: Condition) -> list[Less]:
        node, is_negated = condition
        if type(node) in _OPERATORS:
            is_flipped, is_strict = _OPERATORS[type(node)]
            sides = [node.this, node.expression][:: -1 if is_flipped != is_negated else 1]
            return [Less(self.value(sides[0]), self.value(sides[1]), is_strict != is_negated)]
        if is_negated:
            return []
        if isinstance(node, exp.Between):
            low, high = node.args["low"], node.args["high"]
        elif isinstance(node, exp.EQ | exp.NullSafeEQ):
            low = high = node.expression
        elif isinstance(node, exp.In) and len(node.expressions) == 1:
            low = high = node.expressions[0]
        else:
            return []
        middle = self.value(node.this)
        return [Less(self.value(low), middle, False), Less(middle, self.value(high), False)]

    def value(self, node: exp.Expr) -> Value:
        match node:
            case exp.Paren() | exp.Alias():
                return self.value(node.this)
            case exp.Subquery(this=exp.Select(expressions=[only]) as select) if (
                value := Scope(select, self.model, self.models, self.read).value(only)
            ).is_build_day:
                return value
            case exp.Placeholder() if node.name.lower() == "date":
                return Value("$date", type="date", unit=coarsest(self.grain, Grain.DAY))
            case exp.Placeholder():
                shift = LENGTHS[self.grain] if node.name.lower() == "end" else Length()
                return Value("$date", type="timestamp", shift=shift, unit=self.grain)
            case exp.Column():
                return self._column(node) or Value(node.sql().lower(), self.read, is_guess=True)
            case exp.Coalesce() if not any(other.find(exp.Column) for other in node.expressions):
                return self.value(node.this)
            case exp.Cast() if node.to.is_type("timestamp", "timestampntz", "timestamptz", "datetime"):
                return self.value(node.this)
            case exp.Cast() if node.to.is_type("date"):
                value = self.value(node.this)
                return value if value.type == "date" and not self.is_daily else truncated(value, Grain.DAY)
            case exp.Date() | exp.TimestampTrunc() | exp.DateTrunc() if node.text("unit").upper() in ("", "DAY"):
                return truncated(self.value(node.this), Grain.DAY)
            case exp.TimestampTrunc() | exp.DateTrunc() if not self.is_daily and (unit := grain_of(node)):
                return truncated(self.value(node.this), unit)
            case exp.TimeToStr() if not self.is_daily and (unit := _UNITS_OF_FORMATS.get(node.text("format"))):
                return truncated(self.value(node.this), unit)
            case exp.Year() if not self.is_daily:
                return truncated(self.value(node.this), Grain.YEAR)
            case exp.LastDay() if (value := self.value(node.this)).is_build_day and _starts_month(value):
                return replace(value, type="date", offset=-1, shift=value.shift + LENGTHS[Grain.MONTH])
            case exp.Add() | exp.Sub() if not self.is_daily and (length := read_length(node.expression)):
                value, length = self.value(node.this), length * (1 if isinstance(node, exp.Add) else -1)
                return replace(value, offset=value.offset + length.days, shift=value.shift + replace(length, days=0))
            case exp.Add() | exp.Sub() if (days := count_days(node.expression)) is not None:
                value = self.value(node.this)
                return replace(value, offset=value.offset + (days if isinstance(node, exp.Add) else -days))
        return Value(node.sql().lower(), self.read, bucket=self._bucket(node), formula=(self, node))

    def _bucket(self, node: exp.Expr) -> Bucket | None:
        match node:
            case exp.Cast(this=exp.TimeToStr()):
                return self._bucket(node.this)
            case exp.AtTimeZone():
                return Bucket(self.value(node.this), 1)
            case exp.TimestampTrunc() | exp.DateTrunc():
                time, length = node.this, read_unit(node.text("unit"))
            case exp.DateBin() if not node.args.get("origin"):
                time, length = node.expression, read_length(node.this)
            case exp.TimeToStr() if _WHOLE_DATE.match(node.text("format")):
                time, length = node.this, LENGTHS[Grain.HOUR if "%H" in node.text("format") else Grain.DAY]
            case _:
                return None
        seconds = round(length.size * 86_400) if length else 0
        return Bucket(self.value(time), seconds) if seconds and not 86_400 % seconds else None

    def using(self, only_inner: bool = False) -> Iterator[list[Value]]:
        """For each name in a USING, the columns that it makes equal."""
        for joined, join in enumerate(self._joins, 2):
            if not (only_inner and (join.side or join.kind == "ANTI")):
                for name in (each.name.lower() for each in join.args.get("using") or ()):
                    yield [value for item in self._items[:joined] if (value := self._item_column(item, name))]

    def output(self, name: str) -> Value | None:
        for column in self.select.expressions:
            star = column.this if isinstance(column, exp.Column) else column
            if not isinstance(star, exp.Star):
                if column.alias_or_name.lower() == name:
                    return self.value(column)
                if column.find(exp.Columns):
                    return Value(name, self.read, is_guess=True)
                continue
            renamed = star.args.get("rename") or []
            for changed in [*(star.args.get("replace") or ()), *renamed]:
                if changed.alias.lower() == name:
                    return self.value(changed)
            hidden = [*(star.args.get("except_") or ()), *(changed.this for changed in renamed)]
            if name not in {other.name.lower() for other in hidden} and (
                value := self._input(name, column.text("table").lower())
            ):
                return value
        return None

    def _column(self, column: exp.Column) -> Value | None:
        name, alias = column.name.lower(), column.table.lower()
        value = self._input(name, alias)
        if (value is None or value.is_guess) and not alias:
            for earlier in self.select.expressions:
                if any(node is column for node in earlier.find_all(exp.Column)):
                    break
                if earlier.alias.lower() == name:
                    return self.value(earlier)
        if value is None and (outer := self.select.parent_select):
            return Scope(outer, self.model, self.models, self.read)._column(column)
        return value

    def _input(self, name: str, alias: str) -> Value | None:
        self.models.count_step()
        items = [item for item in self._items if alias in ("", item.alias)]
        found = [value for item in items if (value := self._item_column(item, name))]
        certain = [value for value in found if not value.is_guess]
        if len(found) > 1 and not certain:
            return Value(name, self.read, is_guess=True)
        return next((replace(value, scopes=(self, *value.scopes)) for value in certain or found), None)

    def _item_column(self, item: _Item, name: str) -> Value | None:
        if isinstance(item.rows, Scope) and not item.renamed:
            return item.rows.output(name)
        if isinstance(item.rows, Scope) and name in item.renamed:
            leading = item.rows.select.expressions[: item.renamed.index(name) + 1]
            if not any(column.is_star for column in leading):
                return item.rows.value(leading[-1])
        if isinstance(item.rows, exp.Union) and not item.renamed:
            return self._union_column(item.rows, name, item.read)
        if not isinstance(item.rows, Table) or item.renamed:
            return Value(name, item.read, is_guess=name not in item.renamed)
        return self._table_column(item.rows, name, item.read)

    def _union_column(self, union: exp.Union, name: str, read: tuple[int, ...]) -> Value:
        """The branches are matched by place, or by name where a `*` hides the places."""
        selects = [each for each in union_branches(union) if isinstance(each, exp.Select)]
        names = [each.alias_or_name.lower() for each in selects[0].expressions] if selects else []
        branches = []
        for select in selects:
            scope = Scope(select, self.model, self.models, read)
            has_places = not (union.args.get("by_name") or select.is_star or selects[0].is_star)
            in_place = dict(zip(names, select.expressions, strict=False)).get(name) if has_places else None
            branches.append((scope.value(in_place) if in_place else scope.output(name)) or Value(name, is_guess=True))
        value = Value(name, read, is_guess=True, branches=tuple(branches))
        is_alike = len({(each.type, each.unit) for each in branches}) == 1
        return replace(value, type=branches[0].type, unit=branches[0].unit) if is_alike else value

    def _table_column(self, table: Table, name: str, read: tuple[int, ...]) -> Value | None:
        value = Value(name, read, table=table)
        if name == PARTITION:
            return truncated(replace(value, type="timestamp"), table.grain) if table.grain else None
        if table.kind is Kind.SCD2 and name in ("valid_from", "valid_to", "is_current"):
            is_hourly = self.models.tables[table.inputs[0].lower()].grain is Grain.HOUR
            return replace(value, type="" if name == "is_current" else "timestamp" if is_hourly else "date")
        if table.grain and table.grain in name.split("_") and table.grain is not Grain.DAY:
            # Nothing else says whether a monthly file has a row a month or a row a day.
            value = replace(value, unit=table.grain)
        for declared, column in (table.source or table.model).columns.items():
            if declared.lower() == name:
                is_timestamp = column.type.startswith("TIMESTAMP")
                return replace(value, type="date" if column.type == "DATE" else "timestamp" if is_timestamp else "")
        if table.source:
            return None
        if table is self.model:
            return replace(value, is_guess=True)
        if table.model.from_:
            fed = self._table_column(self.models.tables[table.model.from_.lower()], name, read)
            return fed and replace(value, type=fed.type, is_guess=fed.is_guess)
        origin = self.models.output(table, name, read)
        return origin and replace(
            value, type=origin.type, unit=origin.unit or value.unit, origin=origin, is_guess=origin.is_guess
        )

    @cached_property
    def _joins(self) -> list[exp.Join]:
        # In a query that starts with FROM, sqlglot hangs them on the first table.
        first = self.select.args.get("from_")
        return [*((first and first.this.args.get("joins")) or ()), *(self.select.args.get("joins") or ())]

    @cached_property
    def _items(self) -> list[_Item]:
        clauses = [self.select.args.get("from_"), *self._joins]
        return [self._item(clause.this) for clause in clauses if clause]

    def _item(self, node: exp.Expr) -> _Item:
        read, renamed = (*self.read, id(node)), node.alias_column_names
        body = node.unnest() if isinstance(node, exp.Subquery) else None
        rows: Scope | Table | exp.Union | None = None
        if isinstance(node, exp.Table) and node.db.lower() != "main" and (cte := find_cte(node)):
            body, renamed = cte.this.unnest(), renamed or cte.alias_column_names
        elif isinstance(node, exp.Table):
            rows = self.models.tables.get(node.name.lower())
        if isinstance(body, exp.Select):
            rows = Scope(body, self.model, self.models, read)
        elif isinstance(body, exp.Union) and not any(each is node for each in body.walk()):
            rows = body
        names = [name.lower() for name in renamed]
        return _Item(node.alias_or_name.lower(), None if node.args.get("pivots") else rows, names, read)
