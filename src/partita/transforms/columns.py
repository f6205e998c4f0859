"""Finding the columns that settings name, and the values that a cast would lose."""

from partita.core.errors import PartitaError, suggest
from partita.core.grain import Grain
from partita.core.schema import NULL_TYPE, Column, Columns
from partita.core.sql import identifier
from partita.storage.session import DuckDBSession


def find_column(columns: Columns, name: str, setting: str, owner: str) -> Column:
    """Like DuckDB, blind to the case of names."""
    for column in columns:
        if column.name.lower() == name.lower():
            return column
    raise PartitaError(
        f"`{setting}` names {name}, but {owner} has no such column", suggest(name, [known.name for known in columns])
    )


def find_date_column(columns: Columns, name: str, setting: str, owner: str) -> Column:
    """A column whose cast to DATE gives a day of the pipeline's time zone."""
    column = find_column(columns, name, setting, owner)
    if not is_date_type(column.type) and column.type != NULL_TYPE:
        raise PartitaError(
            f"`{setting}` names {name}, which is {column.type}", "Declare or cast it as a date or a timestamp."
        )
    return column


def is_date_type(type_: str) -> bool:
    return type_ == "DATE" or (type_.startswith("TIMESTAMP") and not type_.endswith("]"))


def require_time_of_day(column: Column, grain: Grain) -> None:
    if grain is Grain.HOUR and column.type == "DATE":
        raise PartitaError(
            f"the date_column {column.name} is a date, which does not tell a row's hour",
            "Name a timestamptz column, or write every: day.",
        )


def may_repeat(column: Column, grain: Grain) -> bool:
    """Whether one value of the column can stand for two periods: the hour that clocks show twice."""
    return grain is Grain.HOUR and column.type.startswith("TIMESTAMP") and column.type != grain.sql_type


def find_lost_value(session: DuckDBSession, rows: str, column: Column, type_: str) -> str | None:
    """A value of the column, in the FROM clause `rows`, that a cast to `type_` would change or refuse."""
    name = identifier(column.name)
    lost = session.db.execute(
        f"SELECT {name}::VARCHAR FROM {rows} "
        f"WHERE TRY_CAST(TRY_CAST({name} AS {type_}) AS {column.type}) IS DISTINCT FROM {name} LIMIT 1"
    ).fetchall()
    return str(lost[0][0]) if lost else None
