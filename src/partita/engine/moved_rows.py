"""Keeps a row that a delivery moves between periods from being published in both, or in neither."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from partita.core.build import Build, BuildFile
from partita.core.delivery import Delivery
from partita.core.period import PartitionKey, Period, describe_periods
from partita.core.snapshot import TableSnapshot
from partita.engine.file_moves import FileMoves
from partita.engine.row_sets import RowSets, candidate_ids, read_again, undated_columns, with_damaged_read_again
from partita.jobs import FetchJob
from partita.pipeline.spec import Table
from partita.planning.closed import explain_closed_move
from partita.planning.status import PartitionState, RebuildReason, Statuses
from partita.storage.session import DuckDBSession, ExecutionContext, open_session
from partita.storage.store import raw_key

_LOST_PERIODS_COMPARED = 31
"""A source that keeps only its recent periods has lost all the others, and those it lost last are the newest."""


def refuse_moved_rows(
    table: Table,
    snapshot: TableSnapshot,
    before: Statuses,
    passed: Mapping[PartitionKey, Build],
    withdrawn: Collection[PartitionKey],
    is_feed: bool,
    folder: Path,
    context: ExecutionContext,
) -> dict[PartitionKey, str]:
    """The periods among those that `passed` which cannot be published without another, and why."""
    assert table.source is not None
    changed = {
        period: build
        for period, build in passed.items()
        if not (old := before[period].published) or old.fingerprint.delivery != build.fingerprint.delivery
    }
    left = {
        period: each
        for period, each in before.items()
        if period
        and not each.inputs.has_no_data
        # One that has vanished keeps its rows also where new code has rebuilt it.
        and (each.inputs.has_vanished or (period not in passed and each.own_reason is RebuildReason.SOURCE))
    }
    # Their loss is accepted, but a hold or the run's dates keep their rows published.
    emptied = [
        period
        for period, each in before.items()
        if period
        and period not in withdrawn
        and each.published
        and each.inputs.has_no_data
        and each.own_reason is RebuildReason.SOURCE
    ]
    unbuilt = [
        period
        for period, each in before.items()
        if period and period not in passed and each.own_reason is RebuildReason.MISSING
    ]
    unbuilt = [
        period
        for period in unbuilt
        if before[period].inputs.delivery_digest and before[period].state is not PartitionState.SKIPPED
    ]
    if not changed or not (left or emptied or (unbuilt and any(before[period].published for period in changed))):
        return {}
    lost = [
        period for period, each in left.items() if each.inputs.has_vanished and each.state is not PartitionState.SKIPPED
    ]
    lost, emptied = lost[-_LOST_PERIODS_COMPARED:], emptied[-_LOST_PERIODS_COMPARED:]
    behind = [period for period, each in left.items() if not each.inputs.has_vanished]
    published = {period: each.published for period, each in before.items() if each.published}
    with open_session(context) as session:
        published = with_damaged_read_again(published, [*changed, *lost, *emptied, *behind], table, snapshot, session)
        rows = _Comparison(table, snapshot, published, changed, session)
        for period in reversed(lost):
            if rows.has_left_a_gap(period) or rows.has_moved_whole(period) or rows.has_passed_on_its_ids(period):
                return dict.fromkeys(changed, _explain_loss(table, period))
            if table.source.date_column and not is_feed and rows.has_passed_on_an_id(period):
                return dict.fromkeys(changed, _explain_part_moved(table, period))
            if not is_feed and rows.has_been_cut_anew(period):
                return dict.fromkeys(changed, _explain_new_cut(table, period))
            if rows.has_taken_a_row(period):
                return dict.fromkeys(changed, _explain_cut(table, period))
        for period in reversed(emptied):
            may_have_moved = rows.grow() and rows.has_left_a_gap(period)
            if may_have_moved or rows.has_moved_whole(period) or rows.has_passed_on_its_ids(period):
                return dict.fromkeys(changed, _explain_lag(table, snapshot, [period]))
        behind += unbuilt if rows.lose_any else []
        if periods := rows.trade_with(sorted(behind), FetchJob(context, table, folder, ())):
            return dict.fromkeys(changed, _explain_lag(table, snapshot, periods))
    return {}


class _Comparison:
    """Compares the changed periods' rows with those of others, without the date, which is what a move changes."""

    def __init__(
        self,
        table: Table,
        snapshot: TableSnapshot,
        published: Mapping[PartitionKey, Build],
        changed: Mapping[PartitionKey, Build],
        session: DuckDBSession,
    ) -> None:
        assert table.source is not None
        self._table, self._source, self._snapshot, self._session = table, table.source, snapshot, session
        self._published, self._changed = published, changed
        self._rows = RowSets(undated_columns(table.source), session)
        self._places = {place for period in changed for place in self._places_on(period)}
        self._new, self._old = self._rows.stored(changed.values()), self._published_rows(changed)
        replaced = [(self._published[period], build) for period, build in changed.items() if period in self._published]
        self._growths = [new.file.rows - old.file.rows for old, new in replaced]

    def has_left_a_gap(self, period: Period) -> bool:
        """A file that drops its oldest periods is normal. One that drops a later period has probably moved its rows."""
        kept = self._snapshot.deliveries.by_id[self._published[period].delivery_id or 0]
        places = self._places & {part.location for part in kept.parts}
        earlier = (other for other in self._snapshot.delivered if other and other < period)
        return bool(places and self._source.path) and any(places & self._places_on(other) for other in earlier)

    def has_moved_whole(self, period: Period) -> bool:
        """Rows that other periods have too are no sign of a move."""
        own = self._published_rows([period])
        if self._rows.exists(f"{own} EXCEPT ALL ({self._new} EXCEPT ALL {self._old})"):
            return False
        return self._rows.exists(f"{own} EXCEPT {self._published_rows(self._published.keys() - {period})}")

    def has_passed_on_its_ids(self, period: Period) -> bool:
        return self._has_passed_on(period, lambda ids, own, gained: not ids.exists(f"{own} EXCEPT ALL {gained}"))

    def has_passed_on_an_id(self, period: Period) -> bool:
        return self._has_passed_on(period, lambda ids, own, gained: ids.exists(f"{own} INTERSECT {gained}"))

    def _has_passed_on(self, period: Period, are_among: Callable[[RowSets, str, str], bool]) -> bool:
        """Rows that were edited as they moved are told by an id, if no two published rows share one."""
        for ids in candidate_ids(self._source, self._session) if len(self._published) > 1 else ():
            own, new = ids.stored(self._builds([period])), ids.stored(self._changed.values())
            gained = f"({new} EXCEPT ALL {ids.stored(self._builds(self._changed))})"
            have_moved = ids.exists(own) and are_among(ids, own, gained)
            if have_moved and not ids.has_repeats(new) and not ids.has_repeats(ids.stored(self._published.values())):
                return True
        return False

    def has_been_cut_anew(self, period: Period) -> bool:
        """Whether new settings, such as a timezone, put one of its rows, date and all, in a changed period."""
        kept = self._snapshot.deliveries.behind(self._published[period])
        if not (kept and self._source.date_column) or kept.settings.cut == self._table.fetch_settings.cut:
            return False
        rows = RowSets(self._source.columns, self._session)
        return rows.exists(f"{rows.stored(self._builds([period]))} INTERSECT {rows.stored(self._changed.values())}")

    def has_taken_a_row(self, period: Period) -> bool:
        """Whether what is left of a cut period, which stays unpublished, has a row that the changed ones lose."""
        remains = self._snapshot.delivered.get(period)
        if not (remains and remains.digest and self._source.date_column and self.lose_any):
            return False
        read = read_again(self._table, [Delivery(period, "", remains.parts)], self._session)
        return period in read and self._takes(period, read[period])

    def grow(self) -> bool:
        return max(self._growths, default=0) > 0

    @cached_property
    def lose_any(self) -> bool:
        return self._rows.exists(f"{self._old} EXCEPT ALL {self._new}")

    def trade_with(self, periods: Sequence[Period], job: FetchJob) -> list[Period]:
        """Those of these unpublished deliveries that give a row to a changed period, or take one from it."""
        trades: Callable[[Period, BuildFile | None], bool] = self._trades
        if periods and not self._source.date_column:
            moves = FileMoves(self._source, self._published, self._changed, self._session)
            periods, trades = list(filter(moves.may_trade, periods)), moves.trades
        if not periods:
            return []
        self._keep_files(periods, job)
        deliveries = [Delivery(period, "", self._snapshot.delivered[period].parts) for period in periods]
        read = read_again(self._table, deliveries, self._session)
        return [period for period in periods if trades(period, read.get(period))]

    def _keep_files(self, periods: Sequence[Period], job: FetchJob) -> None:
        """Raw lacks those of the periods that the run does not cover. No delivery is recorded, so none gets built."""
        from partita.sources.files.fetch import fetch_files

        scanned, store = self._snapshot.scan.deliveries or {}, self._session.store
        found = [scanned[period] for period in periods if period in scanned]
        if unkept := tuple(each for each in found if not all(store.exists(raw_key(p.sha256)) for p in each.parts)):
            fetch_files(replace(job, periods=tuple(each.period for each in unkept), scanned=unkept))

    def _trades(self, period: Period, now: BuildFile | None) -> bool:
        old, gained = self._published_rows([period]), f"({self._new} EXCEPT ALL {self._old})"
        shares_a_file = bool(self._places & self._places_on(period))
        if any(self._trades_an_id(ids, period, now) for ids in candidate_ids(self._source, self._session)):
            return True
        if now is None:
            # Its rows cannot be read, so any of them may have left, and any may have come.
            return self._rows.exists(f"{old} INTERSECT {gained}") or (
                shares_a_file and min(self._growths, default=0) < 0
            )
        new = self._rows.scratch(now)
        if self._rows.exists(f"({old} EXCEPT ALL {new}) INTERSECT {gained}") or self._takes(period, now):
            return True
        # A row with no id may be edited as it moves. Then one published period shrinks as another grows.
        growth = now.rows - self._published[period].file.rows if period in self._published else 0
        return shares_a_file and any(growth * other < 0 for other in self._growths)

    def _takes(self, period: Period, now: BuildFile) -> bool:
        gained = f"({self._rows.scratch(now)} EXCEPT ALL {self._published_rows([period])})"
        return self._rows.exists(f"{gained} INTERSECT ({self._old} EXCEPT ALL {self._new})")

    def _trades_an_id(self, ids: RowSets, period: Period, now: BuildFile | None) -> bool:
        """An id tells a row that was edited as it moved, if no two rows share one, before or after."""
        old, new = ids.stored(self._builds([period])), ids.scratch(now) if now else ids.stored([])
        before, after = ids.stored(self._builds(self._changed)), ids.stored(self._changed.values())
        has_left = f"({old} EXCEPT {new}) INTERSECT ({after} EXCEPT {before})"
        has_come = f"({new} EXCEPT {old}) INTERSECT ({before} EXCEPT {after})"
        if not (ids.exists(has_left) or ids.exists(has_come)):
            return False
        return not any(map(ids.has_repeats, (ids.stored(self._published.values()), f"({new} UNION ALL {after})")))

    def _builds(self, periods: Iterable[PartitionKey]) -> list[Build]:
        return [self._published[period] for period in periods if period in self._published]

    def _published_rows(self, periods: Iterable[PartitionKey]) -> str:
        return self._rows.stored(self._builds(periods))

    def _places_on(self, period: PartitionKey) -> set[str]:
        delivery = self._snapshot.delivered.get(period)
        return {part.location for part in delivery.parts} if delivery else set()


def _explain_loss(table: Table, period: Period) -> str:
    arguments = f"{table.name} {period} --reason ..."
    return (
        f"the rows published for {period} have left the delivery, and may now lie on other {period.grain}s, "
        "where they would count twice\n"
        f"  If they have moved, withdraw that {period.grain} with `partita accept {arguments}`. "
        f"If it should keep them, use `partita skip {arguments}`. Then run again."
    )


def _explain_part_moved(table: Table, period: Period) -> str:
    return (
        f"{period} has left the delivery, and an id that is published there now lies on another {period.grain}, "
        "where it would count twice\n"
        f"  If that row has moved, deliver an export that reaches back to {period}. If both rows should stay, use "
        f"`partita skip {table.name} {period} --reason ...`. Then run again."
    )


def _explain_new_cut(table: Table, period: Period) -> str:
    return (
        f"{period} has left the delivery, and the new `timezone` or `date_column` puts rows that are published there "
        f"on another {period.grain}, where they would count twice\n"
        f"  Deliver {period} again, or restore the setting. If both rows should stay, use "
        f"`partita skip {table.name} {period} --reason ...`. Then run again."
    )


def _explain_cut(table: Table, period: Period) -> str:
    return (
        f"rows have moved to {period}, of which a part has vanished, and would count nowhere\n"
        f"  Deliver {period} whole, or publish what is left of it with "
        f"`partita accept {table.name} {period} --reason ...`. Then run again."
    )


def _explain_lag(table: Table, snapshot: TableSnapshot, periods: Sequence[Period]) -> str:
    if closed := list(filter(snapshot.is_closed, periods)):
        return explain_closed_move("rows seem to have moved", closed)
    return (
        f"rows seem to have moved to or from {describe_periods(periods)}, which this run does not publish\n"
        f"  Publish these {table.grain}s together: fix or accept any that has failed, "
        "then run `partita run` with no date. "
        f"To override a hold, name them all with `partita backfill --select {table.name}+`."
    )
