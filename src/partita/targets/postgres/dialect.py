"""DuckDB's names, types and values as PostgreSQL takes them."""

import re
from typing import NamedTuple

from partita.core.digest import digest_of
from partita.core.schema import Column
from partita.core.sql import identifier

_NAME_BYTES = 63
_SYSTEM_COLUMNS = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})

_SAME_TYPES = {
    "BOOLEAN": "boolean",
    "SMALLINT": "smallint",
    "INTEGER": "integer",
    "BIGINT": "bigint",
    "FLOAT": "real",
    "DOUBLE": "double precision",
    "VARCHAR": "text",
    "BLOB": "bytea",
    "UUID": "uuid",
    "JSON": "jsonb",
    "DATE": "date",
    "INTERVAL": "interval",
    "TIME": "time without time zone",
    "TIME WITH TIME ZONE": "time with time zone",
    "TIMESTAMP": "timestamp without time zone",
    "TIMESTAMP WITH TIME ZONE": "timestamp with time zone",
}
_NEAREST_TYPES = {
    "TINYINT": "SMALLINT",
    "UTINYINT": "SMALLINT",
    "USMALLINT": "INTEGER",
    "UINTEGER": "BIGINT",
    "UBIGINT": "DECIMAL(20,0)",
    "TIME_NS": "TIME",
    "TIMESTAMP_S": "TIMESTAMP",
    "TIMESTAMP_MS": "TIMESTAMP",
    "TIMESTAMP_NS": "TIMESTAMP",
}
_NESTED = re.compile(r"(STRUCT|MAP|UNION|TUPLE)\(.*|VARIANT|.*\]", re.DOTALL)
_DUCKDB_TYPES = {theirs: ours for ours, theirs in _SAME_TYPES.items()}


class Unstorable(NamedTuple):
    test: str
    """A DuckDB condition."""
    what: str
    remedy: str


def short_name(name: str) -> str:
    """PostgreSQL would cut a long name, and so make two of them one."""
    encoded = name.encode()
    if len(encoded) <= _NAME_BYTES:
        return name
    return f"{encoded[: _NAME_BYTES - 9].decode(errors='ignore')}_{digest_of([name.lower()])[:8]}"


def column_name(name: str) -> str:
    return f"{name}_" if name.lower() in _SYSTEM_COLUMNS else short_name(name)


def storable(type_: str) -> str:
    """The nearest DuckDB type that PostgreSQL has too."""
    if _NESTED.fullmatch(type_):
        return "JSON"
    if type_ in _SAME_TYPES or type_.startswith("DECIMAL("):
        return type_
    return _NEAREST_TYPES.get(type_, "VARCHAR")


def to_postgres(type_: str) -> str:
    type_ = storable(type_)
    return _SAME_TYPES.get(type_) or type_.replace("DECIMAL", "numeric")


def from_postgres(type_: str) -> str:
    """A type that DuckDB lacks keeps its own name, which widens to nothing."""
    return _DUCKDB_TYPES.get(type_) or type_.replace("numeric(", "DECIMAL(")


def unstorable(column: Column) -> Unstorable | None:
    """For the types that have values which PostgreSQL would refuse or round."""
    name = identifier(column.name)
    if column.type in ("TIME_NS", "TIMESTAMP_NS"):
        # DuckDB prints no trailing zeros.
        is_finer = rf"regexp_matches({name}::VARCHAR, '\.\d{{7}}')"
        remedy = f"Cast it to text or {storable(column.type).lower()}"
        return Unstorable(is_finer, "a time finer than a microsecond", remedy)
    test = {
        "VARCHAR": f"contains({name}::VARCHAR, chr(0))",
        "JSON": rf"contains(replace({name}::JSON::VARCHAR, '\\', ''), '\u0000')",
    }.get(storable(column.type))
    return Unstorable(test, "a NUL character", "Remove it with replace(COLUMN, chr(0), '')") if test else None


def as_text(column: Column) -> str:
    """A DuckDB expression for the text from which PostgreSQL, in UTC, reads the same value."""
    name = identifier(column.name)
    match storable(column.type):
        case "BLOB":
            return rf"'\x' || hex({name})"
        case "FLOAT":
            # Its shortest text would be another number in a column that has widened to a double.
            return f"{name}::DOUBLE::VARCHAR"
        case "TIMESTAMP WITH TIME ZONE":
            # DuckDB prints an offset without its seconds. A text column of an append table needs the `+00`.
            return f"timezone('UTC', {name})::VARCHAR || if(isfinite({name}), '+00', '')"
        case "JSON":
            return _strict_json(f"{name}::JSON::VARCHAR")
        case _:
            return f"{name}::VARCHAR"


def _strict_json(text: str) -> str:
    """jsonb refuses a trailing comma and a bare NaN or Infinity. `json()` would round decimals."""
    # Strings and brackets gain an empty pair of marks, which goes. The numbers' marks become quotes.
    pattern = r"""'("(?:[^"\\]|\\.)*")|,\s*([\]}])|((?i:nan|-?inf(?:inity)?))'"""
    marked = rf"regexp_replace({text}, {pattern}, '\1\2' || chr(1) || '\3' || chr(1), 'g')"
    return f"""replace(replace({marked}, chr(1) || chr(1), ''), chr(1), '"')"""
