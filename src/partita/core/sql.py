"""The only way that users' text enters SQL for DuckDB."""

from datetime import date

from partita.core.period import Period


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    """A day or its period as a DATE, None as NULL, and anything else as text."""
    if value is None:
        return "NULL"
    if isinstance(value, Period):
        value = value.first_day
    if type(value) is date:
        return f"DATE '{value}'"
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
