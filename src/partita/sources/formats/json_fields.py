"""The declared columns of JSON records."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa

from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.json_text import Number, Repeated, as_text, encode
from partita.sources.casting.types import data_type
from partita.sources.formats import batches, headers
from partita.sources.formats.batches import Batch, Fault
from partita.sources.formats.json import Pages, Record, records_of_document, records_of_lines
from partita.sources.formats.text import Text, open_text

_LIST_OF_RECORDS = re.compile(r"\s*\[\s*\{")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
BY_COLUMNS = Fault(
    "it holds whole columns, and no list of records",
    'Have it written as records: `to_json(orient="records")` in pandas.',
)
_ABSENT, _UNDER_NULL, _LACKING = object(), object(), object()


def read_json(stream: IO[bytes], part: Part, source: SourceSettings, pages: Pages | None = None) -> Iterator[Batch]:
    picker = Picker(source)
    with open_text(stream, source.encoding, part.location) as text:
        records: list[Record] = []
        size, is_object = 0, part.format == "json" and not source.records and text.peek(200).lstrip().startswith("{")
        for record in records_in(text, part.format, source.records, pages):
            if size >= batches.BATCH_CHARACTERS or len(records) >= batches.BATCH_ROWS:
                yield picker.batch(records)
                records, size, is_object = [], 0, False
            records.append(record)
            size += len(record.text)
        if is_object and len(records) == 1 and is_by_columns(records[0].value) and picker.wants_one(records[0].value):
            raise PartitaError(
                BY_COLUMNS.cause, f"{BY_COLUMNS.remedy} If it is one record, declare them as json.", part.location
            )
        if records:
            yield picker.batch(records)


def is_by_columns(value: Any) -> bool:
    """Whether its members are all objects with the same keys, or lists of one length, of plain values."""
    members = list(value.values()) if isinstance(value, dict) else []
    if members and all(isinstance(each, dict) for each in members):
        shapes, members = {tuple(each) for each in members}, [each.values() for each in members]
    elif len(members) > 1 and all(isinstance(each, list) for each in members):
        shapes = {(len(each),) for each in members}
    else:
        return False
    return len(shapes) == 1 and any(not any(isinstance(cell, dict | list) for cell in each) for each in members)


def records_in(text: Text, format_: str, path: str | None, pages: Pages | None = None) -> Iterator[Record]:
    is_lines = format_ == "jsonl" and not _LIST_OF_RECORDS.match(text.peek(200))
    return (records_of_lines if is_lines else records_of_document)(text, path, set() if pages is None else pages)


class Picker:
    def __init__(self, source: SourceSettings, may_lack_all: bool = False) -> None:
        self._may_lack_all = may_lack_all
        self._source = source
        self._keys_of = lru_cache(1024)(self._match_keys)
        self._paths = {
            name: [spelling.split(".") for spelling in headers.spellings(name, column) if "." in spelling]
            for name, column in source.columns.items()
        }
        self._paths = {name: paths for name, paths in self._paths.items() if paths}
        self._under_null, self._lacking = set[str](), set[str]()
        self._numbers = {name for name, each in source.columns.items() if data_type(each.type, source, "UTC").is_number}

    def batch(self, records: Sequence[Record]) -> Batch:
        rows: list[dict[str, Any]] = []
        faults: dict[int, Fault] = {}
        header: dict[str, Any] = {}
        for index, record in enumerate(records):
            try:
                rows.append(self._pick(record))
                header |= record.value
            except PartitaError as error:
                rows.append({})
                faults[index] = Fault(error.cause, error.remedy)
        columns = {name: [row.get(name) for row in rows] for name in set[str]().union(*rows)}
        return Batch(
            [record.line for record in records],
            {name: self._texts(name, values) for name, values in columns.items()},
            list(header),
            lambda index: records[index].text,
            lambda: pa.array(
                [
                    "" if index in faults else encode(dict(sorted(each.value.items())))
                    for index, each in enumerate(records)
                ]
            ),
            lambda: pa.array(["" if at in faults else self._undeclared(each.value) for at, each in enumerate(records)]),
            faults,
            under_null=frozenset(self._under_null),
            lacking=frozenset(self._lacking),
            own_points={name for name in self._numbers & columns.keys() if any(map(has_point, columns[name]))},
        )

    def wants_one(self, value: dict[str, Any]) -> bool:
        """Whether any of its members is declared as a single value."""
        declared = (self._source.columns[name].type for name in headers.candidates(list(value), self._source.columns))
        types = (data_type(each, self._source, "UTC").arrow for each in declared)
        return any(not (isinstance(each, pa.JsonType) or pa.types.is_nested(each)) for each in types)

    def _undeclared(self, value: dict[str, Any]) -> str:
        others = value.keys() - {key for _, key in self._keys_of(tuple(value))}
        texts = {batches.label(key): value[key] for key in sorted(others, key=headers.loose) if value[key] is not None}
        return "".join(f"{label}{as_text(_sorted(member))}" for label, member in texts.items())

    def _pick(self, record: Record) -> dict[str, Any]:
        value = record.value
        if isinstance(value, Fault):
            raise PartitaError(*value)
        if not isinstance(value, dict):
            raise PartitaError(f"the record is not an object: {batches.quoted(record.text)}", "Correct or remove it.")
        _check_keys(value)
        if _SURROGATE.search(record.text):
            _check_characters(value)
        row = {name: value[key] for name, key in self._keys_of(tuple(value))}
        has_null_parent = False
        for name, paths in self._paths.items():
            for steps in paths:
                if row.get(name) is not None:
                    break
                if (found := _dig(value, steps)) is _UNDER_NULL:
                    has_null_parent = True
                    self._under_null.add(name)
                elif found is _LACKING:
                    self._lacking.add(name)
                elif found is not _ABSENT:
                    row[name] = found
        # An error message or an envelope in place of a record would otherwise be a row of NULLs.
        if not (row or has_null_parent or self._may_lack_all) and headers.missing(row, self._source.columns):
            hint = " If the records lie in a list further in, set `records` to its dotted path."
            headers.check_present(row, self._source.columns, list(value), "", hint)
        return row

    def _match_keys(self, keys: tuple[str, ...]) -> list[tuple[str, str]]:
        headers.check_width(len(keys), "")
        found = headers.only_candidates(keys, self._source.columns, "")
        return [(name, keys[position]) for name, position in found.items()]

    def _texts(self, name: str, values: list[Any]) -> Any:
        type_ = data_type(self._source.columns[name].type, self._source, "UTC")
        if isinstance(type_.arrow, pa.JsonType):
            return pa.array([None if value is None else encode(value) for value in values], pa.string())
        if type_.is_number and self._source.decimal != ".":
            # The setting is about numbers in strings. JSON's own always have a point.
            values = [value.replace(".", ",") if isinstance(value, Number) else value for value in values]
        return pa.array(list(map(as_text, values)), pa.string())


def has_point(value: Any) -> bool:
    return type(value) is Number and "." in value


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return list(map(_sorted, value)) if isinstance(value, list) else value


def _check_keys(value: dict[str, Any]) -> None:
    if isinstance(value, Repeated):
        raise PartitaError(f"the key {batches.quoted(value.key)} is repeated", "Remove all but one.")


def _check_characters(value: Any) -> None:
    try:
        encode(value).encode()
    except UnicodeEncodeError:
        raise PartitaError("a \\u escape holds half a character", "Correct the record.") from None


def _is_lone_item(value: dict[str, Any]) -> bool:
    """An object in the place of a list, as converters of XML write a list of one. PHP's lists have numbers for keys."""
    return bool(value) and not any(map(str.isdecimal, value))


def _dig(value: Any, steps: Sequence[str]) -> Any:
    for depth, step in enumerate(steps):
        if value is None:
            return _UNDER_NULL
        if isinstance(value, list) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        elif isinstance(value, dict) and not (depth and step == "0" and _is_lone_item(value)):
            _check_keys(value)
            keys = [step] if step in value else [key for key in value if headers.loose(key) == headers.loose(step)]
            if len(keys) > 1:
                raise PartitaError(f"the key {step} is repeated: as {' and as '.join(keys)}", "Remove all but one.")
            if not keys:
                return _LACKING if depth > 1 or (depth and value) else _ABSENT
            value = value[keys[0]]
        else:
            raise PartitaError(
                f"{'.'.join(steps[:depth])} is {batches.quoted(as_text(value) or '')}, which has no field {step}",
                "Correct the record, or the column's `path`.",
            )
    return value
