"""Gives the failing rows of a source their files and lines."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from partita.core.build import Build
from partita.core.checks import CheckResult
from partita.core.delivery import Part
from partita.core.period import PartitionKey
from partita.core.snapshot import TableSnapshot
from partita.engine.context import Run
from partita.pipeline.spec import Table
from partita.storage.session import open_session

Results = dict[PartitionKey, list[CheckResult]]


def with_places(
    table: Table,
    snapshot: TableSnapshot,
    builds: Mapping[PartitionKey, Build],
    results: Results,
    run: Run,
) -> Results:
    positions = {key: {row.position for each in some for row in each.failing_rows} for key, some in results.items()}
    if table.source is None or not any(positions.values()):
        return results
    from partita.sources.row_places import WantedRows, find_places

    wanted = {
        period: WantedRows(builds[period].file, parts, some, period)
        for period, some in positions.items()
        if some and (parts := _newest_parts(snapshot, builds[period]))
    }
    with open_session(run.workspace.context) as session:
        found = find_places(table.source, run.workspace.pipeline.folder, list(wanted.values()), session)
    places = dict(zip(wanted, found, strict=True))
    return results | {period: [_placed(each, places[period]) for each in results[period]] for period in places}


def _newest_parts(snapshot: TableSnapshot, build: Build) -> Sequence[Part]:
    """In a file of many periods, an edit to another period moves this one's lines, and is no new delivery of it."""
    found = snapshot.delivered.get(build.period)
    if found and found.parts and found.digest == build.fingerprint.delivery:
        return found.parts
    stored = snapshot.deliveries.behind(build)
    return stored.parts if stored else ()


def _placed(result: CheckResult, places: Mapping[int, str]) -> CheckResult:
    rows = tuple(replace(row, place=places.get(row.position, "")) for row in result.failing_rows)
    return replace(result, failing_rows=rows)
