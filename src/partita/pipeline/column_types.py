"""A declared type, as DuckDB prints it."""

import re
from functools import cache

from partita.core.errors import suggest
from partita.pipeline.setting_types import Refusal

# Knowing the everyday types here spares most commands a DuckDB connection.
_SPELLINGS = {
    "BIGINT": ("int8", "long", "int64"),
    "BLOB": ("bytea",),
    "BOOLEAN": ("bool",),
    "DATE": (),
    "DECIMAL(18,3)": ("decimal", "numeric"),
    "DOUBLE": ("float8", "double precision"),
    "FLOAT": ("real", "float4"),
    "HUGEINT": (),
    "INTEGER": ("int", "int4", "int32"),
    "INTERVAL": (),
    "JSON": (),
    "SMALLINT": ("int2",),
    "TIME": (),
    "TIMESTAMP": ("datetime", "timestamp without time zone"),
    "TIMESTAMP WITH TIME ZONE": ("timestamptz",),
    "TINYINT": (),
    "UUID": (),
    "VARCHAR": ("text", "string", "char"),
}
COMMON_TYPES = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name.lower(), *others)}
_DECIMAL = re.compile(r"(?:decimal|numeric) ?\( ?(\d\d?) ?, ?(\d\d?) ?\)", re.ASCII)
_NOT_IN_SOURCES = re.compile(
    r"\b(INTERVAL|MAP|ENUM|UNION|BIT|BIGNUM|VARIANT|GEOMETRY|TIMESTAMP_M?S|TIME_NS|TIME WITH TIME ZONE)(?=[(),\[]|$)"
    r'|\[\d+\]|^"NULL"'
)


def normalise_type(declared: str) -> str:
    spelling = " ".join(declared.lower().split())
    if spelling in COMMON_TYPES:
        return COMMON_TYPES[spelling]
    if match := _DECIMAL.fullmatch(spelling):
        digits, scale = int(match[1]), int(match[2])
        if 1 <= digits <= 38 and scale <= digits:
            return f"DECIMAL({digits},{scale})"
    return _ask_duckdb(declared)


@cache
def _ask_duckdb(declared: str) -> str:
    import duckdb

    with duckdb.connect(config={"enable_external_access": False, "autoload_known_extensions": False}) as db:
        try:
            return str(db.sqltype(declared))
        except duckdb.Error:
            remedy = suggest(declared.lower(), COMMON_TYPES)
    if declared.lower().startswith(("decimal", "numeric")):
        remedy = "Write decimal(DIGITS,PLACES), with at most 38 digits, of which PLACES follow the point."
    raise Refusal(f"{declared!r} is not a DuckDB type", remedy)


def suits_a_source(type_: str) -> bool:
    """Whether a delivered value can be cast to it with proof that nothing is lost."""
    return not _NOT_IN_SOURCES.search(type_)


def holds_a_day(type_: str) -> bool:
    return type_.startswith(("DATE", "TIMESTAMP")) and not type_.endswith("]")
