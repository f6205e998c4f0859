"""The refusal of a Python model whose comparison of dates reaches past `lookback`, by the rules of SQL's filters.

A wide filter may be harmless, so trial runs decide: the period's rows must change if it sees one more partition.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from datetime import date, datetime
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from partita.core.build import Input
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.jobs import BuildSpec
from partita.pipeline.lengths import LENGTHS, Length
from partita.pipeline.python_loader import own_line
from partita.pipeline.spec import Table
from partita.storage.session import DuckDBSession
from partita.transforms.frame_windows import Window, noting_windows
from partita.transforms.input_dates import dates_its_rows, named_dates
from partita.transforms.matching import sort_of

OwnRows = Counter[int]
"""A hash of each of the period's rows."""


class Bound(NamedTuple):
    where: str
    column: str
    operator: str
    value: pd.Timestamp
    earliest: pd.Timestamp
    """In the column."""
    is_plain: bool
    """`date` and the dates made from it are of a subclass, so this is a constant, text or such as `end.date()`."""


_BOUNDS: ContextVar[set[Bound] | None] = ContextVar("bounds", default=None)
_LIFTED: ContextVar[Bound | None] = ContextVar("lifted", default=None)
_MOST_BOUNDS = 1_000
_BY_NEXT_DAY = {"gt": "ge", "le": "lt"}


def note_comparison(operator: str, column: Any, other: object) -> None:
    bounds = _BOUNDS.get()
    if bounds is None or len(bounds) >= _MOST_BOUNDS or not isinstance(other, date | str):
        return
    if isinstance(column.name, str) and (sort := sort_of(column)) in ("dates", "timestamps") and (where := own_line()):
        # What cannot be measured is not refused.
        with suppress(TypeError, ValueError, OverflowError):
            operator, value = operator.strip("_"), pd.Timestamp(other)
            if sort == "dates" and operator in _BY_NEXT_DAY:
                operator, value = _BY_NEXT_DAY[operator], value.normalize() + pd.Timedelta(days=1)
            if not (pd.isna(value) or pd.isna(earliest := column.dropna().min())):
                is_plain = type(other) in (date, str)
                bounds.add(Bound(where, column.name, operator, value, pd.Timestamp(earliest), is_plain))


def is_lifted(operator: str, column: Any) -> bool:
    """Whether a trial lets every row through this comparison."""
    bound = _LIFTED.get()
    is_start = operator.strip("_") in ("ge", "gt", "eq")
    return bound is not None and is_start and column.name == bound.column and own_line() == bound.where


@contextmanager
def noting_bounds() -> Iterator[set[Bound]]:
    bounds: set[Bound] = set()
    token = _BOUNDS.set(bounds)
    try:
        yield bounds
    finally:
        _BOUNDS.reset(token)


class FilterCheck:
    def __init__(
        self, table: Table, spec: BuildSpec, attempt: Callable[[BuildSpec], OwnRows | None], session: DuckDBSession
    ) -> None:
        assert spec.period is not None
        self._table, self._spec, self._attempt, self._session = table, spec, attempt, session
        self._period, self._lookback, self._zone = spec.period, table.model.lookback, session.timezone

    def refuse(self, bounds: set[Bound], own_rows: Callable[[], OwnRows]) -> None:
        has_instants = self._table.python and {"start", "end"}.intersection(self._table.python.parameters)
        bounds = {each for each in bounds if not each.is_plain or (has_instants and self._follows_period(each))}
        starts = {each.column for each in bounds if each.operator in ("ge", "gt", "eq")}
        for bound in sorted(bounds, key=lambda each: (each.where, -self._periods_back(each))):
            back, unit = self._periods_back(bound), self._period.grain
            is_long = back > self._lookback and bound.operator in ("ge", "gt", "eq")
            is_open = bound.operator in ("le", "lt") and bound.column not in starts and back <= 0
            # A model that reads itself has the earlier periods' total.
            is_open = is_open and not self._table.reads_itself
            if not ((is_long or is_open) and (seen := self._dated_input(bound, is_open))):
                continue
            if bound.operator != "eq" and not (self._longer_rows is not None and own_rows() - self._longer_rows):
                continue
            sees = f"but the model sees only {self._lookback} of"
            if is_long and self._follows_period(bound):
                setting = f"lookback: {back}" + ("" if self._table.model.date_column else " and a date_column")
                raise PartitaError(
                    f"this filter reaches {back} before the {unit}, {sees} those {unit}s",
                    f"Set {setting} under models.{self._table.name} in pipeline.yaml, or shorten the filter.",
                    bound.where,
                )
            if is_open and self._adds_up(seen, own_rows()) and self._follows_period(bound):
                raise PartitaError(
                    f"this total reaches back to the first {unit}, {sees} the {unit}s before its own",
                    "For a running total, let the model read itself, or make it of kind full. "
                    f"Otherwise give {bound.column} a start that `lookback` covers.",
                    bound.where,
                )

    def refuse_hidden_periods(self, bounds: set[Bound], lone: set[Window], own_rows: Callable[[], OwnRows]) -> None:
        """The `lone` windows had one row in each group. A filter is the cause if they have more without it."""
        starts = (each for each in bounds if each.operator in ("ge", "gt", "eq"))
        for bound in {each[:2]: each for each in sorted(starts) if not self._periods_back(each)}.values():
            # A month to date starts with the period too, but only on the first of the month.
            if (bound.is_plain and not self._follows_period(bound)) or self._stays_for_next_period(bound):
                continue
            token = _LIFTED.set(bound)
            try:
                with noting_windows(self._table, self._spec, self._zone) as watch:
                    rows = self._attempt(BuildSpec(self._period, inputs=self._spec.inputs))
            finally:
                _LIFTED.reset(token)
            if any(map(watch.has_company.get, lone)) and rows is not None and own_rows() - rows:
                unit = self._period.grain
                raise PartitaError(
                    f"this filter runs before the window does, and hides the earlier {unit}s that the window needs",
                    f"Remove the filter, as date_column keeps the {unit}'s rows after the window has run. "
                    f"If the window is meant for one {unit}, group by the {unit}.",
                    bound.where,
                )

    def _periods_back(self, bound: Bound) -> int:
        """To the first value that a start lets through. For an end, 1 if it leaves out any of the period."""
        value, grain = self._on_clock(bound.value), self._period.grain
        start, end = map(self._on_clock, self._period.bounds(self._zone))
        if bound.operator in ("le", "lt"):
            return int(value < end)
        if grain is Grain.HOUR:
            return -int((value - start) // pd.Timedelta(hours=1))
        return round((self._period.first_day - grain.first_day(value.date())).days / LENGTHS[grain].size)

    def _on_clock(self, moment: datetime) -> pd.Timestamp:
        value = pd.Timestamp(moment)
        return value.tz_convert(self._zone).tz_localize(None) if value.tz else value

    def _dated_input(self, bound: Bound, is_open: bool) -> Input | None:
        name, first = bound.column, self._period.shift(-self._lookback, self._zone)
        # With earlier dates, it is a lookup's or a calendar's column of the same name.
        if self._on_clock(bound.earliest) < self._on_clock(first.bounds(self._zone)[0]):
            return None
        for seen, longer in zip(self._spec.inputs, self._spec.longer_inputs, strict=True):
            if seen == longer or not seen.grain or self._period.grain.is_finer_than(seen.grain):
                continue
            dates = [each.name for each in named_dates(self._table, seen)]
            # Such as the orders that are shipped already, on days when all are.
            is_doubtful = is_open and not self._lookback and sum(each.type == "DATE" for each in seen.columns) > 1
            if name in dates and not is_doubtful and dates_its_rows(longer, name, self._session):
                return seen
        return None

    @cached_property
    def _longer_rows(self) -> OwnRows | None:
        return self._attempt(BuildSpec(self._period, inputs=self._spec.longer_inputs))

    @cached_property
    def _later_bounds(self) -> set[Bound]:
        return self._bounds_after(Length(days=366).periods(self._period.grain, self._zone))

    def _bounds_after(self, periods: int) -> set[Bound]:
        with noting_bounds() as bounds:
            self._attempt(BuildSpec(self._period.shift(periods, self._zone), inputs=self._spec.inputs))
        return bounds

    def _stays_for_next_period(self, bound: Bound) -> bool:
        return any(each[:4] == bound[:4] for each in self._bounds_after(1))

    def _follows_period(self, bound: Bound) -> bool:
        """Whether it is another date a year on, and so no constant."""
        values = {each.value for each in self._later_bounds if each[:3] == bound[:3]}
        return bool(values) and bound.value not in values

    def _adds_up(self, seen: Input, own_rows: OwnRows) -> bool:
        """A total changes if a partition comes twice. The latest or the greatest value does not."""
        doubled = replace(seen, builds=(seen.builds[0], *seen.builds))
        inputs = tuple(doubled if each is seen else each for each in self._spec.inputs)
        rows = self._attempt(BuildSpec(self._period, inputs=inputs))
        return rows is not None and bool(own_rows - rows)
