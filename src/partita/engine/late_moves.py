"""Finds the settled periods of a database or API that a row may have left for one which the run has read."""

from partita.core.build import Build
from partita.core.changeset import Changeset
from partita.core.grain import Grain
from partita.core.period import PartitionKey
from partita.engine.builder import new_builds
from partita.engine.row_sets import RowSets, identifier_columns, undated_columns
from partita.pipeline.spec import Table
from partita.planning.state import State
from partita.storage.session import ExecutionContext, open_session

_COMPARED = 366
_ASKED_AGAIN = 31
"""Both count periods, or days' worth of hours."""


def periods_to_ask_again(table: Table, state: State, built: Changeset, context: ExecutionContext) -> list[PartitionKey]:
    """Those that have published a row, or an id, that `built` adds elsewhere. The source is not asked for this."""
    source, snapshot, fetched = table.source, state.table(table.name), state.changes.table(table.name).fetched
    if not (source and source.date_column and fetched) or source.path or source.capture:
        return []
    published = snapshot.published()
    passed = new_builds(snapshot, built.table(table.name).heads)
    changed = [build for key, build in passed.items() if key not in published or published[key].file != build.file]
    scale = 24 if source.every is Grain.HOUR else 1
    # Periods from before a change of `every` are about to be replaced, and cannot be asked for.
    unasked = sorted(key for key in published.keys() - fetched.keys() if key and table.has_period(key))
    settled = [published[key] for key in unasked[-_COMPARED * scale :]]
    if not (changed and settled):
        return []
    replaced = [published[build.period] for build in changed if build.period in published]
    found: set[PartitionKey] = set()
    with open_session(context) as session:
        for names in (undated_columns(source), *([name] for name in identifier_columns(source))):
            rows = RowSets(names, session)
            gained = f"{rows.stored(changed)} EXCEPT ALL {rows.stored(replaced)}"
            old = rows.stored(settled)
            if names == undated_columns(source):
                # Rows that recur are no sign of a move.
                recent = f"(({gained}) INTERSECT {old})"
                matches = f"({recent} EXCEPT ({old} EXCEPT ALL {recent}))"
            else:
                matches = f"(FROM {old} SEMI JOIN ({gained}) USING (c0))"
            session.db.execute(f"CREATE OR REPLACE TEMP TABLE matches AS FROM {matches}")
            if rows.exists("FROM matches") and not rows.has_repeats("matches"):
                found.update(_periods_with_matches(rows, settled, _ASKED_AGAIN * scale))
    return [*sorted(filter(None, found))[-_ASKED_AGAIN * scale :]]


def _periods_with_matches(rows: RowSets, builds: list[Build], most: int) -> list[PartitionKey]:
    """The newest, found by halving."""
    if most <= 0 or not rows.exists(f"(FROM matches) INTERSECT {rows.stored(builds)}"):
        return []
    if len(builds) == 1:
        return [builds[0].period]
    middle = len(builds) // 2
    later = _periods_with_matches(rows, builds[middle:], most)
    return later + _periods_with_matches(rows, builds[:middle], most - len(later))
