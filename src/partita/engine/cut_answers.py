"""The answers of a database or API that must not replace the kept ones, as a purge may have cut them.

`cut_periods.py` goes by published rows. This is for periods with none, and for one that is only asked for more.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from partita.core.build import BuildFile
from partita.core.delivery import Delivery
from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import Scan, TableSnapshot
from partita.engine.context import Run
from partita.engine.purges import Purge, has_lost_its_first, has_order, is_mostly_lost, lost_first_rows, ordering_column
from partita.engine.row_sets import RowSets, candidate_ids, read_again, undated_columns
from partita.pipeline.spec import Table
from partita.planning.late_periods import LatePeriods
from partita.planning.state import State
from partita.storage.session import DuckDBSession, open_session

_ANY_NUMBER = 2**62


def without_cuts(table: Table, state: State, answers: Sequence[Delivery], is_plain: bool, run: Run) -> list[Delivery]:
    """`is_plain` if nothing has named their periods."""
    source, snapshot = table.source, state.table(table.name)
    if not (source and table.is_partitioned) or source.path or source.capture:
        return list(answers)
    stalled = LatePeriods(table, snapshot, state.calendar[table.name]).before_stall if is_plain else None
    replacing = (each.period for each in answers if each.period and _replaces_answer(table, snapshot, each))
    if not (suspects := [period for period in replacing if period == stalled or _is_unguarded(snapshot, period)]):
        return list(answers)
    left_out = set()
    with open_session(run.workspace.context) as session:
        compared = _Answers(table, snapshot, answers, session)
        for period in suspects:
            if not (files := compared.if_shrunk(period)):
                continue
            if period == stalled:
                left_out.add(period)
            elif compared.is_cut(period, *files):
                outcome = "What is left is taken."
                if not (run.scope.picked and run.scope.picked.is_only(period)):
                    left_out.add(period)
                    outcome = f"Its earlier answer is kept. `partita run --date {period}` takes what is left."
                loss = f"the source has {files[1].rows:,} of the {files[0].rows:,} rows that it gave, as after a purge"
                run.log.warnings.append(f"{Partition(table.name, period)}: {loss}. {outcome}")
    return [each for each in answers if each.period not in left_out]


def _replaces_answer(table: Table, snapshot: TableSnapshot, answer: Delivery) -> bool:
    """Another one to the same request, given when the period was over."""
    kept = snapshot.deliveries.newest.get(answer.period)
    is_changed = kept is not None and kept.digest not in ("", answer.digest)
    return bool(kept and is_changed and not kept.early and kept.settings == table.fetch_settings)


def _is_unguarded(snapshot: TableSnapshot, period: Period) -> bool:
    head, kept = snapshot.head(period), snapshot.deliveries.newest[period]
    return not (head.latest and head.latest.file.rows) and kept.digest not in head.rejected_deliveries


def _union(rows: RowSets, files: Iterable[BuildFile]) -> str:
    return f"({' UNION ALL '.join([rows.stored([]), *map(rows.scratch, files)])})"


class _Answers:
    def __init__(
        self, table: Table, snapshot: TableSnapshot, answers: Sequence[Delivery], session: DuckDBSession
    ) -> None:
        assert table.source is not None
        self._table, self._source, self._session = table, table.source, session
        self._old = {period: each.as_delivery() for period, each in snapshot.deliveries.newest.items()}
        self._new = {each.period: each for each in answers}
        self._purge = Purge(table, replace(snapshot, scan=Scan(self._old | self._new)), ())
        self._column = ordering_column(table.source) or next(iter(table.source.columns))

    def if_shrunk(self, period: Period) -> tuple[BuildFile, BuildFile] | None:
        """One column of the kept answer and of the new one. Any other may be what the period has failed on."""
        old, new = (self._read([self._column], [each[period]]).get(period) for each in (self._old, self._new))
        if old and not self._new[period].digest:
            new = old._replace(rows=0)
        return (old, new) if old and new and new.rows < old.rows else None

    def is_cut(self, period: Period, old: BuildFile, new: BuildFile) -> bool:
        is_reached = self._purge.has_reached(period) or self._is_drained(period.shift(-1, self._session.timezone))
        if not new.rows:
            is_cut = True
        elif self._column == ordering_column(self._source) and has_order(self._source, self._column, period):
            first = lost_first_rows(self._column, old, new, self._session)
            is_cut = is_reached and (first > 0 or is_mostly_lost(old, new))
            is_cut = is_cut or has_lost_its_first(first, old, new, self._purge.is_oldest(period))
        else:
            is_cut = is_reached
        return is_cut and not self._has_moved(period)

    def _is_drained(self, period: Period) -> bool:
        files = self.if_shrunk(period) if period in self._old and period in self._new else None
        return files is not None and is_mostly_lost(*files)

    def _has_moved(self, period: Period) -> bool:
        """By their values or, as a row may be edited on its way, by an id that no two rows share."""
        if self._have_turned_up(period, RowSets(undated_columns(self._source), self._session)):
            return True
        return any(
            self._have_turned_up(period, ids)
            and not any(ids.has_repeats(_union(ids, files.values())) for files in self._changed_files)
            for ids in candidate_ids(self._source, self._session)
        )

    def _have_turned_up(self, period: Period, rows: RowSets) -> bool:
        """Whether the lost rows are all in other periods now, and are not all common ones."""
        old, new = self._changed_files

        def select(files: dict[PartitionKey, BuildFile], is_own: bool) -> str:
            return _union(rows, (file for key, file in files.items() if (key == period) == is_own))

        lost = f"({select(old, True)} EXCEPT ALL {select(new, True)})"
        # The first is quick where a purge has emptied many periods.
        gains = select(new, False), f"({select(new, False)} EXCEPT ALL {select(old, False)})"
        if any(rows.exists(f"{lost} EXCEPT ALL {each}") for each in gains):
            return False
        return rows.exists(f"{lost} EXCEPT {select(new, True)} EXCEPT {select(old, False)}")

    @cached_property
    def _changed_files(self) -> list[dict[PartitionKey, BuildFile]]:
        """As they were and as they are. A few unchanged periods show which rows are common."""
        changed = [key for key, new in self._new.items() if key not in self._old or self._old[key].digest != new.digest]
        periods = {*changed, *list(self._new)[:3]}
        sides = ([each[key] for key in periods if key in each] for each in (self._old, self._new))
        return [self._read(list(self._source.columns), side) for side in sides]

    def _read(self, names: Sequence[str], answers: Sequence[Delivery]) -> dict[PartitionKey, BuildFile]:
        """Without the rows that do not fit those columns."""
        columns = {name: self._source.columns[name] for name in names}
        source = self._source.model_copy(update={"columns": columns, "bad_rows": _ANY_NUMBER})
        return read_again(replace(self._table, source=source), [each for each in answers if each.digest], self._session)
