"""Finds the settled periods of a database or API that may have traded a row with one which the run has read."""

from collections.abc import Iterator, Mapping

from partita.core.build import Build
from partita.core.changeset import Changeset
from partita.core.delivery import Delivery
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.engine.builder import new_builds
from partita.engine.context import Run
from partita.engine.row_sets import IdSets, RowSets, candidate_keys, undated_columns
from partita.jobs import FetchJob
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.planning.state import State
from partita.storage.session import DuckDBSession, open_session

_COMPARED = 366
_ASKED_AGAIN = 31
"""Both count periods, or days' worth of hours."""


def periods_to_ask_again(table: Table, state: State, built: Changeset, run: Run) -> list[PartitionKey]:
    """Those that have published a row, or an id, that `built` adds elsewhere, and those that may have one it loses."""
    source, snapshot, fetched = table.source, state.table(table.name), state.changes.table(table.name).fetched
    if not (source and source.date_column and fetched) or source.path or source.capture:
        return []
    published = snapshot.published()
    heads = built.table(table.name).heads
    passed = new_builds(snapshot, heads)
    changed = [build for key, build in passed.items() if key not in published or published[key].file != build.file]
    scale = 24 if source.every is Grain.HOUR else 1
    # Periods from before a change of `every` are about to be replaced, and cannot be asked for.
    unasked = sorted(key for key in published.keys() - fetched.keys() if key and table.has_period(key))
    settled = [published[key] for key in unasked[-_COMPARED * scale :]]
    gone = [
        key for key, head in heads.items() if key and key in published and not head.latest and table.has_period(key)
    ]
    if not (changed or gone) or not settled:
        return []
    replaced = [published[build.period] for build in changed if build.period in published]
    replaced += [published[key] for key in gone]
    found: set[PartitionKey] = set()
    with open_session(run.workspace.context) as session:
        for names in (undated_columns(source), *candidate_keys(source)):
            rows = RowSets(names, session)
            gained = f"{rows.stored(changed)} EXCEPT ALL {rows.stored(replaced)}"
            old = rows.stored(settled)
            if names == undated_columns(source):
                # Rows that recur are no sign of a move.
                recent = f"(({gained}) INTERSECT {old})"
                matches = f"({recent} EXCEPT ({old} EXCEPT ALL {recent}))"
            else:
                matches = f"(FROM {old} NATURAL SEMI JOIN ({gained}))"
            session.db.execute(f"CREATE OR REPLACE TEMP TABLE matches AS FROM {matches}")
            if rows.exists("FROM matches") and not rows.has_repeats("matches"):
                found.update(_periods_with_matches(rows, settled, _ASKED_AGAIN * scale))
        # A cursor has shown every period that changed.
        left = None if source.has_checksums else _period_with_a_loss(source, replaced, changed, session)
    asked = set(sorted(filter(None, found))[-_ASKED_AGAIN * scale :])
    if left:
        # Also those with no rows so far, as a month's last day may be a Sunday.
        known = filter(None, snapshot.deliveries.newest.keys() - fetched.keys())
        others = sorted(key for key in known if table.has_period(key) and source.spans(key))
        asked.update(sorted(others, key=lambda key: abs(key.first_day - left.first_day))[: _ASKED_AGAIN * scale])
        if source.database and not asked.issuperset(others):
            asked.update(_with_other_counts(table, others, published, run))
    return [*sorted(asked)]


def _with_other_counts(
    table: Table, periods: list[Period], published: Mapping[PartitionKey, Build], run: Run
) -> Iterator[Period]:
    """A database can count the rows of all periods in one scan. One that it gives no count for may differ too."""
    job = FetchJob(run.workspace.context, table, run.workspace.pipeline.folder, tuple(periods), only_checksums=True)
    [results] = run.executor.fetch([job])
    emptied: list[Period] = []
    for period, result in zip(periods, results, strict=True):
        count = result.row_count if isinstance(result, Delivery) else None
        before = published[period].rows_in if period in published else 0
        if count not in (0, before):
            # That the one before has gone is what tells a purge from a correction.
            yield from (*emptied, period)
        if before:
            emptied = [period] if count == 0 else []


def _period_with_a_loss(
    source: SourceSettings, replaced: list[Build], changed: list[Build], session: DuckDBSession
) -> PartitionKey:
    """One with a row that none of `changed` has. Without a unique id, one that is no shorter has only had edits."""
    all_ids = (IdSets(key, session) for key in candidate_keys(source))
    ids: list[RowSets] = [each for each in all_ids if replaced and not each.has_repeats(each.stored(replaced))]
    counts = {build.period: build.file.rows for build in changed}
    suspects = replaced if ids else [build for build in replaced if counts.get(build.period, 0) < build.file.rows]
    for rows in ids or [RowSets(undated_columns(source), session)]:
        lost = f"({rows.stored(replaced)} EXCEPT ALL {rows.stored(changed)})"
        if suspects and rows.exists(lost):
            session.db.execute(f"CREATE OR REPLACE TEMP TABLE matches AS FROM {lost}")
            if periods := _periods_with_matches(rows, suspects, 1):
                return periods[0]
    return None


def _periods_with_matches(rows: RowSets, builds: list[Build], most: int) -> list[PartitionKey]:
    """The newest, found by halving."""
    if most <= 0 or not rows.exists(f"(FROM matches) INTERSECT {rows.stored(builds)}"):
        return []
    if len(builds) == 1:
        return [builds[0].period]
    middle = len(builds) // 2
    later = _periods_with_matches(rows, builds[middle:], most)
    return later + _periods_with_matches(rows, builds[:middle], most - len(later))
