"""The period that each value of a `date_column` lies in."""

from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita.core.clock import HOUR, has_day
from partita.core.grain import Grain
from partita.core.period import Period

Label = date | int
"""Stands for a period in an Arrow array: its first day, or an hour's start in seconds since 1970."""
_FIRST_DAY, _LAST_DAY = date(1, 1, 3), date(9999, 12, 29)
"""Days with room on both sides for a time zone."""
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Labelled(NamedTuple):
    labels: Any
    """NULL for a value that is NULL, out of range or unclear."""
    unclear: dict[int, str]
    """By row, what the zone's clocks did to a local time that so has no one period: `skip` or `repeat`."""


class RowPeriods:
    def __init__(self, grain: Grain, zone: str) -> None:
        self.grain, self.zone = grain, zone
        self.type = pa.int64() if grain is Grain.HOUR else pa.date32()
        self._hours: dict[Label, Period] = {}

    def label(self, period: Period) -> Label:
        return period.instant if self.grain is Grain.HOUR else period.first_day

    def period(self, label: Label) -> Period:
        """Of a label that `of` has given."""
        return Period(label, self.grain) if isinstance(label, date) else self._hours[label]

    def of(self, values: Any, named: Period | None = None) -> Labelled:
        """`named` is the period in the file's name, which says which of two repeated hours is meant."""
        has_time = pa.types.is_timestamp(values.type)
        days = values.cast(pa.timestamp(values.type.unit)).cast(pa.date32()) if has_time else values
        days = pc.if_else(pc.and_(pc.greater_equal(days, _FIRST_DAY), pc.less_equal(days, _LAST_DAY)), days, None)
        if days.null_count == len(values):
            return Labelled(pa.nulls(len(values), self.type), {})
        if self.grain is Grain.HOUR:
            return self._hours_of(values, days, named)
        if has_time and values.type.tz:
            days = self._days_of_instants(values, days)
        distinct = pc.unique(days).drop_null().to_pylist()
        if self.grain is not Grain.DAY:
            firsts = pa.array(map(self.grain.first_day, distinct), self.type)
            return Labelled(firsts.take(pc.index_in(days, pa.array(distinct, self.type))), {})
        if not (skipped := [day for day in distinct if not has_day(day, self.zone)]):
            return Labelled(days, {})
        is_skipped = pc.is_in(days, pa.array(skipped, self.type))
        rows = pc.indices_nonzero(is_skipped).to_pylist()
        return Labelled(pc.if_else(is_skipped, None, days), dict.fromkeys(rows, "skip"))

    def _days_of_instants(self, values: Any, in_utc: Any) -> Any:
        # Period.bounds, not Arrow's own zone data, so that every part of a run cuts time alike.
        near = _days_around(in_utc)
        starts = np.array([Period(day).bounds(self.zone)[0].timestamp() for day in near], np.int64)
        places = np.maximum(starts.searchsorted(_seconds(values), side="right") - 1, 0)
        return pa.array(near, self.type).take(pa.array(places, mask=_is_null(in_utc)))

    def _hours_of(self, values: Any, days: Any, named: Period | None) -> Labelled:
        hours = [hour for day in _days_around(days) for hour in Period(day).overlapping(Grain.HOUR, self.zone)]
        self._hours |= {hour.instant: hour for hour in hours}
        starts, seconds, is_null = np.array([hour.instant for hour in hours]), _seconds(values), _is_null(days)
        if values.type.tz:
            return Labelled(pa.array(starts[starts.searchsorted(seconds, side="right") - 1], mask=is_null), {})
        # On the clock, the hours overlap where it goes back and leave a gap where it goes forward.
        opens = starts + [hour.offset for hour in hours]
        closes = opens + np.minimum(HOUR - opens % HOUR, np.diff(starts, append=starts[-1] + HOUR))
        order = np.lexsort((closes, opens))
        opened = opens[order].searchsorted(seconds, side="right")
        labels, matches = starts[order][opened - 1], opened - np.sort(closes).searchsorted(seconds, side="right")
        if named and named in hours:
            place = hours.index(named)
            is_named = (opens[place] <= seconds) & (seconds < closes[place])
            labels[is_named], matches[is_named] = named.instant, 1
        is_unclear = (matches != 1) & ~is_null
        unclear = {row: "repeat" if matches[row] else "skip" for row in np.flatnonzero(is_unclear).tolist()}
        return Labelled(pa.array(labels, mask=is_null | is_unclear), unclear)


def _days_around(days: Any) -> list[date]:
    return sorted({day + timedelta(step) for day in pc.unique(days).drop_null().to_pylist() for step in (-1, 0, 1)})


def _seconds(times: Any) -> Any:
    return times.cast(pa.int64()).fill_null(0).to_numpy() // _PER_SECOND[times.type.unit]


def _is_null(values: Any) -> Any:
    return values.is_null().to_numpy(zero_copy_only=False)
