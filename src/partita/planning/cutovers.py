"""Sources that take turns by their `start` and `end`. When that day is moved, no period may count in both."""

from collections.abc import Collection

from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.pipeline.spec import Table
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.planning.work import Action, plan_table


def refuse_double_periods(
    table: Table, built: Collection[PartitionKey], state: State, scope: Scope
) -> dict[PartitionKey, str]:
    """The first deliveries for periods that another source of the same readers has yet to give up."""
    pipeline, snapshot = state.pipeline, state.table(table.name)
    if not (table.source and (table.source.start or table.source.end)):
        return {}
    new = {period for period in built if period and not snapshot.head(period).latest}
    refused: dict[PartitionKey, str] = {}
    for other in pipeline.tables.values() if new else ():
        if not (source := other.source) or other is table:
            continue
        published = state.table(other.name).published().items()
        left = {period for period, build in published if period and build.file.rows and not source.spans(period)}
        if not (left and {*pipeline.dependants([other.name])} & {*pipeline.dependants([table.name])}):
            continue
        withdrawn = {work.period for work in plan_table(other, state, scope) if work.action is Action.WITHDRAW}
        for old in sorted(left - withdrawn):
            error = (
                f"{Partition(other.name, old)} is still published outside that source's `start` and `end`, so the "
                f"{table.grain} would count twice\n  Withdraw it with `partita reprocess`, and run again."
            )
            refused |= dict.fromkeys(new.intersection(old.overlapping(table.source.every, pipeline.timezone)), error)
    return refused
