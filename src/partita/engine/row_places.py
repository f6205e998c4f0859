"""Gives the failing rows of a source their files and lines."""

from collections.abc import Mapping
from dataclasses import replace

from partita.core.build import Build
from partita.core.checks import CheckResult
from partita.core.period import PartitionKey
from partita.core.snapshot import TableSnapshot
from partita.pipeline.spec import Table
from partita.storage.session import ExecutionContext, open_session

Results = dict[PartitionKey, list[CheckResult]]


def with_places(
    table: Table,
    snapshot: TableSnapshot,
    builds: Mapping[PartitionKey, Build],
    results: Results,
    context: ExecutionContext,
) -> Results:
    positions = {key: {row.position for each in some for row in each.failing_rows} for key, some in results.items()}
    if table.source is None or not any(positions.values()):
        return results
    from partita.sources.row_places import WantedRows, find_places

    wanted = {
        period: WantedRows(builds[period].file, delivery.parts, some, period)
        for period, some in positions.items()
        if some and (delivery := snapshot.deliveries.behind(builds[period]))
    }
    with open_session(context) as session:
        places = dict(zip(wanted, find_places(table.source, list(wanted.values()), session), strict=True))
    return results | {period: [_placed(each, places[period]) for each in results[period]] for period in places}


def _placed(result: CheckResult, places: Mapping[int, str]) -> CheckResult:
    rows = tuple(replace(row, place=places.get(row.position, "")) for row in result.failing_rows)
    return replace(result, failing_rows=rows)
