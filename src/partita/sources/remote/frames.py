"""What a function returned, written to Parquet without loss."""

from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.remote.answers import with_comma
from partita.sources.remote.staging import as_bytes, check_names, with_decimal_comma

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_MOST_DECIMAL_DIGITS = 38


def write_frame(result: Any, source: SourceSettings, path: Path) -> list[str]:
    """Returns the names of its columns."""
    try:
        table = as_table(result, source)
        if not table.num_columns:
            table = pa.table({name: pa.array([], pa.string()) for name in source.columns})
        check_names(table.column_names)
        storable = pa.table(list(map(_storable, table.columns)), table.column_names)
        pq.write_table(storable, path, compression="zstd", write_statistics=False)
    except _CONVERSION_ERRORS as error:
        raise PartitaError(f"what the function returned cannot be kept: {error}", "Return plainer values.") from None
    return list(table.column_names)


def as_table(result: Any, source: SourceSettings) -> pa.Table:
    if isinstance(result, list) and all(isinstance(record, dict) for record in result):
        # As objects, or an integer column with a gap would become floats.
        result = pd.DataFrame(result, dtype=object)
    if isinstance(result, pd.DataFrame):
        if named := [name for name in result.index.names if name is not None and name not in result.columns]:
            result = result.reset_index(named)
        names = list(map(str, result.columns))
        commas = with_comma(source, names)
        return pa.table([_from_series(series, str(name) in commas) for name, series in result.items()], names)
    if hasattr(result, "__arrow_c_stream__") and not isinstance(result, pd.Series | pa.ChunkedArray):
        return pa.table(result)
    if type(result).__module__.startswith("dlt."):
        raise PartitaError("the function returned a dlt source or resource", "Write `dlt` in place of `python`.")
    raise PartitaError(
        f"the function returned a value of type {type(result).__name__}",
        "Return a pandas frame, an Arrow table, a list of dicts, or None for no delivery.",
    )


def _from_series(series: "pd.Series[Any]", has_comma: bool) -> Any:
    # Arrow would keep a period as its ordinal, and a category may be anything.
    if series.dtype != object and not isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype | pd.CategoricalDtype):
        with suppress(*_CONVERSION_ERRORS):
            return pa.array(series, from_pandas=True)
    values = series.astype(object).where(series.notna(), None).tolist()
    # Arrow would quietly make one kind of a mix: a date of a datetime, UTC of a time with no zone.
    kinds = {(type(value), getattr(value, "tzinfo", None) is None) for value in values if value is not None}
    if len(kinds) == 1 and issubclass(kinds.pop()[0], int | float | date | Decimal):
        with suppress(*_CONVERSION_ERRORS):
            array = pa.array(values)
            # Arrow takes a pandas Timestamp for a datetime, which has no nanoseconds.
            has_nanoseconds = pa.types.is_timestamp(array.type) and any(getattr(v, "nanosecond", 0) for v in values)
            return pa.array(values, pa.timestamp("ns", array.type.tz)) if has_nanoseconds else array
    array, types = as_bytes(values)
    # Bytes are read as they are, whatever the source says of its texts.
    if "BLOB" in types or (types and "VARCHAR" not in types):
        return array
    return (as_bytes(list(map(with_decimal_comma, values)))[0] if has_comma else array).cast(pa.large_string())


def _storable(column: Any) -> Any:
    # DuckDB would read such a decimal as a double.
    too_wide = pa.types.is_decimal(column.type) and column.type.precision > _MOST_DECIMAL_DIGITS
    if too_wide:
        return column.cast(pa.string()).cast(pa.binary())
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column
