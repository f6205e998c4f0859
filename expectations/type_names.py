"""The names that suites give types: SQL's, pandas', Python's and Spark's."""

import re

import duckdb

from partita.core.errors import PartitaError

_INTEGER = r"U?(TINY|SMALL|BIG)INT|U?INTEGER|DECIMAL\(38,0\)"
_TIMESTAMP = r"TIMESTAMP(_\w+| WITH TIME ZONE)?"

# A name that stands for several types. pandas reads every integer as int64, and every float as float64.
_FAMILIES = {
    r"int|int64|int_|long|longtype": _INTEGER,
    r"float|float64|float_|doubletype": r"FLOAT|DOUBLE",
    r"decimal|numeric|decimal\.decimal|decimaltype": r"DECIMAL\(\d+,\d+\)",
    r"str|str_|string(\[\w+\])?|stringdtype|stringtype|unicode": r"VARCHAR",
    r"object|object_|o": r"VARCHAR|DATE|TIME|UUID|BLOB|JSON|DECIMAL\(\d+,\d+\)",
    r"datetime|datetime\.datetime|datetime64(\[\w+\])?|timestamp|timestamptype": _TIMESTAMP,
    r"datetime64\[\w+, ?.+\]|datetimetzdtype": r"TIMESTAMP WITH TIME ZONE",
    r"list": r".*\]",
    r"dict": r"(STRUCT|MAP)\(.*\)",
}
_ALIASES = {
    "bool_": "BOOLEAN",
    "booleantype": "BOOLEAN",
    "datetime.date": "DATE",
    "datetype": "DATE",
    "float32": "FLOAT",
    "floattype": "FLOAT",
    "integertype": "INTEGER",
    "timedelta": "INTERVAL",
    "timedelta64": "INTERVAL",
}


def type_meant(db: duckdb.DuckDBPyConnection, name: str, actual: str) -> str:
    """The DuckDB type that a name stands for. Of a family, that is `actual` if it belongs."""
    key = name.strip().lower()
    for names, members in _FAMILIES.items():
        if re.fullmatch(names, key):
            return actual if re.fullmatch(members, actual) else name
    try:
        return str(db.sqltype(_ALIASES.get(key, name)))
    except duckdb.Error:
        raise PartitaError(f"there is no type {name}", f"The column's type is {actual}.") from None
