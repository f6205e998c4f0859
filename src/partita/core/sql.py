"""The only way that users' text enters SQL for DuckDB."""

from datetime import date, datetime

from partita.core.grain import Grain
from partita.core.period import Period


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    """A day as a DATE, a period as its `_partition`, an instant as such, None as NULL, and anything else as text."""
    if value is None:
        return "NULL"
    if isinstance(value, Period):
        return f"TIMESTAMPTZ '{value.value}'" if value.grain is Grain.HOUR else f"DATE '{value.first_day}'"
    if isinstance(value, datetime) and value.tzinfo:
        return f"TIMESTAMPTZ '{value}'"
    if type(value) is date:
        return f"DATE '{value}'"
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
