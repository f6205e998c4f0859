"""Windows and filters that reach past `lookback`, over a date that no setting ties to its table's periods.

Each delivery might bring its own history, so the SQL alone proves nothing. The rows do, if they all lie in the period
that they came for, and so do those of the partition just before the ones that the model sees.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, islice, product

from partita.core.build import Build, Input
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey, Period
from partita.core.schema import Column
from partita.core.snapshot import TableSnapshot
from partita.jobs import BuildSpec, DoubtfulWindow
from partita.pipeline.lookback import check_lookback
from partita.pipeline.spec import Table
from partita.pipeline.sql_inputs import Origin, may_read_other_days
from partita.pipeline.sql_parser import SqlError
from partita.pipeline.sql_scopes import Models, TooComplexError
from partita.storage.session import DuckDBSession
from partita.transforms.date_joins import looked_up_by_date
from partita.transforms.input_dates import dates_its_rows, named_dates, picks_by_partition
from partita.transforms.latest_rows import looked_up
from partita.transforms.long_reach import may_compute_reach, may_look_up_reach
from partita.transforms.named_counts import counted_distances, rows_before
from partita.transforms.next_rows import may_take_next_event
from partita.transforms.open_windows import may_need_all_rows

_REACHES_BACK = re.compile(r"\.(rolling|shift|diff|pct_change|ewm)\(|\b(date|start|end)\b")
_HISTORY_PERIODS, _HISTORY_PARTITIONS, _HISTORY_ROWS = 400, 100, 1_000_000
_DISTANT_ROWS = 20_000_000
_Names = frozenset[tuple[str, str]]


class WindowDoubts:
    def __init__(self, table: Table, tables: Mapping[str, Table], zone: str) -> None:
        self._table, self._tables, self._zone = table, tables, zone
        self._is_doubtful_sql = may_read_other_days(table) and not picks_by_partition(table)
        modules = table.python.modules.values() if table.python else ()
        self._may_reach_back = table.is_partitioned and any(_REACHES_BACK.search(module.text) for module in modules)
        self._may_reach_back |= may_compute_reach(table)
        self._errors: dict[tuple[_Names, _Names], SqlError | None] = {}

    def add_to(self, spec: BuildSpec, snapshot_of: Callable[[str], TableSnapshot]) -> BuildSpec:
        lengthened = partial(self._lengthened, spec.period, snapshot_of)
        may_reach_back = self._may_reach_back or may_look_up_reach(self._table, spec.inputs)
        if may_reach_back or counted_distances(self._table, spec.inputs):
            longer = tuple(lengthened(seen) or seen for seen in spec.inputs)
            spec = spec if longer == spec.inputs else replace(spec, longer_inputs=longer)
        is_open = may_need_all_rows(self._table, spec.inputs)
        has_window = is_open or rows_before(self._table, spec.inputs)
        latest = looked_up(self._table, spec.inputs) | looked_up_by_date(self._table, spec.inputs, self._tables)
        for seen in (each for each in spec.inputs if has_window or each.table in latest):
            unseen = self._unseen(spec.period, seen, -1, snapshot_of)
            if (history := _latest_of(seen, islice(unseen, _HISTORY_PARTITIONS), _HISTORY_ROWS)).builds:
                spec = replace(spec, histories=(*spec.histories, history))
            if is_open and (distant := _latest_of(seen, unseen, _DISTANT_ROWS)).builds:
                spec = replace(spec, distant_histories=(*spec.distant_histories, distant))
        if may_take_next_event(self._table, spec.inputs):
            samples = (self._sample(spec.period, seen, snapshot_of) for seen in spec.inputs)
            spec = replace(spec, samples=tuple(each for each in samples if each.builds))
        inputs = spec.inputs if self._is_doubtful_sql else ()
        return replace(spec, doubtful_windows=tuple(self._find(inputs, lengthened)))

    def _periods_beside(self, seen: Input, own: PartitionKey = None, step: int = -1) -> Iterator[Period]:
        """Those of another table before or after the ones that the model sees, or else `own`, nearest first."""
        if not seen.grain or seen.table == self._table.name:
            return
        end = 0 if step < 0 else -1
        period = seen.builds[end].period if seen.builds else own and own.overlapping(seen.grain, self._zone)[end]
        while period:
            yield (period := period.shift(step, self._zone))

    def _unseen(
        self, own: PartitionKey, seen: Input, step: int, snapshot_of: Callable[[str], TableSnapshot]
    ) -> Iterator[Build]:
        """Its partitions with rows in those periods."""
        for period in islice(self._periods_beside(seen, own, step), _HISTORY_PERIODS):
            build = snapshot_of(seen.table).head(period).latest
            if build and build.file.rows and set(seen.columns) <= set(build.file.columns):
                yield build

    def _sample(self, own: PartitionKey, seen: Input, snapshot_of: Callable[[str], TableSnapshot]) -> Input:
        builds = (build for step in (-1, 1) for build in self._unseen(own, seen, step, snapshot_of))
        return replace(seen, builds=tuple(islice(builds, 1)))

    def _lengthened(self, own: PartitionKey, snapshot_of: Callable[[str], TableSnapshot], seen: Input) -> Input | None:
        """With the last partition that has rows in the period before those that the model sees."""
        if not own:
            return None
        start = own.shift(-self._table.model.lookback - 1, self._zone).bounds(self._zone)[0].timestamp()
        for period in self._periods_beside(seen):
            if (before := snapshot_of(seen.table).head(period).latest) and before.file.rows:
                return replace(seen, builds=(before, *seen.builds))
            if period.bounds(self._zone)[0].timestamp() <= start:
                break
        return None

    def _find(self, inputs: Sequence[Input], lengthened: Callable[[Input], Input | None]) -> Iterator[DoubtfulWindow]:
        dates = [(seen, column) for seen in inputs if seen.grain for column in named_dates(self._table, seen)]
        # A join of two tables may need the time of each.
        pairs = [(one, other) for one, other in combinations(dates, 2) if one[0] is not other[0]]
        timed = {seen.table for seen, column in dates if column.type != "DATE"}
        days = [[(seen, column)] for seen, column in dates if column.type == "DATE" and seen.table in timed]
        for times, others in product([(), *combinations(dates, 1), *pairs], [[], *days]):
            error = self._error(_names(times), _names(others)) if times or others else None
            if not error or not (sql := self._table.sql):
                continue
            columns = [_column_rows(lengthened(seen), column) for seen, column in (*times, *others)]
            if len(rows := tuple(filter(None, columns))) == len(columns):
                where = Origin(sql.file, sql.line_label).at(error.line)
                yield DoubtfulWindow(rows[: len(times)], rows[len(times) :], error.cause, error.remedy, where)

    def _error(self, times: _Names, others: _Names) -> SqlError | None:
        if not times.isdisjoint(others):
            return None
        if (key := (times, others)) not in self._errors:
            self._errors[key] = None
            try:
                with suppress(TooComplexError, RecursionError):
                    for scope in Models(self._tables, times, others).scopes(self._table):
                        check_lookback(scope)
            except SqlError as error:
                self._errors[key] = error
        return self._errors[key]


def _latest_of(seen: Input, unseen: Iterator[Build], most_rows: int) -> Input:
    builds: list[Build] = []
    for build in unseen:
        builds.append(build)
        if (most_rows := most_rows - build.file.rows) < 0:
            break
    return replace(seen, builds=tuple(reversed(builds)))


def _column_rows(rows: Input | None, column: Column) -> Input | None:
    return replace(rows, columns=(column,)) if rows and column in rows.builds[0].file.columns else None


def _names(columns: Sequence[tuple[Input, Column]]) -> _Names:
    return frozenset((seen.table, column.name.lower()) for seen, column in columns)


def refuse_short_windows(doubts: Sequence[DoubtfulWindow], session: DuckDBSession) -> None:
    def is_own_period(rows: Input) -> bool | None:
        is_intact = session.store.is_intact(*rows.builds[0].file.keys)
        return dates_its_rows(rows, rows.columns[0].name, session) if is_intact else None

    for times, other_dates, cause, remedy, where in doubts:
        if all(map(is_own_period, times)) and all(is_own_period(rows) is False for rows in other_dates):
            facts = [f"each {rows.grain} of {rows.table} has only its own {rows.columns[0].name}" for rows in times]
            facts += [f"the {rows.columns[0].name} of {rows.table} is not its {rows.grain}" for rows in other_dates]
            raise PartitaError(", and ".join((cause, *facts)), remedy, where)
