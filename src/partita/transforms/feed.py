"""What both keyed kinds share: the days that they read, which row of a key is the newest, and what they refuse."""

from collections.abc import Sequence
from datetime import date

from partita.core.build import Build, BuildFile
from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.core.schema import Column, Columns, unite
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.storage.relations import PARTITION, select_files
from partita.storage.session import DuckDBSession
from partita.storage.slices import OPEN_END
from partita.transforms.columns import find_column, find_date_column
from partita.transforms.timeline import digest_columns

WORKING_PREFIX = "_partita_"
DAY = Column("_partita_day", "DATE")
"""The day that delivered a row."""
HASH = "_partita_hash"
RANK = "_partita_rank"


class Feed:
    """The days of `from` that one build reads: all of them, or those after its base."""

    def __init__(self, table: Table, spec: BuildSpec, base_columns: Columns, session: DuckDBSession) -> None:
        [seen] = spec.inputs
        self.name, self.builds, self._session = seen.table, seen.builds, session
        self.rows = sum(build.file.rows for build in seen.builds)
        self.rows_with_base = self.rows + (spec.base.rows_in if spec.base else 0)
        self.schemas = spec.base.keyed.schemas if spec.base and spec.base.keyed else ()
        self.columns = base_columns
        for build in seen.builds:
            self._add_columns(build.period.first_day if build.period else date.min, build.file.columns)
        if not self.columns:
            self._add_columns(date.min, seen.columns)
        self.key = tuple(self.column(name, "key") for name in table.model.key)
        self.order = tuple(
            DAY if name.lower() == PARTITION.name else self.column(name, "order_by") for name in table.model.order_by
        )

    def _add_columns(self, day: date, columns: Columns) -> None:
        if (united := unite([self.columns, columns])) != self.columns:
            self.columns = united
            self.schemas += ((Period(day), digest_columns(united)),)
        for name, _ in columns:
            if name.lower().startswith(WORKING_PREFIX):
                raise PartitaError(f"the column name {name} is reserved", f"Rename it in {self.name}.")

    def column(self, name: str, setting: str) -> Column:
        return find_column(self.columns, name, setting, self.name)

    def date_column(self, name: str, setting: str) -> Column:
        return find_date_column(self.columns, name, setting, self.name)

    def select(self) -> str:
        """The united columns, then `DAY`."""
        files, days = [build.file for build in self.builds], [build.period for build in self.builds]
        return select_files(self._session.store, files, self.columns, {DAY: days})

    def select_kept(self, file: BuildFile | None, *extra: Column) -> str:
        """A file of the base, if any, as the united columns and then `extra`."""
        return select_files(self._session.store, [file] if file else [], (*self.columns, *extra), {})

    def refuse_nulls(self, dates: Column | None) -> None:
        """Every row needs its whole key, and a day in the column `dates`."""
        for column in self.key:
            self.refuse(f"{identifier(column.name)} IS NULL", f"the key column {column.name} is NULL")
        if dates:
            self.refuse(f"{identifier(dates.name)} IS NULL", f"the date column {dates.name} is NULL")
            self.refuse(
                f"{identifier(dates.name)}::DATE NOT BETWEEN {literal(date.min)} AND {literal(OPEN_END)} - 1",
                f"the date column {dates.name} is not before {OPEN_END} and in the common era",
            )

    def refuse(self, condition: str, cause: str) -> None:
        found = self._session.db.execute(
            f"SELECT {DAY.name}, count(*), min({self._show_key()}) FROM ({self.select()}) "
            f"WHERE {condition} GROUP BY 1 ORDER BY 1 LIMIT 1"
        ).fetchall()
        for day, rows, key in found:
            raise PartitaError(
                f"{cause} in {rows:,} of the rows of {self.name}/{day}, such as that of {key}",
                "Correct that day's data, or leave such rows out in a partitioned model and name it in `from`.",
            )

    def refuse_ties(self, rows: str, condition: str, tied_on: str, remedy: str) -> None:
        """`rows` is a table of `select_newest` rows, each with the day of the row before it as `_partita_before`."""
        found = self._session.db.execute(
            f"SELECT {DAY.name}, _partita_before, {self._show_key()} FROM {rows} WHERE {condition} ORDER BY ALL LIMIT 1"
        ).fetchall()
        for day, before, key in found:
            earlier = {day: "", date.min: "an earlier day and "}.get(before, f"{self.name}/{before} and ")
            days = f"{earlier}{self.name}/{day}"
            raise PartitaError(f"rows for the key {key} tie on {tied_on} but disagree, in {days}", remedy)

    def _show_key(self) -> str:
        shown = [
            f"{literal(name + ' ')} || coalesce(left({identifier(name)}::VARCHAR, 80), 'NULL')" for name, _ in self.key
        ]
        return f"concat_ws(', ', {', '.join(shown)})"


def listed(columns: Sequence[Column]) -> str:
    return ", ".join(identifier(column.name) for column in columns)


def select_newest(rows: str, group: str, order: Sequence[Column]) -> str:
    """The rows that were the greatest of their group on the day they came, with a `RANK` that tied rows share.

    No later day changes which these are. So a tie among them is refused however the days are loaded, and no other row
    need be kept.
    """
    ranking = ", ".join(f"{identifier(column.name)} NULLS FIRST" for column in order)
    if tuple(order) == (DAY,):
        return f"SELECT *, {DAY.name} AS {RANK} FROM ({rows})"
    return (
        f"FROM (SELECT *, rank() OVER (PARTITION BY {group} ORDER BY {ranking}) AS {RANK} FROM ({rows})) "
        f"QUALIFY {RANK} = max({RANK}) OVER (PARTITION BY {group} ORDER BY {DAY.name})"
    )


def history_of(base: Build | None) -> BuildFile | None:
    return base.keyed.history if base and base.keyed else None
