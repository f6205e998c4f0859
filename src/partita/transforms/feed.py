"""What both keyed kinds share: the periods that they read, which row of a key is the newest, and what they refuse."""

from collections.abc import Sequence
from datetime import date, timedelta

from partita.core.build import Build, BuildFile
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.partition import Partition, public_name
from partita.core.period import Period
from partita.core.schema import Column, Columns, unite
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.storage.periods import fetchable, is_repeated, read_period
from partita.storage.relations import PARTITION, select_files, select_placed
from partita.storage.session import DuckDBSession
from partita.storage.slices import OPEN_END
from partita.transforms.columns import find_column, find_date_column, may_repeat
from partita.transforms.text_order import find_misordered
from partita.transforms.timeline import digest_columns

WORKING_PREFIX = "_partita_"
DELIVERED = "_partita_day"
"""The `_partition` that delivered a row."""
HASH = "_partita_hash"
RANK = "_partita_rank"


class Feed:
    """The periods of `from` that one build reads: all of them, or those after its base."""

    def __init__(self, table: Table, spec: BuildSpec, base_columns: Columns, session: DuckDBSession) -> None:
        [seen] = spec.inputs
        self.name, self.builds, self._session = seen.table, seen.builds, session
        self._skips_as = table.name if public_name(table.name) == table.name else None
        self.grain = seen.grain or Grain.DAY
        self.resolution = Grain.HOUR if self.grain is Grain.HOUR else Grain.DAY
        """Of the keyed table's history. A longer period's rows hold from its first day."""
        self.delivered = Column(DELIVERED, self.grain.sql_type)
        self.never = f"'-infinity'::{self.delivered.type}"
        self.rows = sum(build.file.rows for build in seen.builds)
        self.rows_with_base = self.rows + (spec.base.rows_in if spec.base else 0)
        self.schemas = spec.base.keyed.schemas if spec.base and spec.base.keyed else ()
        self.columns = base_columns
        for build in seen.builds:
            assert build.period
            since = build.period if self.grain is self.resolution else Period(build.period.first_day)
            self._add_columns(since, build.file.columns)
        if not self.columns:
            self._add_columns(Period(date.min), seen.columns)
        self.key = tuple(self.column(name, "key") for name in table.model.key)
        self.order = tuple(
            self.delivered if name.lower() == PARTITION.name else self.column(name, "order_by")
            for name in table.model.order_by
        )

    def refuse_order_of_text(self, rows: str, ranked_first: Sequence[Column] = ()) -> None:
        """`rows` holds the feed's rows and their earlier rivals, with `DELIVERED`."""
        for place, text in enumerate(self.order):
            if text.type != "VARCHAR" or not self.builds:
                continue
            rivals = listed([*self.key, *ranked_first, *self.order[:place]])
            for key, winner, newest in find_misordered(self._session, rows, text, rivals, DELIVERED, self._show_key()):
                raise PartitaError(
                    f"{text.name} is text, so for the key {key}, {winner!r} would count as newer than {newest!r}",
                    f"Make it a number or a timestamptz in {self.name}. Split a version into its numbers.",
                )

    def _add_columns(self, since: Period, columns: Columns) -> None:
        if (united := unite([self.columns, columns])) != self.columns:
            self.columns = united
            self.schemas += ((since, digest_columns(united)),)
        for name, _ in columns:
            if name.lower().startswith(WORKING_PREFIX):
                raise PartitaError(f"the column name {name} is reserved", f"Rename it in {self.name}.")

    def column(self, name: str, setting: str) -> Column:
        return find_column(self.columns, name, setting, self.name)

    def date_column(self, name: str, setting: str) -> Column:
        return find_date_column(self.columns, name, setting, self.name)

    def select(self) -> str:
        """The united columns, then `DELIVERED`."""
        files, periods = [build.file for build in self.builds], [build.period for build in self.builds]
        return select_files(self._session.store, files, self.columns, {self.delivered: periods})

    def select_kept(self, file: BuildFile | None, *extra: Column) -> str:
        """A file of the base, if any, as the united columns, then `extra`, then `ROW_ID`."""
        return select_placed(self._session.store, file, (*self.columns, *extra))

    def refuse_nulls(self, dates: Column | None, grain: Grain) -> None:
        """Every row needs its whole key, and one period of that grain in the column `dates`."""
        for column in self.key:
            self.refuse(f"{identifier(column.name)} IS NULL", f"the key column {column.name} is NULL")
        if dates is None:
            return
        name = identifier(dates.name)
        self.refuse(f"{name} IS NULL", f"the date column {dates.name} is NULL")
        # An hour is found among its neighbouring days, in any zone.
        margin = timedelta(3 if grain is Grain.HOUR else 0)
        first, end = date.min + margin, OPEN_END - margin
        era = f"from {first} on" if margin else "in the common era"
        self.refuse(
            f"{name}::DATE NOT BETWEEN {literal(first)} AND {literal(end)} - 1",
            f"the date column {dates.name} is not before {end} and {era}",
        )
        if may_repeat(dates, grain):
            self.refuse(
                is_repeated(name),
                f"the date column {dates.name} has no time zone, and names an hour that clocks show twice",
                "Make it a timestamptz, with each time's offset.",
            )

    def refuse(self, condition: str, cause: str, remedy: str = "") -> None:
        found = self._session.db.execute(
            f"SELECT {fetchable(DELIVERED, self.grain)}, count(*), min({self._show_key()}) FROM ({self.select()}) "
            f"WHERE {condition} GROUP BY 1 ORDER BY 1 LIMIT 1"
        ).fetchall()
        for period, rows, key in found:
            raise PartitaError(
                f"{cause} in {rows:,} of the rows of {self._show_partition(period)}, such as that of {key}",
                remedy
                or f"Correct that {self.grain}'s data, "
                "or leave such rows out in a partitioned model and name it in `from`."
                + self._way_on(period),
            )

    def refuse_ties(self, rows: str, condition: str, tied_on: str, remedy: str) -> None:
        """`rows` is a table of `select_newest` rows, each with `DELIVERED` of the one before as `_partita_before`."""
        periods = ", ".join(fetchable(name, self.grain) for name in (DELIVERED, "_partita_before"))
        found = self._session.db.execute(
            f"SELECT {periods}, {self._show_key()} FROM {rows} WHERE {condition} ORDER BY ALL LIMIT 1"
        ).fetchall()
        for period, before, key in found:
            earlier = f"an earlier {self.grain}" if before is None else self._show_partition(before)
            places = " and ".join(dict.fromkeys([earlier, self._show_partition(period)]))
            raise PartitaError(
                f"rows for the key {key} tie on {tied_on} but disagree, in {places}", remedy + self._way_on(period)
            )

    def _way_on(self, fetched: date | int) -> str:
        if not self._skips_as:
            return ""
        skip = Partition(self._skips_as, read_period(fetched, self.grain, self._session.timezone))
        return f" To go on without that {self.grain}'s rows, run `partita skip {skip.arguments} --reason ...`."

    def _show_partition(self, fetched: date | int) -> str:
        return f"{self.name}/{read_period(fetched, self.grain, self._session.timezone)}"

    def _show_key(self) -> str:
        shown = [
            f"{literal(name + ' ')} || coalesce(left({identifier(name)}::VARCHAR, 80), 'NULL')" for name, _ in self.key
        ]
        return f"concat_ws(', ', {', '.join(shown)})"


def listed(columns: Sequence[Column]) -> str:
    return ", ".join(identifier(column.name) for column in columns)


def select_newest(rows: str, group: str, order: Sequence[Column]) -> str:
    """The rows that were the greatest of their group when they came, with a `RANK` that tied rows share.

    No later period changes which these are. So a tie among them is refused however the feed is loaded, and no other
    row need be kept.
    """
    ranking = ", ".join(f"{identifier(column.name)} NULLS FIRST" for column in order)
    if [column.name for column in order] == [DELIVERED]:
        return f"SELECT *, {DELIVERED} AS {RANK} FROM ({rows})"
    return (
        f"FROM (SELECT *, rank() OVER (PARTITION BY {group} ORDER BY {ranking}) AS {RANK} FROM ({rows})) "
        f"QUALIFY {RANK} = max({RANK}) OVER (PARTITION BY {group} ORDER BY {DELIVERED})"
    )


def history_of(base: Build | None) -> BuildFile | None:
    return base.keyed.history if base and base.keyed else None
