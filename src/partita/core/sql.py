"""The only way that users' text enters SQL for DuckDB."""

from datetime import date


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    """A day as a DATE, None as NULL, and anything else as text."""
    if value is None:
        return "NULL"
    if type(value) is date:
        return f"DATE '{value}'"
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
