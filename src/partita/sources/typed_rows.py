"""A batch's rows in their declared types, and the day that each lies on."""

from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita.core.period import Period
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import Cast, Caster
from partita.sources.casting.types import storage_type
from partita.sources.formats.batches import Batch, Fault, quoted

_FIRST_DAY, _LAST_DAY = date(1, 1, 3), date(9999, 12, 29)
"""Days with room on both sides for a time zone."""


class Typer:
    def __init__(self, source: SourceSettings, zone: str) -> None:
        self.source, self._zone = source, zone
        self._casters = {name: Caster(column.type, source, zone) for name, column in source.columns.items()}
        self.schema = pa.schema({name: caster.type.arrow for name, caster in self._casters.items()})

    def typed(self, batch: Batch, rows: Any = None) -> tuple[Any, dict[int, Fault]]:
        """A table of the rows at these indices (default: all), and by position in it the faults of unfit values."""
        columns, faults = {}, dict(batch.unfit)
        if faults and rows is not None:
            faults = {position: faults[row] for position, row in enumerate(rows.to_pylist()) if row in faults}
        for name in self._casters:
            cast = self._cast(batch, name, rows)
            columns[name], faults = cast.values, self._faults(name, cast) | faults
        return pa.table(columns), faults

    def days(self, batch: Batch) -> tuple[Any, dict[int, Fault]]:
        """Each row's day, which is NULL for the rows that have a fault."""
        name = self.source.date_column
        assert name is not None
        cast = self._cast(batch, name, None)
        days = self._days_of(cast.values)
        empty = Fault(f"{name} is empty or out of range, so the row has no day", "Fill it in.")
        undated = dict.fromkeys(pc.indices_nonzero(pc.is_null(days)).to_pylist(), empty)
        faults = undated | self._faults(name, cast) | dict(batch.faults)
        return pc.if_else(mask_of(batch.faults, len(days)), None, days) if batch.faults else days, faults

    def _cast(self, batch: Batch, name: str, rows: Any) -> Cast:
        caster = self._casters[name]
        if name not in batch.values:
            return Cast(pa.nulls(len(batch.lines if rows is None else rows), storage_type(caster.type.arrow)))
        return caster.cast(batch.values[name] if rows is None else batch.values[name].take(rows))

    def _faults(self, name: str, cast: Cast) -> dict[int, Fault]:
        declared = self.source.columns[name].type.lower()
        return {
            row: Fault(f"{name} is {quoted(text)}, which {unfit.cause} (the column is {declared})", unfit.remedy)
            for row, (text, unfit) in cast.unfit.items()
        }

    def _days_of(self, values: Any) -> Any:
        has_time = pa.types.is_timestamp(values.type)
        as_written = values.cast(pa.timestamp(values.type.unit)).cast(pa.date32()) if has_time else values
        in_range = pc.and_(pc.greater_equal(as_written, _FIRST_DAY), pc.less_equal(as_written, _LAST_DAY))
        as_written = pc.if_else(in_range, as_written, None)
        if not has_time or not values.type.tz or as_written.null_count == len(values):
            return as_written
        # Partition.bounds, not Arrow's own zone data, so that every part of a run cuts days alike.
        in_utc = pc.unique(as_written).drop_null().to_pylist()
        near = sorted({day + timedelta(step) for day in in_utc for step in (-1, 0, 1)})
        starts = pa.array([Period(day).bounds(self._zone)[0] for day in near], values.type).cast(pa.int64())
        places = np.searchsorted(starts.to_numpy(), values.cast(pa.int64()).fill_null(0).to_numpy(), side="right")
        chosen = pa.array(np.maximum(places - 1, 0), mask=as_written.is_null().to_numpy(zero_copy_only=False))
        return pa.array(near, pa.date32()).take(chosen)


def mask_of(rows: Mapping[int, object], size: int) -> Any:
    mask = np.zeros(size, bool)
    mask[list(rows)] = True
    return pa.array(mask)
