"""A batch's rows in their declared types, and the period that each lies in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partita.core.grain import Grain
from partita.core.period import Period
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import Cast, casters_of
from partita.sources.casting.types import storage_type
from partita.sources.formats.batches import Batch, Fault, quoted
from partita.sources.row_periods import RowPeriods


class Typer:
    def __init__(self, source: SourceSettings, zone: str) -> None:
        self.source = source
        self.periods = RowPeriods(source.every, zone)
        self._casters = casters_of(source, zone)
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

    def labels(self, batch: Batch, named: Period | None = None) -> tuple[Any, dict[int, Fault]]:
        """The label of each row's period, which is NULL for the rows that have a fault."""
        name = self.source.date_column
        assert name is not None
        cast = self._cast(batch, name, None)
        labels, unclear = self.periods.of(cast.values, named)
        empty = Fault(f"{name} is empty or out of range, so the row has no {self.source.every}", "Fill it in.")
        faults = dict.fromkeys(pc.indices_nonzero(pc.is_null(labels)).to_pylist(), empty)
        faults |= {row: self._unclear(cast.values[row], verb) for row, verb in unclear.items()}
        faults |= self._faults(name, cast) | dict(batch.faults)
        return pc.if_else(mask_of(batch.faults, len(labels)), None, labels) if batch.faults else labels, faults

    def _unclear(self, value: Any, verb: str) -> Fault:
        source, text = self.source, value.cast(pa.string()).as_py().partition(".")[0]
        remedy = "Deliver it with an offset and declare it as timestamptz, or write every: day."
        return Fault(
            f"{source.date_column} is {text}, which the clocks of {self.periods.zone} {verb}, "
            f"so the row's {source.every} is unknown",
            remedy if source.every is Grain.HOUR else "Correct the value, or `timezone`.",
        )

    def _cast(self, batch: Batch, name: str, rows: Any) -> Cast:
        caster = self._casters[name]
        if name not in batch.values:
            return Cast(pa.nulls(len(batch.lines if rows is None else rows), storage_type(caster.type.arrow)))
        values = batch.values[name] if rows is None else batch.values[name].take(rows)
        return caster.cast(values, lambda: batch.notation(name))

    def _faults(self, name: str, cast: Cast) -> dict[int, Fault]:
        declared = self.source.columns[name].type.lower()
        return {
            row: Fault(f"{name} is {quoted(text)}, which {unfit.cause} (the column is {declared})", unfit.remedy)
            for row, (text, unfit) in cast.unfit.items()
        }


def mask_of(rows: Mapping[int, object], size: int) -> Any:
    mask = np.zeros(size, bool)
    mask[list(rows)] = True
    return pa.array(mask)
