"""Windows and filters that reach past `lookback`, over a date that no setting ties to its table's periods.

Each delivery might bring its own history, so the SQL alone proves nothing. The rows do, if they all lie in the period
that they came for, and so do those of the partition just before the ones that the model sees.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from partita.core.build import Input
from partita.core.errors import PartitaError
from partita.core.snapshot import TableSnapshot
from partita.core.sql import identifier
from partita.jobs import DoubtfulWindow
from partita.pipeline.column_use import column_use
from partita.pipeline.lookback import check_lookback
from partita.pipeline.spec import Table
from partita.pipeline.sql_inputs import Origin, may_read_other_days
from partita.pipeline.sql_parser import SqlError
from partita.pipeline.sql_scopes import Models, TooComplexError
from partita.storage.periods import period_start
from partita.storage.relations import PARTITION, select_input
from partita.storage.session import DuckDBSession
from partita.transforms.columns import is_date_type


class WindowDoubts:
    def __init__(self, table: Table, tables: Mapping[str, Table], zone: str) -> None:
        self._table, self._tables, self._zone = table, tables, zone
        names = column_use(table).names if may_read_other_days(table) else frozenset()
        # A model that names `_partition` tells deliveries from dates itself.
        self._names = frozenset() if PARTITION.name in names else names
        self._errors: dict[tuple[str, str], SqlError | None] = {}

    def _columns(self, seen: Input) -> list[str]:
        """Those by which the model would reach too far."""
        if not (self._names and seen.grain and seen.builds) or seen.table == self._table.name:
            return []
        named = (name for name, type_ in seen.columns if name.lower() in self._names and is_date_type(type_))
        return [name for name in named if self._error(seen.table, name)]

    def find(self, seen: Input, snapshot: TableSnapshot) -> Iterator[DoubtfulWindow]:
        if not (names := self._columns(seen)):
            return
        first, sql = seen.builds[0].period, self._table.sql
        assert first is not None
        assert sql is not None
        if (before := snapshot.head(first.shift(-1, self._zone)).latest) is None:
            return
        for name in names:
            column = next(each for each in seen.columns if each.name == name)
            if before.file.rows and column in before.file.columns and (error := self._error(seen.table, name)):
                rows = replace(seen, builds=(before, *seen.builds), columns=(column,))
                where = Origin(sql.file, sql.line_label).at(error.line)
                yield DoubtfulWindow(rows, name, error.cause, error.remedy, where)

    def _error(self, table: str, column: str) -> SqlError | None:
        if (key := (table, column.lower())) not in self._errors:
            self._errors[key] = None
            try:
                with suppress(TooComplexError, RecursionError):
                    for scope in Models(self._tables, key).scopes(self._table):
                        check_lookback(scope)
            except SqlError as error:
                self._errors[key] = error
        return self._errors[key]


def refuse_short_windows(doubts: Sequence[DoubtfulWindow], session: DuckDBSession) -> None:
    for rows, name, cause, remedy, where in doubts:
        assert rows.grain is not None
        if not session.store.is_intact(*rows.builds[0].file.keys):
            continue
        [(periods, is_dated)] = session.db.execute(
            f"SELECT count(DISTINCT {PARTITION.name}), "
            f"bool_and({period_start(identifier(name), rows.grain)} = {PARTITION.name}) "
            f"FROM ({select_input(session.store, rows, with_partition=True)}) WHERE {identifier(name)} IS NOT NULL"
        ).fetchall()
        if is_dated and periods > 1:
            raise PartitaError(f"{cause}, and each {rows.grain} of {rows.table} has only its own {name}", remedy, where)
