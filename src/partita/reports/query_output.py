"""A query's rows as text. DuckDB spells each value, so none passes through a float or a Python time zone."""

import json
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from itertools import chain
from threading import Thread
from typing import Any, cast

from duckdb import DuckDBPyRelation
from duckdb.sqltypes import DuckDBPyType

from partita.core.errors import PartitaError
from partita.core.sql import literal
from partita.reports.text import aligned_row, column_widths, count, one_line

_BATCH_ROWS = 2_048
_SPOOL_CHARACTERS = 2**20
_NUMBER = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|BIGNUM|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\)")
_MAY_NOT_BE_JSON = re.compile(r"[\[:,]-?(nan|inf|\.)", re.IGNORECASE)
# Quoted text is matched first, to be left alone.
_NOT_JSON = re.compile(r'"(?:[^"\\]+|\\.)*+"|(?P<word>-?(?:nan|inf(?:inity)?))|(?<!\d)(?P<point>\.)', re.IGNORECASE)
_LOOSE_JSON = r"""("(?:[^"\\]|\\.)*")|,\s*([\]}])|\s+"""
"""Quoted text, to be kept; a trailing comma; and white space."""
_NEEDS_QUOTES = r'^$|[",\r\n]'
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_TIME = re.compile(r"INTERVAL|DATE|TIMESTAMP[\w ]*")


def as_table(relation: DuckDBPyRelation) -> Iterator[str]:
    """The first batch decides the widths. A longer value later is shown whole."""
    right = {position for position, type_ in enumerate(relation.types) if _NUMBER.fullmatch(str(type_))}
    header = [one_line(name) for name in relation.columns]
    batches = (
        [[_cell(value) for value in row] for row in zip(*columns, strict=True)]
        for columns in _batches(relation, _texts(relation))
    )
    first = next(batches, [])
    widths, total = column_widths([header, *first]), 0
    yield "".join(f"{aligned_row(row, widths, right)}\n" for row in (header, ["-" * width for width in widths]))
    for rows in chain([first], batches):
        total += len(rows)
        yield "".join(f"{aligned_row(row, widths, right)}\n" for row in rows)
    yield f"({count(total, 'row')})\n"


def _cell(value: str | None) -> str:
    if value is None:
        return "NULL"
    return f'"{value}"' if value in ("", "NULL") else one_line(value)


def as_csv(relation: DuckDBPyRelation, escape_formulas: bool = True) -> Iterator[str]:
    """NULL is an empty field, and empty text is `""`."""
    names = [_csv_field(literal(name), escape_formulas) for name in relation.columns]
    fields = [
        _csv_field(text, escape_formulas and not (_NUMBER.fullmatch(str(type_)) or _TIME.fullmatch(str(type_))))
        for text, type_ in zip(_texts(relation), relation.types, strict=True)
    ]
    [(_, header)] = relation.limit(0).aggregate(f"count(*), {_joined(names)}").fetchall()
    batches = (lines for [lines] in _batches(relation, [_joined(fields)]))
    for lines in chain([[header, *next(batches, [])]], batches):
        yield "".join(f"{line}\n" for line in lines)


def _csv_field(text: str, escape_formula: bool) -> str:
    if escape_formula:
        text = f"regexp_replace({text}, {literal(_FORMULA)}, '''\\0')"
    quoted = f"""'"' || replace({text}, '"', '""') || '"'"""
    return f"CASE WHEN regexp_matches({text}, {literal(_NEEDS_QUOTES)}) THEN {quoted} ELSE coalesce({text}, '') END"


def as_json_list(relation: DuckDBPyRelation) -> Iterator[str]:
    columns = enumerate(zip(_keys(relation), relation.types, strict=True), 1)
    members = [_json_member(name, f"#{position}", type_) for position, (name, type_) in columns]
    opening = "[\n"
    for [rows] in _batches(relation, [_joined(members)]):
        yield opening + ",\n".join(f"{{{_as_strict_json(row)}}}" for row in rows)
        opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def _json_member(key: str, value: str, type_: DuckDBPyType) -> str:
    return f"{literal(json.dumps(key) + ':')} || {_json_text(value, type_)}"


def _json_text(value: str, type_: DuckDBPyType) -> str:
    """`to_json` would pass the numbers in a JSON value through a float, however deep that lies."""
    if str(type_) == "JSON":
        text = rf"regexp_replace({value}::VARCHAR, {literal(_LOOSE_JSON)}, '\1\2', 'g')"
    elif "JSON" in str(type_) and type_.id in ("list", "array"):
        each = _json_text("item", cast(DuckDBPyType, type_.children[0][1]))
        text = f"'[' || array_to_string(list_transform({value}, lambda item: {each}), ',') || ']'"
    elif "JSON" in str(type_) and type_.id == "struct":
        fields = enumerate(cast(list[tuple[str, DuckDBPyType]], type_.children), 1)
        members = [_json_member(key, f"struct_extract_at({value}, {at})", each) for at, (key, each) in fields]
        text = f"if({value} IS NULL, NULL, '{{' || {_joined(members)} || '}}')"
    else:
        text = f"{value if _NUMBER.fullmatch(str(type_)) else f'to_json({value})'}::VARCHAR"
    return f"coalesce({text}, 'null')"


def as_json_object(relation: DuckDBPyRelation) -> Iterator[str]:
    """Nothing comes until every row has been read, so an error can still be the one object printed."""
    columns = [{"name": name, "type": str(type_)} for name, type_ in zip(_keys(relation), relation.types, strict=True)]
    with tempfile.SpooledTemporaryFile(_SPOOL_CHARACTERS, "w+", encoding="utf-8", newline="") as spool:
        spool.write(f'{{"columns": {json.dumps(columns)}, "rows": ')
        for chunk in as_json_list(relation):
            spool.write(chunk.removesuffix("\n"))
        spool.write("}\n")
        spool.seek(0)
        while chunk := spool.read(_SPOOL_CHARACTERS):
            yield chunk


def _keys(relation: DuckDBPyRelation) -> list[str]:
    """A repeated name is numbered, or a reader would keep only one of its values."""
    keys: dict[str, None] = {}
    for name in relation.columns:
        key, number = name, 0
        while key in keys or (number and key in relation.columns):
            number += 1
            key = f"{name}_{number}"
        keys[key] = None
    return list(keys)


def _as_strict_json(text: str) -> str:
    """JSON has no NaN or infinity, so they become text. Nor has it `.5`."""
    return _NOT_JSON.sub(_as_valid_json, text) if _MAY_NOT_BE_JSON.search(text) else text


def _as_valid_json(match: re.Match[str]) -> str:
    if word := match["word"]:
        return '"NaN"' if "a" in word.lower() else '"-Infinity"' if word.startswith("-") else '"Infinity"'
    return "0." if match["point"] else match[0]


def _texts(relation: DuckDBPyRelation) -> list[str]:
    """By position, since names may repeat. DuckDB leaves the zero off a decimal that has no whole digits."""
    return [
        rf"regexp_replace(#{position}::VARCHAR, '^(-?)\.', '\10.')"
        if re.fullmatch(r"DECIMAL\((\d+), ?\1\)", str(type_))
        else f"#{position}::VARCHAR"
        for position, type_ in enumerate(relation.types, 1)
    ]


def _joined(texts: Sequence[str]) -> str:
    return f"concat_ws(',', {', '.join(texts)})"


def _batches(relation: DuckDBPyRelation, texts: Sequence[str]) -> Iterator[list[list[Any]]]:
    """Column by column. Arrow's reader is DuckDB's only one that does not hold the whole result."""
    named = ", ".join(f"{text} AS c{position}" for position, text in enumerate(texts))
    try:
        reader = _interruptibly(lambda: relation.project(named).to_arrow_reader(_BATCH_ROWS))
        while (batch := _interruptibly(lambda: next(reader, None))) is not None:
            if batch.num_rows:
                yield [column.to_pylist() for column in batch.columns]
    except OSError as error:
        raise PartitaError(str(error), where="query") from None


def _interruptibly(call: Callable[[], Any]) -> Any:
    """That reader is deaf to Ctrl-C. A daemon thread, unlike a pool's, is not waited for: DuckDB stops it at exit."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=work, daemon=True).start()
    return future.result()
