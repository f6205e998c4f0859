"""A closed period's correction may have left its source because its rows were redated, and not cleared away."""

from collections.abc import Mapping

from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.core.snapshot import Head, TableSnapshot
from partita.engine.builder import new_builds
from partita.engine.row_sets import RowSets, candidate_ids, undated_columns
from partita.pipeline.spec import Table
from partita.storage.session import ExecutionContext, open_session


def refuse_redated_corrections(
    table: Table, snapshot: TableSnapshot, heads: Mapping[PartitionKey, Head], context: ExecutionContext
) -> dict[PartitionKey, str]:
    assert table.source is not None
    vanished = {
        period: build
        for period, build in new_builds(snapshot, heads).items()
        if build.delivery_id in snapshot.late_deliveries and not snapshot.still_delivers(build)
    }
    if not vanished:
        return {}
    after, refused = {**snapshot.heads, **heads}, {}
    with open_session(context) as session:
        for rows in (*candidate_ids(table.source, session), RowSets(undated_columns(table.source), session)):
            for period, build in vanished.items():
                gained = rows.gained(build, snapshot.head(period).latest)
                others = rows.stored(head.latest for key, head in after.items() if key != period)
                if rows.exists(f"{gained} INTERSECT {others}") and not rows.has_repeats(others):
                    refused[period] = (
                        f"its late correction has left the source, and has a row that now lies on another "
                        f"{table.grain}, where it would count twice\n  If the row has moved, give up the correction "
                        f"with `partita skip {Partition(table.name, period).arguments} --reason ...`. "
                        f"Otherwise deliver {period} again."
                    )
    return refused
