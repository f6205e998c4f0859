"""Sources that take turns by their `start` and `end`. When that day is moved, no period may count in both."""

from collections.abc import Collection, Container

from partita.core.errors import PartitaError
from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import TableSnapshot
from partita.pipeline.spec import PipelineSpec, Table
from partita.planning.rollback import Rollback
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
    for other in _read_beside(table, pipeline) if new else ():
        assert other.source is not None
        if not (left := {each for each in _with_rows(state.table(other.name)) if not other.source.spans(each)}):
            continue
        withdrawn = {work.period for work in plan_table(other, state, scope) if work.action is Action.WITHDRAW}
        for old in sorted(left - withdrawn):
            select = f" --select {other.name}+" if state.table(other.name).head(old).hold else ""
            error = (
                f"{Partition(other.name, old)} is still published outside that source's `start` and `end`, so the "
                f"{table.grain} would count twice\n  Withdraw it with `partita reprocess{select}`, and run again."
            )
            refused |= dict.fromkeys(new.intersection(old.overlapping(table.source.every, pipeline.timezone)), error)
    return refused


def require_single_periods(rollback: Rollback, earlier: Container[Partition], state: State) -> None:
    """Refuses to bring back a period that another source has taken over. `earlier` ones preceded the undone run."""
    pipeline, after = state.pipeline, rollback.inverse.apply_to(state.snapshot)
    for table in (each for each in pipeline.tables.values() if each.name in rollback.inverse.tables):
        if not (source := table.source):
            continue
        back = _with_rows(after.tables[table.name]) - state.table(table.name).published().keys()
        for other in _read_beside(table, pipeline) if back else ():
            assert other.source is not None
            added = {each for each in _with_rows(after.tables[other.name]) if (other.name, each) not in earlier}
            for old in sorted(back):
                for new in sorted(added.intersection(old.overlapping(other.source.every, pipeline.timezone))):
                    if not (source.spans(old) and other.source.spans(new)):
                        raise PartitaError(
                            f"rolling back run {rollback.run_id} would bring back {Partition(table.name, old)}, and "
                            f"{Partition(other.name, new)} has taken its place, so the {old.grain} would count twice",
                            "Nothing was changed. First roll back the run that published that one, "
                            "or restore each `start` and `end`, then `partita reprocess` and `partita run`.",
                        )


def _read_beside(table: Table, pipeline: PipelineSpec) -> list[Table]:
    """The other sources with a `start` or `end` and a reader in common."""
    readers = {*pipeline.dependants([table.name])}
    bounded = (each for each in pipeline.tables.values() if each.source and (each.source.start or each.source.end))
    return [each for each in bounded if each is not table and readers & {*pipeline.dependants([each.name])}]


def _with_rows(snapshot: TableSnapshot) -> set[Period]:
    return {period for period, build in snapshot.published().items() if period and build.file.rows}
