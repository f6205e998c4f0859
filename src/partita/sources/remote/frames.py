"""What a function returned, as an Arrow table that Parquet holds without loss."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from partita.errors import PartitaError
from partita.sources.remote.staging import as_bytes, check_names

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_MOST_DECIMAL_DIGITS = 38


def as_table(result: Any, declared: Sequence[str]) -> pa.Table:
    if isinstance(result, list) and all(isinstance(record, dict) for record in result):
        # As objects, or an integer column with a gap would become floats.
        result = pd.DataFrame(result, dtype=object)
    if isinstance(result, pd.DataFrame):
        table = _from_pandas(result)
    elif hasattr(result, "__arrow_c_stream__") and not isinstance(result, pd.Series | pa.ChunkedArray):
        table = pa.table(result)
        check_names(table.column_names)
    else:
        raise PartitaError(
            f"the function returned a value of type {type(result).__name__}",
            "Return a pandas frame, an Arrow table, a list of dicts, or None for no delivery.",
        )
    if not table.num_columns:
        return pa.table({name: pa.array([], pa.string()) for name in declared})
    return pa.table([_storable(column) for column in table.columns], table.column_names)


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    names = [str(name) for name in frame.columns]
    check_names(names)
    return pa.table([_from_series(series) for _, series in frame.items()], names)


def _from_series(series: "pd.Series[Any]") -> Any:
    if series.dtype != object:
        try:
            return pa.array(series, from_pandas=True)
        except _CONVERSION_ERRORS:
            series = series.astype(object)
    values = series.where(series.notna(), None).tolist()
    # Arrow would quietly make one kind of a mix: a date of a datetime, UTC of a time with no zone.
    kinds = {(type(value), getattr(value, "tzinfo", None) is None) for value in values if value is not None}
    if len(kinds) == 1 and not issubclass(kinds.pop()[0], dict | list | tuple):
        try:
            return pa.array(values)
        except _CONVERSION_ERRORS:
            pass
    array, types = as_bytes(values)
    return array if "BLOB" in types else array.cast(pa.large_string())


def _storable(column: Any) -> Any:
    # DuckDB would read such a decimal as a double.
    too_wide = pa.types.is_decimal(column.type) and column.type.precision > _MOST_DECIMAL_DIGITS
    return column.cast(pa.string()) if too_wide or pa.types.is_null(column.type) else column
