"""A whole column to its declared type. Plain values go through Arrow, and the rest one by one."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from partita.pipeline.settings import SourceSettings
from partita.sources.casting import json_text, nested
from partita.sources.casting.date_formats import COUNTS, check_past_century, names_distant_past
from partita.sources.casting.dates import YEAR_LAST
from partita.sources.casting.infinity import with_infinities
from partita.sources.casting.notation import Notation, nothing_settled, split_amount
from partita.sources.casting.numbers import Unfit
from partita.sources.casting.types import DataType, data_type, storage_type

_NO_TEXT = pa.scalar(None, pa.string())
_POINT_AND_THREE = r"^\s*[+-]?[1-9][0-9]{0,2}\.[0-9]{3}\s*$"
_SURE_POINT = r"^\s*[+-]?(0?|[0-9]{4,})\.[0-9]+\s*$|^\s*[+-]?[0-9]+\.([0-9]{1,2}|[0-9]{4,})\s*$"
_OUT_OF_RANGE = "<value out of range"
"""How Arrow's text for such a time starts."""


class Cast(NamedTuple):
    values: Any
    """Not to be used where a value is unfit."""
    unfit: Mapping[int, tuple[str, Unfit]] = {}
    """By row: its text, and why."""


class _Unsettled(Exception):
    """A value that the rest of its file may give a meaning."""


class Caster:
    def __init__(self, declared: str, source: SourceSettings, zone: str, names: Iterable[str] = ()) -> None:
        """`names` are the column's own, and those that a file may give it."""
        self.type = data_type(declared, source, zone)
        if self.type.is_moment and source.date_formats and any(map(names_distant_past, names)):
            self.type = replace(self.type, parse=partial(_parse_past, self.type.parse, source.date_formats))
        self._declared, self._source, self._zone = declared, source, zone

    # A file's reader makes casters too, and uses few of them.
    @cached_property
    def _neutral(self) -> SourceSettings:
        """For values that did not come as text."""
        counts = tuple(each for each in self._source.date_formats if each in COUNTS)
        return self._source.model_copy(update={"decimal": ".", "thousands": None, "date_format": counts})

    @cached_property
    def _neutral_type(self) -> DataType:
        return with_infinities(data_type(self._declared, self._neutral, self._zone))

    @cached_property
    def _alone(self) -> DataType:
        return replace(self.type, parse=self._parse_alone)

    def cast(self, values: Any, notation: Callable[[], Notation] = nothing_settled) -> Cast:
        """`notation` is asked only if some value does not speak for itself."""
        values = _unwrapped(values)
        if pa.types.is_string(values.type):
            texts = self._without_nulls(values)
            if not self._may_have_thousands(texts):
                with suppress(_Unsettled):
                    return _from_text(texts, self._alone, self._source)
            return self._cast_under(notation(), texts)
        if (exact := _from_typed(values, self.type.arrow)) is not None and not self._source.nulls:
            return Cast(exact)
        is_nested = pa.types.is_nested(values.type)
        is_fraction = pa.types.is_floating(values.type) or pa.types.is_decimal(values.type)
        texts, inexact = nested.exact_json(values) if exact is None and is_nested else (texts_of(values), {})
        texts = self._without_nulls(_without_exponents(texts) if is_fraction and self.type.is_text else texts)
        if exact is not None:
            return Cast(pc.if_else(pc.is_null(texts), pa.scalar(None, exact.type), exact))
        cast = _from_text(texts, self._neutral_type, self._neutral)
        losses = inexact | dict(self._lost(values))
        lost = {row: (text, why) for row, why in losses.items() if (text := texts[row].as_py()) is not None}
        return Cast(cast.values, lost | dict(cast.unfit))

    def delivered_texts(self, values: Any) -> Any:
        """With `nulls` as NULL. A column that did not come as text keeps its type."""
        values = _unwrapped(values)
        return self._without_nulls(values) if pa.types.is_string(values.type) else values

    def is_unsettled(self, text: str) -> bool:
        """Of a text that does not fit as it stands: whether some notation would make it."""
        if self.type.is_number:
            return split_amount(text) is not None and not text.lstrip("+-").isdigit()
        return self.type.is_moment and not self._source.date_format and YEAR_LAST.match(text) is not None

    def _parse_alone(self, text: str) -> Any:
        try:
            return self.type.parse(text)
        except Unfit:
            if self.is_unsettled(text):
                raise _Unsettled from None
            raise

    def _may_have_thousands(self, texts: Any) -> bool:
        """Whether there is a value such as `12.000`, and none that shows what the point is."""
        if not self.type.is_number or self._source.decimal != "." or self._source.thousands:
            return False
        # The first usually settles it.
        if self.type.places != 0 and len(texts) and re.match(_SURE_POINT, texts[0].as_py() or "", re.ASCII):
            return False
        characters = texts.buffers()[2]
        if characters is None or b"." not in characters.to_pybytes():
            return False
        if any(pc.match_substring_regex(some, _SURE_POINT).true_count for some in (texts[:64], texts)):
            return False
        return bool(pc.match_substring_regex(texts, _POINT_AND_THREE).true_count)

    def _cast_under(self, notation: Notation, texts: Any) -> Cast:
        source = self._source
        if notation.decimal:
            source = source.model_copy(update={"decimal": notation.decimal, "thousands": notation.thousands})
        type_ = data_type(self._declared, source, self._zone)
        respell = notation.plain_number if type_.is_number else notation.plain_date
        plain = None if notation.doubtful_mark else type_.plain
        return _from_text(texts, replace(type_, parse=lambda text: type_.parse(respell(text)), plain=plain), source)

    def _lost(self, values: Any) -> Iterator[tuple[int, Unfit]]:
        """Rows whose text would pass, though it is not the value."""
        if _is_bytes(values.type):
            why = Unfit("is not UTF-8 text", "Declare the column as blob.")
            for row, value in enumerate(values.to_pylist()):
                if value and value.decode(errors="ignore").encode() != value:
                    yield row, why
        elif pa.types.is_temporal(values.type):
            for row in pc.indices_nonzero(pc.starts_with(texts_of(values), _OUT_OF_RANGE)).to_pylist():
                yield row, nested.OUT_OF_RANGE
        elif pa.types.is_floating(values.type) and self.type.is_number and not pa.types.is_floating(self.type.arrow):
            why = Unfit("came as a float too large to be exact", "Deliver it as an integer, a decimal or text.")
            largest = 2.0 ** (53 if pa.types.is_float64(values.type) else 24)
            for row in pc.indices_nonzero(pc.greater_equal(pc.abs(values.cast(pa.float64())), largest)).to_pylist():
                yield row, why

    def _without_nulls(self, texts: Any) -> Any:
        if not self._source.nulls:
            return texts
        nulls = pa.array(self._source.nulls, pa.string())
        is_null = pc.is_in(texts, nulls)
        if not self.type.is_text:
            is_null = pc.or_(is_null, pc.is_in(pc.utf8_trim_whitespace(texts), nulls))
        return pc.if_else(is_null, _NO_TEXT, texts)


def casters_of(source: SourceSettings, zone: str) -> dict[str, Caster]:
    return {
        name: Caster(column.type, source.for_column(name), zone, (name, column.path or "", *column.aliases))
        for name, column in source.columns.items()
    }


def _parse_past(parse: Callable[[str], Any], date_formats: Sequence[str], text: str) -> Any:
    check_past_century(text, date_formats)
    return parse(text)


def _unwrapped(values: Any) -> Any:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values.type, pa.JsonType):
        values = values.storage
    is_other_text = pa.types.is_large_string(values.type) or pa.types.is_string_view(values.type)
    return values.cast(pa.string()) if is_other_text or pa.types.is_null(values.type) else values


def _from_typed(values: Any, arrow: Any) -> Any:
    """The values as `arrow`, where that is surely exact; else None."""
    found = values.type
    if found == arrow:
        return values.cast(storage_type(arrow))
    if pa.types.is_binary(arrow) and _is_bytes(found):
        return values.cast(arrow)
    both_times = pa.types.is_timestamp(found) and pa.types.is_timestamp(arrow) and bool(found.tz) == bool(arrow.tz)
    if both_times or (pa.types.is_integer(found) and pa.types.is_integer(arrow)):
        try:
            return values.cast(arrow, safe=True)
        except pa.ArrowInvalid:
            return None
    return None


def _is_bytes(arrow: Any) -> bool:
    tests = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary, pa.types.is_binary_view)
    return any(test(arrow) for test in tests)


def texts_of(values: Any) -> Any:
    """Any column as text that loses nothing: a float as its shortest form, and a nested value as JSON."""
    values = _unwrapped(values)
    if pa.types.is_nested(values.type):
        return pa.array(map(json_text.as_text, nested.plain_values(values)), pa.string())
    if _is_bytes(values.type):
        texts = [value if value is None else value.decode(errors="backslashreplace") for value in values.to_pylist()]
        return pa.array(texts, pa.string())
    if isinstance(values.type, pa.BaseExtensionType | pa.DurationType):
        texts = [
            f"{_OUT_OF_RANGE}: {value}>" if pa.types.is_duration(values.type) and isinstance(value, int) else value
            for value in nested.plain_values(values)
        ]
        return pa.array([None if value is None else str(value) for value in texts], pa.string())
    return values.cast(pa.string())


def _without_exponents(texts: Any) -> Any:
    """An id that pandas made a float of must still join. Arrow writes 12345678901 as 1.2345678901e+10."""
    has_exponent = pc.match_substring_regex(texts, r"E|e(-\d|\+\d|\+1[0-5])$").fill_null(False)
    plain = [format(Decimal(text), "f") for text in texts.filter(has_exponent).to_pylist()]
    return pc.replace_with_mask(texts, has_exponent, pa.array(plain, pa.string()))


def _from_text(texts: Any, type_: DataType, source: SourceSettings) -> Cast:
    if type_.is_text:
        return Cast(texts.cast(type_.arrow))
    if type_.plain is None:
        return cast_carefully(texts, type_)
    if type_.screen and type_.screen(texts):
        with suppress(pa.ArrowInvalid):
            return Cast(_cast_plain(texts, type_, source))
    try:
        if not _matches(texts, type_.plain).false_count:
            return Cast(_cast_plain(texts, type_, source))
        trimmed = pc.utf8_trim(texts, " \t")
        is_plain = _matches(trimmed, type_.plain)
        plain = _cast_plain(pc.if_else(is_plain, trimmed, _NO_TEXT), type_, source)
    except pa.ArrowInvalid:
        return cast_carefully(texts, type_)
    rest = cast_carefully(pc.if_else(is_plain, _NO_TEXT, texts), type_)
    return Cast(pc.coalesce(plain, rest.values), rest.unfit)


def _matches(texts: Any, pattern: str) -> Any:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$")


def _cast_plain(texts: Any, type_: DataType, source: SourceSettings) -> Any:
    if source.decimal == "," and type_.is_number:
        texts = pc.replace_substring(texts, ",", ".")
    return texts.cast(type_.arrow)


def cast_carefully(texts: Any, type_: DataType) -> Cast:
    """Parses each distinct text once."""
    encoded = texts.dictionary_encode()
    parsed: list[Any] = []
    refused: dict[int, tuple[str, Unfit]] = {}
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            parsed.append(type_.parse(trimmed) if (trimmed := text.strip()) else None)
        except Unfit as unfit:
            parsed.append(None)
            refused[code] = text, unfit.with_traceback(None)
    codes = encoded.indices.to_pylist() if refused else ()
    unfit_rows = {row: refused[code] for row, code in enumerate(codes) if code in refused}
    return Cast(pa.array(parsed, storage_type(type_.arrow)).take(encoded.indices), unfit_rows)
