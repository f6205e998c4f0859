"""A database's `infinity` and `-infinity`, as the values that DuckDB reads as its own."""

from dataclasses import replace

import pyarrow as pa

from partita.sources.casting.types import DataType

_SIGNS = {"infinity": 1, "-infinity": -1}


def with_infinities(type_: DataType) -> DataType:
    if pa.types.is_date32(type_.arrow):
        largest = 2**31 - 1
    elif pa.types.is_timestamp(type_.arrow) and type_.arrow.unit == "us":
        largest = 2**63 - 1
    else:
        return type_
    return replace(type_, parse=lambda text: _SIGNS[text] * largest if text in _SIGNS else type_.parse(text))
