"""Finds a source's `key` delivered twice, as when a later file corrects a row of an earlier one."""

from collections.abc import Mapping, Sequence

from partita.core.build import Build
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.engine.row_sets import IdSets
from partita.pipeline.spec import Table
from partita.planning.state import State
from partita.storage.session import DuckDBSession, ExecutionContext, open_session

_COMPARED = 366
"""Periods on each side of those that are checked, or days' worth of hours."""


def repeated_keys(
    table: Table, state: State, builds: Sequence[Build], context: ExecutionContext
) -> dict[PartitionKey, str]:
    """For each such build, words for one of those keys."""
    source, deliveries = table.source, state.table(table.name).deliveries
    if not (source and (names := [name for name in source.key if name != "_partition"])):
        return {}
    in_pieces = [build for build in builds if (each := deliveries.behind(build)) and len(each.parts) > 1]
    # A database or API with a `date_column` is asked again for the period that a row seems to have left.
    is_asked_again = source.date_column and not source.path
    spans_periods = not (source.capture or is_asked_again or {"_partition", source.date_column} & set(source.key))
    own = {build.period: build for build in builds if build.period and spans_periods}
    with open_session(context) as session:
        keys = _Keys(names, session)
        found = keys.in_other_periods(own, _published_near(table, state, min(own), max(own))) if own else {}
        return found | {build.period: key for build in in_pieces if source.path and (key := keys.twice_in(build))}


def _published_near(table: Table, state: State, first: Period, last: Period) -> dict[Period, Build]:
    """Without those that are about to be withdrawn."""
    statuses, reach = state.statuses(table.name), _COMPARED * (24 if table.grain is Grain.HOUR else 1)
    published = {
        period: build
        for period, build in state.table(table.name).published().items()
        if period and table.has_period(period) and not statuses[period].inputs.has_no_data
    }
    before = sorted(period for period in published if period < first)
    after = sorted(period for period in published if period > last)
    far = {*before[:-reach], *after[reach:]}
    return {period: build for period, build in published.items() if period not in far}


class _Keys:
    def __init__(self, names: Sequence[str], session: DuckDBSession) -> None:
        self._names, self._session, self._ids = names, session, IdSets(names, session)

    def twice_in(self, build: Build) -> str:
        twice = f"SELECT *, count(*) FROM {self._ids.stored([build])} GROUP BY ALL HAVING count(*) > 1"
        rows = self._session.db.execute(f"{twice} ORDER BY ALL LIMIT 1").fetchall()
        return next((f"its files have several rows with {self._describe(row[1:-1])}" for row in rows), "")

    def in_other_periods(
        self, own: Mapping[Period, Build], published: Mapping[Period, Build]
    ) -> dict[PartitionKey, str]:
        """A key belongs to the first period that has published it, or else to the first that has it."""
        ids, db, builds = self._ids, self._session.db, {**published, **own}
        if len(builds) < 2:
            return {}
        periods = sorted(builds)
        rows = ids.stored(map(builds.get, periods), numbered=True)
        columns = ", ".join(f"c{place}" for place in range(len(self._names)))
        candidates = f"{rows} SEMI JOIN {ids.stored(own.values())} USING ({columns})"
        recurring = f"SELECT {columns} FROM {candidates} GROUP BY ALL HAVING min(place) < max(place)"
        db.execute(f"CREATE OR REPLACE TEMP TABLE recurring AS {recurring}")
        if not ids.exists("FROM recurring") or self._is_list(rows, columns):
            return {}
        repeats = f"(FROM {rows} SEMI JOIN recurring USING ({columns}))"
        before = ids.stored(map(published.get, periods), numbered=True)
        owners = (
            f"SELECT {columns}, first(place ORDER BY old.present IS NULL, place) AS owner "
            f"FROM {repeats} LEFT JOIN {before} AS old USING ({columns}, place) GROUP BY ALL"
        )
        found = db.execute(
            f"SELECT DISTINCT ON (place) place, owner, {columns} FROM {repeats} JOIN ({owners}) USING ({columns}) "
            "WHERE place <> owner ORDER BY ALL"
        ).fetchall()
        return {
            periods[place]: f"{self._describe(values)} is also in {periods[owner]}"
            for place, owner, *values in found
            if periods[place] in own
        }

    def _is_list(self, rows: str, columns: str) -> bool:
        """Most rows of a list of rates or stock recur, so its key was meant for one period."""
        keys = f"SELECT count(*) AS copies, min(place) < max(place) AS recurs FROM {rows} GROUP BY {columns}"
        return self._ids.exists(f"SELECT 1 FROM ({keys}) HAVING 2 * sum(copies) FILTER (recurs) >= sum(copies)")

    def _describe(self, values: Sequence[object]) -> str:
        return ", ".join(map("{}={}".format, self._names, values))
