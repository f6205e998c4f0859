"""The unpublished answers of a database or API that a move of rows may have outdated since they were kept."""

from collections.abc import Mapping

from partita.core.build import Build, BuildFile
from partita.core.changeset import Changeset
from partita.core.period import PartitionKey, in_order
from partita.core.snapshot import Stage
from partita.engine.builder import new_builds
from partita.engine.context import Run
from partita.engine.row_sets import RowSets, candidate_ids, read_again, undated_columns
from partita.pipeline.spec import Table
from partita.planning.late_periods import LatePeriods
from partita.planning.state import State
from partita.planning.status import PartitionState
from partita.storage.session import ExecutionContext, open_session


def outdated_answers(table: Table, state: State, built: Changeset, run: Run) -> set[PartitionKey]:
    """Those that wait behind a close, a hold or a failure, and have or lack a row that another period has too."""
    source, snapshot, fetched = table.source, state.table(table.name), state.changes.table(table.name).fetched
    if not (source and source.date_column and fetched) or source.path or source.capture or source.has_checksums:
        return set()
    waiting = {
        period: kept
        for period, status in state.statuses(table.name).items()
        if period and table.has_period(period) and (kept := status.inputs.delivery)
        if status.has_other_delivery and status.state is not PartitionState.SKIPPED
    }
    late = LatePeriods(table, snapshot, state.calendar[table.name])
    if not (unasked := {period for period in waiting if period not in fetched and not late.is_spared(period)}):
        return set()
    published, passed = snapshot.published(), new_builds(snapshot, built.table(table.name).heads)
    # A move that was refused, and is undone by now, shows only in the answer that this run has replaced.
    before = state.base.tables[table.name]
    replaced = [
        old.as_delivery()
        for period, new in fetched.items()
        if (old := before.deliveries.newest.get(period)) and old.digest not in ("", new.digest)
        if period in before.failures
    ]
    unbuilt = [kept.as_delivery() for period, kept in waiting.items() if period not in passed]
    with open_session(run.workspace.context) as session:
        answers = [*read_again(table, unbuilt, session).items(), *read_again(table, replaced, session).items()]
        found: set[PartitionKey] = set()
        ids = (each for each in candidate_ids(source, session) if not each.has_repeats(each.stored(published.values())))
        for rows in (RowSets(undated_columns(source), session), *ids):
            query, periods = _sharing_a_row(rows, published, passed, answers)
            found.update(periods[place] for (place,) in session.db.execute(query).fetchall())
    return found & unasked


def refuse_outdated_answers(
    table: Table, state: State, passed: Mapping[PartitionKey, Build], context: ExecutionContext
) -> dict[PartitionKey, str]:
    """No run could compare an answer that it failed to read, and `reprocess` cannot ask for it again."""
    source, snapshot, fetched = table.source, state.table(table.name), state.changes.table(table.name).fetched
    if not (source and source.date_column) or source.path or source.has_checksums:
        return {}
    failed = {period for period, failure in snapshot.failures.items() if failure.stage is Stage.BUILD}
    if not (mended := (passed.keys() & failed) - fetched.keys()):
        return {}
    after, refused = {**snapshot.published(), **passed}, {}
    with open_session(context) as session:
        for ids in candidate_ids(source, session):
            for period in mended:
                build = passed[period]
                gained = ids.gained(build, snapshot.head(period).latest)
                others = [each for key, each in after.items() if key != period]
                later = ids.stored(each for each in others if (each.delivery_id or 0) > (build.delivery_id or 0))
                if ids.exists(f"{gained} INTERSECT {later}") and not ids.has_repeats(ids.stored(others)):
                    refused[period] = (
                        f"its kept answer has an id that has since come on another {table.grain}, where it would "
                        f"count twice\n  Ask the source again with `partita run --date {period}`."
                    )
    return refused


def _sharing_a_row(
    rows: RowSets,
    published: Mapping[PartitionKey, Build],
    passed: Mapping[PartitionKey, Build],
    answers: list[tuple[PartitionKey, BuildFile]],
) -> tuple[str, list[PartitionKey]]:
    """A query, and the periods that its numbers stand for. A row that is published twice is no sign of a move."""
    periods = in_order({*published, *passed, *(period for period, _ in answers)})
    places = {period: place for place, period in enumerate(periods)}
    new = [rows.stored(map(passed.get, periods), numbered=True)]
    new += [f"(SELECT *, {places[period]} FROM {rows.scratch(file)})" for period, file in answers]
    hashed = "SELECT hash(*COLUMNS(* EXCLUDE (place))) AS row, place"
    query = f"""
        WITH new AS ({hashed}, false AS is_old FROM ({" UNION ALL ".join(new)})),
            old AS ({hashed}, true FROM {rows.stored(map(published.get, periods), numbered=True)})
        SELECT DISTINCT unnest(places) FROM (
            SELECT list(place) AS places FROM (FROM new UNION ALL FROM old SEMI JOIN new USING (row))
            GROUP BY row HAVING min(place) < max(place) AND count_if(is_old) < 2
        )"""
    return query, periods
