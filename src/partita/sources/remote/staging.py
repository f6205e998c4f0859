"""Python values on their way to Parquet. They travel as the bytes of their text, which loses nothing, and a column
gets a type only once all its values have been seen: SQLite and pandas let one column hold several."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from partita.core import limits
from partita.core.errors import PartitaError
from partita.core.sql import identifier
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession

Fetch = Callable[[int], Sequence[Iterable[Any]]]
"""Gives the next rows, at most as many as it is asked for."""

PRINTED = "PRINTED"
"""In place of a type: values that were not text, but that no type of Parquet holds. Their text is kept as bytes,
which the reader takes as they are, whatever `decimal`, `thousands` and `date_format` say."""

_NUMBER_MARK = "\x01"
_BATCH_BYTES = 8 * 2**20
# More rows alive at once set off full garbage collections, which cost more than the round trips saved.
_MOST_FETCHED_ROWS = 2_000
_BINARY = (bytes, bytearray, memoryview)
_TYPES: dict[type, str] = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", date: "DATE", Decimal: PRINTED}
_TYPES |= dict.fromkeys(_BINARY, "BLOB")
_TEXTS: dict[type, Callable[[Any], str | bytes]] = {
    # `str` would give the name of an enum's member, and not the text that it equals.
    str: str.__str__,
    bool: lambda value: "true" if value else "false",
    Decimal: lambda value: format(value, "f"),
    **dict.fromkeys(_BINARY, bytes),
    **dict.fromkeys(
        (dict, list, tuple, np.ndarray), lambda value: json.dumps(value, default=_plain, ensure_ascii=False)
    ),
}


class Staged(NamedTuple):
    select: str
    printed: Collection[str]


def _plain(value: Any) -> Any:
    """NumPy's values as Python's own, pandas' missing values as null, and bytes as PostgreSQL writes them."""
    if isinstance(value, _BINARY):
        return f"\\x{value.hex()}"
    if isinstance(value, np.generic | np.ndarray):
        # As Python's own, a time in nanoseconds would be a bare number.
        return (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
    # By name, as a database's rows should not load pandas.
    return None if type(value).__name__ in ("NAType", "NaTType") else str(value)


def with_decimal_comma(value: Any, prefix: str = "") -> Any:
    """A number as a source with `decimal: ","` writes it, for a column that has texts too."""
    if not isinstance(value, float | np.floating | Decimal):
        return value
    return prefix + (format(value, "f") if isinstance(value, Decimal) else str(value)).replace(".", ",")


def as_bytes(values: Sequence[Any]) -> tuple[pa.Array, set[str]]:
    """The values, and the DuckDB types that they had."""
    classes = set(map(type, values)) - {type(None)}
    if classes == {int}:
        with suppress(OverflowError):
            return pa.array(values, pa.int64()).cast(pa.large_string()).cast(pa.large_binary()), {"BIGINT"}
    types = _types_of(values, classes)
    if not classes <= {str, bytes}:
        texts = {class_: _text_maker(class_) for class_ in classes}
        values = [None if value is None else texts[type(value)](value) for value in values]
    return pa.array(values, pa.large_binary()), types


def _text_maker(class_: type) -> Callable[[Any], str | bytes]:
    """An `OrderedDict` is written as any dict is."""
    return next((_TEXTS[each] for each in class_.__mro__ if each in _TEXTS), str)


def _types_of(values: Sequence[Any], classes: set[type]) -> set[str]:
    types = {
        _TYPES.get(class_, PRINTED if issubclass(class_, date | np.number) else "VARCHAR")
        for class_ in classes - {datetime, type(None)}
    }
    if datetime in classes:
        types |= {"TIMESTAMPTZ" if value.tzinfo else "TIMESTAMP" for value in values if type(value) is datetime}
    return types


def check_names(names: Sequence[str]) -> None:
    if not names:
        raise PartitaError("there are no columns", "Select at least one.")
    if len(names) > limits.COLUMNS:
        raise PartitaError(f"there are more columns than the limit of {limits.COLUMNS:,}", "Select fewer.")
    seen: set[str] = set()
    for name in names:
        if not name or name.lower() in seen:
            cause = f"two columns are named {name}" if name else "a column has no name"
            raise PartitaError(cause, "Give each column its own name.")
        seen.add(name.lower())


def joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small batches as ones that are worth a sort or a row group."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        size += batch.nbytes
        if size >= _BATCH_BYTES:
            yield pa.concat_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_batches(waiting)


def stage_rows(
    session: DuckDBSession, names: Sequence[str], fetch: Fetch, stated: Mapping[str, str], with_comma: Collection[str]
) -> Staged:
    """Drain `fetch`. `stated` has the types that are known beforehand, and `with_comma` the columns whose texts
    will be read with a decimal comma."""
    seen: dict[str, set[str]] = {name: set() for name in names}
    marked = set(with_comma) - set(stated)
    path, schema = session.new_path(), pa.schema((name, pa.large_binary()) for name in names)
    with pq.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
        for batch in joined(_drain(fetch, seen, marked)):
            writer.write_batch(batch)
    return _typed(
        session, scan(path), {name: stated.get(name) or _common(types) for name, types in seen.items()}, marked
    )


def _drain(fetch: Fetch, seen: Mapping[str, set[str]], marked: Collection[str]) -> Iterator[pa.RecordBatch]:
    """Adds each column's types to `seen`. It starts with few rows, as one row may be megabytes."""
    count = 8
    while rows := fetch(count):
        columns = {}
        for name, values in zip(seen, zip(*rows, strict=True), strict=True):
            columns[name], types = as_bytes(values)
            seen[name].update(types)
            if name in marked:
                # Whether the column has texts too is known only at the end.
                columns[name], _ = as_bytes([with_decimal_comma(value, _NUMBER_MARK) for value in values])
        batch = pa.record_batch(columns)
        yield batch
        count = max(1, min(count * 8, _MOST_FETCHED_ROWS, _BATCH_BYTES * len(rows) // batch.nbytes))


def _common(types: set[str]) -> str:
    if len(types) == 1:
        return next(iter(types))
    if "BLOB" in types:
        return "BLOB"
    return PRINTED if types and "VARCHAR" not in types else "VARCHAR"


def _typed(session: DuckDBSession, rows: str, types: Mapping[str, str], marked: Collection[str]) -> Staged:
    """A column is printed if a value is beyond DuckDB's type, such as a numeric's NaN or a date before Christ."""
    fields = {name: identifier(name) if types[name] == "BLOB" else f"decode({identifier(name)})" for name in types}
    for name in (name for name in marked if types[name] != "BLOB"):
        text = fields[name]
        number = f"{text}[2:]" if types[name] == "VARCHAR" else f"replace({text}[2:], ',', '.')"
        fields[name] = f"if(prefix({text}, chr({ord(_NUMBER_MARK)})), {number}, {text})"
    printed = {name for name, type_ in types.items() if type_ == PRINTED}
    if to_cast := [name for name, type_ in types.items() if type_ not in ("BLOB", "VARCHAR", PRINTED)]:
        tests = ", ".join(_all_fit(fields[name], types[name]) for name in to_cast)
        [fits] = session.db.execute(f"SELECT {tests} FROM {rows}").fetchall()
        printed |= {name for name, fit in zip(to_cast, fits, strict=True) if not fit}
        fields |= {name: f"{fields[name]}::{types[name]}" for name in to_cast if name not in printed}
    fields |= {name: f"encode({fields[name]})" for name in printed}
    listed = ", ".join(f"{field} AS {identifier(name)}" for name, field in fields.items())
    return Staged(f"SELECT {listed} FROM {rows}", printed)


def _all_fit(text: str, type_: str) -> str:
    # DuckDB reads a time before Christ as one of our era, and Arrow has no infinity.
    is_time = type_.startswith(("DATE", "TIMESTAMP"))
    ordinary = f" FILTER (NOT suffix({text}, 'BC') AND NOT suffix({text}, 'infinity'))" if is_time else ""
    return f"count(TRY_CAST({text} AS {type_})){ordinary} = count({text})"
