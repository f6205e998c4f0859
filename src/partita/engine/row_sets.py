"""Builds as sets of rows, for telling which rows have come, gone or moved."""

from collections.abc import Container, Iterable, Mapping, Sequence

from partita.core.build import Build, BuildFile
from partita.core.column_names import ID
from partita.core.delivery import Delivery
from partita.core.period import PartitionKey
from partita.core.schema import Columns
from partita.core.snapshot import TableSnapshot
from partita.core.sql import identifier
from partita.engine.build_job import produce
from partita.jobs import BuildSpec
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.storage.relations import PLACE, scan, select_files
from partita.storage.session import DuckDBSession
from partita.storage.store import raw_key


class RowSets:
    """Writes SELECTs of the named columns. As text, since periods of different versions may differ in their types."""

    def __init__(self, names: Iterable[str], session: DuckDBSession) -> None:
        self._names = list(names)
        self._session = session

    def stored(self, builds: Iterable[Build | None], numbered: bool = False) -> str:
        """Damaged files are left out, unless `with_damaged_read_again` has replaced them.

        If `numbered`, each row also has its build's `place` among them."""
        store, selects = self._session.store, [self.select("range(0)", (), "0" if numbered else "")]
        by_schema: dict[Columns, dict[int, BuildFile]] = {}
        for place, build in enumerate(builds):
            if build and not build.file.sha256:
                selects.append(self.select(scan(build.file.key), build.file.columns, str(place) if numbered else ""))
            elif build and store.is_intact(*build.file.keys):
                by_schema.setdefault(build.file.columns, {})[place] = build.file
        for schema, files in by_schema.items():
            rows = select_files(store, [*files.values()], schema, {PLACE: [*files]} if numbered else {})
            selects.append(self.select(f"({rows})", schema, PLACE.name if numbered else ""))
        return f"({' UNION ALL '.join(selects)})"

    def gained(self, new: Build, old: Build | None) -> str:
        return f"({self.stored([new])} EXCEPT {self.stored([old])})"

    def scratch(self, file: BuildFile) -> str:
        return f"({self.select(scan(file.key), file.columns)})"

    def select(self, rows: str, columns: Columns, place: str = "") -> str:
        present = {column.name.lower() for column in columns}
        values = [identifier(name) if name.lower() in present else "NULL" for name in self._names]
        fields = [f"{value}::VARCHAR AS c{number}" for number, value in enumerate(values)]
        fields += [f"{place} AS place"] if place else []
        return f"SELECT {', '.join(['true AS present', *fields])} FROM {rows}"

    def exists(self, select: str) -> bool:
        return bool(self._session.db.execute(f"SELECT 1 FROM ({select}) LIMIT 1").fetchall())

    def has_repeats(self, rows: str) -> bool:
        return self.exists(f"SELECT *, count(*) FROM {rows} GROUP BY ALL HAVING count(*) > 1")


class IdSets(RowSets):
    """The values of an id or a key. A NULL tells no row from another."""

    def select(self, rows: str, columns: Columns, place: str = "") -> str:
        return f"SELECT * FROM ({super().select(rows, columns, place)}) WHERE COLUMNS(*) IS NOT NULL"


class _KeySets(IdSets):
    """A declared `key` still tells rows apart after a few repeats have been accepted."""

    def has_repeats(self, rows: str) -> bool:
        keys = f"SELECT *, count(*) AS copies FROM {rows} GROUP BY ALL"
        return self.exists(f"SELECT 1 FROM ({keys}) HAVING 2 * sum(copies) FILTER (copies > 1) >= sum(copies)")


def shared_columns(*builds: Build) -> set[str]:
    return set.intersection(*({column.name.lower() for column in build.file.columns} for build in builds))


def undated_columns(source: SourceSettings) -> list[str]:
    """The date is what a move changes."""
    return [name for name in source.columns if name != source.date_column]


def identifier_columns(source: SourceSettings) -> list[str]:
    """Those named like an id, and a `key` of one column."""
    return [name for name in undated_columns(source) if ID.search(name) or (name,) == source.key]


def candidate_keys(source: SourceSettings) -> list[tuple[str, ...]]:
    """One that is also unique tells a row that was edited as it moved."""
    is_compound = len(source.key) > 1 and source.date_column not in source.key
    return [*((name,) for name in identifier_columns(source)), *([source.key] if is_compound else [])]


def candidate_ids(source: SourceSettings, session: DuckDBSession) -> list[IdSets]:
    return [(_KeySets if key == source.key else IdSets)(key, session) for key in candidate_keys(source)]


def read_again(table: Table, deliveries: Sequence[Delivery], session: DuckDBSession) -> dict[PartitionKey, BuildFile]:
    """Scratch files with the rows that today's code reads from raw, for the deliveries that it can read."""
    kept = [each for each in deliveries if all(session.store.exists(raw_key(part.sha256)) for part in each.parts)]
    results = produce(table, [BuildSpec(each.period, each) for each in kept], session)
    return {each.period: each.file for each in results if isinstance(each, Build)}


def with_damaged_read_again(
    builds: Mapping[PartitionKey, Build],
    periods: Iterable[PartitionKey],
    table: Table,
    snapshot: TableSnapshot,
    session: DuckDBSession,
    also: Container[PartitionKey] = (),
) -> dict[PartitionKey, Build]:
    """The builds, with a scratch file for each of a source's `periods` that is damaged, or `also` to be read again."""
    deliveries = [
        Delivery(period, "", delivery.parts)
        for period in builds.keys() & periods
        if (delivery := snapshot.deliveries.behind(builds[period]))
        and (period in also or not session.store.is_intact(*builds[period].file.keys))
    ]
    files = read_again(table, deliveries, session) if deliveries else {}
    return {period: build._replace(file=files.get(period, build.file)) for period, build in builds.items()}
