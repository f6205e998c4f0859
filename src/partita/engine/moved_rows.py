"""Keeps a row that a delivery moves between days from being published on both, or on neither."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from partita.core.partition import Day, Partition
from partita.core.records import BuildFile, Delivery
from partita.core.schema import Columns
from partita.core.sql import identifier
from partita.engine.build import produce
from partita.jobs import BuildSpec, ExecutionContext
from partita.pipeline.spec import Table
from partita.planning.dependencies import Standings
from partita.planning.facts import Build, TableFacts
from partita.planning.status import PartitionState, RebuildReason
from partita.storage.relations import scan, select_files
from partita.storage.session import DuckDBSession, Produced, ScratchFile, open_session
from partita.storage.store import raw_key

_LOST_DAYS_COMPARED = 31
"""A source that keeps only its recent days has lost all the others, and those it lost last are the newest."""


def torn_days(
    table: Table, facts: TableFacts, before: Standings, passed: Mapping[Day, Build], context: ExecutionContext
) -> dict[Day, str]:
    """The days among those that `passed` which cannot be published without another, and why."""
    assert table.source is not None
    if not table.dated or table.source.capture:
        return {}
    changed = {
        day: build
        for day, build in passed.items()
        if not (old := before[day].published) or old.recipe.dated != build.recipe.dated
    }
    left = {
        day: each
        for day, each in before.items()
        if day
        and day not in passed
        and not each.sight.nothing
        and (each.sight.lost or each.need is RebuildReason.SOURCE)
    }
    unbuilt = [day for day, each in before.items() if day and day not in passed and each.need is RebuildReason.MISSING]
    unbuilt = [day for day in unbuilt if before[day].sight.dated and before[day].state is not PartitionState.SKIPPED]
    if not changed or not (left or (unbuilt and any(before[day].published for day in changed))):
        return {}
    with open_session(context) as session:
        rows = _Comparison(table, facts, before, changed, session)
        lost = [day for day, each in left.items() if each.sight.lost and each.state is not PartitionState.SKIPPED]
        for day in reversed(lost[-_LOST_DAYS_COMPARED:]):
            if rows.has_left_a_gap(day) or rows.has_moved_whole(day):
                return dict.fromkeys(changed, _explain_loss(table, day))
        behind = [day for day, each in left.items() if not each.sight.lost] + (unbuilt if rows.lose_any() else [])
        if table.source.date_column and (days := rows.trade_with(sorted(behind))):
            return dict.fromkeys(changed, _explain_lag(table, days))
    return {}


class _Comparison:
    """Compares the changed days' rows with those of other days, without the date, which is what a move changes."""

    def __init__(
        self, table: Table, facts: TableFacts, before: Standings, changed: Mapping[Day, Build], session: DuckDBSession
    ) -> None:
        assert table.source is not None
        self._table, self._source, self._facts, self._session = table, table.source, facts, session
        self._published = {day: each.published for day, each in before.items() if each.published}
        self._names = [name for name in table.source.columns if name != table.source.date_column]
        self._places = {place for day in changed for place in self._places_on(day)}
        self._new, self._old = self._rows(changed.values()), self._published_rows(changed)
        replaced = [(self._published[day], build) for day, build in changed.items() if day in self._published]
        self._growths = [new.file.rows - old.file.rows for old, new in replaced]

    def has_left_a_gap(self, day: date) -> bool:
        """A file that drops its oldest days is normal. One that drops a later day has probably moved its rows."""
        kept = self._facts.deliveries[self._published[day].delivery_id or 0]
        places = self._places & {part.location for part in kept.parts}
        earlier = (other for other in self._facts.delivered() if other and other < day)
        return bool(places and self._source.path) and any(places & self._places_on(other) for other in earlier)

    def has_moved_whole(self, day: date) -> bool:
        """Rows that other days have too are no sign of a move."""
        own = self._published_rows([day])
        if self._exists(f"{own} EXCEPT ALL ({self._new} EXCEPT ALL {self._old})"):
            return False
        return self._exists(f"{own} EXCEPT {self._published_rows(self._published.keys() - {day})}")

    def lose_any(self) -> bool:
        return self._exists(f"{self._old} EXCEPT ALL {self._new}")

    def trade_with(self, days: Sequence[date]) -> list[date]:
        """Those of these unpublished deliveries that give a row to a changed day, or take one from it."""
        delivered = self._facts.delivered()
        deliveries = [Delivery(day, "", delivered[day].parts) for day in days]
        stored = [each for each in deliveries if all(self._session.store.exists(raw_key(p.sha256)) for p in each.parts)]
        items = [BuildSpec(each.day, each) for each in stored]
        read = {each.day: each for each in produce(self._table, items, self._session) if isinstance(each, Produced)}
        return [day for day in days if self._trades(day, read[day].written if day in read else None)]

    def _trades(self, day: date, now: ScratchFile | None) -> bool:
        old, gained = self._published_rows([day]), f"({self._new} EXCEPT ALL {self._old})"
        shares_a_file = bool(self._places & self._places_on(day))
        if now is None:
            # Its rows cannot be read, so any of them may have left, and any may have come.
            return self._exists(f"{old} INTERSECT {gained}") or (shares_a_file and min(self._growths, default=0) < 0)
        new = f"({self._select(scan(now.path), now.columns)})"
        if self._exists(f"({old} EXCEPT ALL {new}) INTERSECT {gained}"):
            return True
        if self._exists(f"({new} EXCEPT ALL {old}) INTERSECT ({self._old} EXCEPT ALL {self._new})"):
            return True
        # A row may be edited as it moves. Then one published day shrinks as another grows.
        growth = now.rows - self._published[day].file.rows if day in self._published else 0
        return shares_a_file and any(growth * other < 0 for other in self._growths)

    def _published_rows(self, days: Iterable[Day]) -> str:
        builds = (self._published[day] for day in days if day in self._published)
        return self._rows(build for build in builds if self._session.store.is_intact(build.file.key))

    def _rows(self, builds: Iterable[Build]) -> str:
        by_schema: dict[Columns, list[BuildFile]] = {(): []}
        for build in builds:
            by_schema.setdefault(build.file.columns, []).append(build.file)
        selects = [
            self._select(f"({select_files(self._session.store, files, schema, {})})" if files else "range(0)", schema)
            for schema, files in by_schema.items()
        ]
        return f"({' UNION ALL '.join(selects)})"

    def _select(self, rows: str, columns: Columns) -> str:
        """As text, since days of different versions may differ in their types."""
        present = {column.name for column in columns}
        fields = [f"{identifier(name) if name in present else 'NULL'}::VARCHAR" for name in self._names]
        return f"SELECT {', '.join(['true', *fields])} FROM {rows}"

    def _exists(self, select: str) -> bool:
        return bool(self._session.db.execute(f"SELECT 1 FROM ({select}) LIMIT 1").fetchall())

    def _places_on(self, day: Day) -> set[str]:
        delivery = self._facts.delivered().get(day)
        return {part.location for part in delivery.parts} if delivery else set()


def _explain_loss(table: Table, day: date) -> str:
    arguments = f"{table.name} {day} --reason ..."
    return (
        f"the rows published for {day} have left the delivery, and may now lie on other days, where they would count "
        f"twice\n  If they have moved, withdraw that day with `partita accept {arguments}`. If it should keep them, "
        f"use `partita skip {arguments}`. Then run again."
    )


def _explain_lag(table: Table, days: Sequence[date]) -> str:
    return (
        f"rows seem to have moved to or from {Partition.describe(days)}, which this run does not publish\n"
        f"  Publish these days together: fix or accept any that has failed, then run `partita run` with no date. "
        f"To override a hold, name them all with `partita backfill --select {table.name}+`."
    )
