"""The types that a source may declare, and the careful reading of one value's text as each."""

import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import duckdb
import pyarrow as pa

from partita.core.errors import UsageError
from partita.pipeline.settings import SourceSettings
from partita.sources.casting import dates, fast_checks, json_text, numbers
from partita.sources.casting.numbers import Unfit

_INTEGERS = {
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "utinyint": pa.uint8(),
    "usmallint": pa.uint16(),
    "uinteger": pa.uint32(),
    "ubigint": pa.uint64(),
}
_SHARED_CONNECTION = threading.Lock()
_DAY = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?"
_OFFSET = r"(Z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)"


@dataclass(frozen=True)
class DataType:
    arrow: Any
    parse: Callable[[str], Any]
    """Raises `Unfit`."""
    plain: str | None = None
    """A pattern for texts that Arrow's cast either refuses or reads as `parse` does. Left to itself, that cast
    takes hex for an integer and lets a long decimal wrap around."""
    is_text: bool = False
    """Whether spaces are part of the value."""
    screen: fast_checks.Screen | None = None
    """Where there is a `plain`, proves the same of a whole column at a tenth of the cost."""

    @property
    def is_number(self) -> bool:
        return any(test(self.arrow) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))

    @property
    def places(self) -> int | None:
        """After the point, of a number. None if it floats."""
        return None if pa.types.is_floating(self.arrow) else getattr(self.arrow, "scale", 0)

    @property
    def is_moment(self) -> bool:
        return bool(pa.types.is_date(self.arrow) or pa.types.is_timestamp(self.arrow))


def data_type(declared: str, source: SourceSettings, zone: str) -> DataType:
    return _of(_parsed(declared), source, zone)


@cache
def _parsed(declared: str) -> Any:
    with _SHARED_CONNECTION:
        return duckdb.sqltype(declared)


def _of(type_: Any, source: SourceSettings, zone: str) -> DataType:
    found = _number(type_, source) or _temporal(type_, source, zone) or _nested(type_, source, zone) or _other(type_)
    if found is None:
        raise UsageError(
            f"a source cannot have a column of type {type_}",
            "Declare it as text, and cast it in a model.",
            "pipeline.yaml",
        )
    return found


def _number(type_: Any, source: SourceSettings) -> DataType | None:
    point = "[.]" if source.decimal == "." else ","
    if arrow := _INTEGERS.get(type_.id):
        least = -(2 ** (arrow.bit_width - 1)) if pa.types.is_signed_integer(arrow) else 0
        most = least + 2**arrow.bit_width - 1
        parse = partial(numbers.parse_integer, source=source, least=least, most=most)
        return DataType(arrow, parse, "-?[0-9]{1,18}", screen=fast_checks.short_numbers(18))
    if type_.id in ("decimal", "hugeint", "uhugeint"):
        precision, scale = (value for _, value in type_.children) if type_.id == "decimal" else (38, 0)
        whole = f"[0-9]{{1,{precision - scale}}}" if precision > scale else "0"
        return DataType(
            pa.decimal128(precision, scale),
            lambda text: numbers.parse_decimal(text, source, precision, scale),
            f"-?{whole}" + (f"({point}[0-9]{{1,{scale}}})?" if scale else ""),
            screen=fast_checks.short_numbers(38 - scale, source.decimal),
        )
    if type_.id == "double":
        plain = f"-?[0-9]{{1,15}}({point}[0-9]{{1,30}})?([eE][+-]?[0-9]{{1,2}})?"
        screen = fast_checks.short_numbers(15, source.decimal)
        return DataType(pa.float64(), lambda text: numbers.parse_double(text, source), plain, screen=screen)
    if type_.id == "float":
        return DataType(pa.float32(), lambda text: numbers.parse_float(text, source))
    return None


def _temporal(type_: Any, source: SourceSettings, zone: str) -> DataType | None:
    def temporal(arrow: Any, convert: Callable[[dates.Moment], Any], plain: str | None) -> DataType:
        formats = source.date_formats
        plain = None if formats else plain
        return DataType(arrow, lambda text: convert(dates.parse_moment(text, formats, zone)), plain)

    match type_.id:
        case "date":
            days = temporal(pa.date32(), lambda moment: dates.as_date(moment, zone), _DAY)
            return replace(days, screen=fast_checks.usual_years)
        case "timestamp":
            convert = dates.as_utc_timestamp if source.verbatim else dates.as_timestamp
            return temporal(pa.timestamp("us"), convert, f"{_DAY}([T ]{_CLOCK})?")
        case "timestamp_ns":
            return temporal(pa.timestamp("ns"), dates.as_nanoseconds, None)
        case "timestamp with time zone":
            plain = f"{_DAY}[T ]{_CLOCK}{_OFFSET}"
            return temporal(pa.timestamp("us", "UTC"), lambda moment: dates.as_instant(moment, zone), plain)
        case "time":
            return DataType(pa.time64("us"), dates.parse_time)
    return None


def _other(type_: Any) -> DataType | None:
    match str(type_):
        case "VARCHAR":
            return DataType(pa.string(), str, is_text=True)
        case "BLOB":
            return DataType(pa.binary(), str.encode, is_text=True)
        case "BOOLEAN":
            return DataType(pa.bool_(), numbers.parse_boolean)
        case "UUID":
            return DataType(pa.uuid(), _parse_uuid)
        case "JSON":
            return DataType(pa.json_(), _check_json)
    return None


def _parse_uuid(text: str) -> bytes:
    try:
        value = uuid.UUID(text)
    except ValueError:
        raise Unfit("is not a UUID") from None
    if value.hex not in text.lower().replace("-", ""):
        raise Unfit("is not a UUID")
    return value.bytes


def _decode(text: str, kind: type, name: str) -> Any:
    try:
        value = json_text.DECODER.decode(text)
        json_text.encode(value).encode()
    except (ValueError, RecursionError):
        raise Unfit("is not JSON") from None
    if not isinstance(value, kind):
        raise Unfit(f"is not a JSON {name}")
    return value


def _check_json(text: str) -> str:
    _decode(text, object, "value")
    return text


def _nested(type_: Any, source: SourceSettings, zone: str) -> DataType | None:
    if type_.id not in ("list", "struct"):
        return None
    inner = source.model_copy(update={"decimal": ".", "thousands": None})
    members = {name: _of(child, inner, zone) for name, child in type_.children}

    def parse_member(name: str, value: Any) -> Any:
        text = json_text.as_text(value)
        try:
            return None if text is None else members[name].parse(text)
        except Unfit as unfit:
            raise Unfit(f"holds {json_text.encode(value)[:80]}, which {unfit.cause}", unfit.remedy) from None

    def parse_list(text: str) -> list[Any]:
        return [parse_member("child", value) for value in _decode(text, list, "list")]

    def parse_struct(text: str) -> dict[str, Any]:
        values = _decode(text, dict, "object")
        if surplus := values.keys() - members.keys():
            raise Unfit(f"has the field {min(surplus)}, which would be lost", "Declare it, or pick fields with `path`.")
        return {name: parse_member(name, values.get(name)) for name in members}

    if type_.id == "list":
        return DataType(pa.list_(members["child"].arrow), parse_list)
    return DataType(pa.struct({name: member.arrow for name, member in members.items()}), parse_struct)


def storage_type(arrow: Any) -> Any:
    """The type with UUID and JSON replaced by what holds them, as Arrow's kernels need."""
    if pa.types.is_list(arrow):
        return pa.list_(storage_type(arrow.value_type))
    if pa.types.is_struct(arrow):
        return pa.struct({field.name: storage_type(field.type) for field in arrow})
    return getattr(arrow, "storage_type", arrow)
