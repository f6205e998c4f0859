"""`status`: the state of every partition."""

from collections.abc import Iterator
from typing import NotRequired

from partita.core.partition import Entry, Partition, is_public, public_name
from partita.core.period import key_text
from partita.core.snapshot import TableSnapshot
from partita.planning.model_planner import describe_gaps
from partita.planning.state import State
from partita.planning.status import PartitionState, PartitionStatus

_VANISHED = "its delivery, or part of it, has vanished"


class StatusRow(Entry):
    state: str
    reason: str | None
    version: str | None
    verified_by: str | None
    run_id: str | None
    rows: int | None
    detail: NotRequired[str]
    """The error, what it waits for, that its delivery is absent or has vanished, or the days that it lacks."""


def status_rows(state: State) -> list[StatusRow]:
    return [row for name in state.pipeline.tables for row in _table_rows(state, name)]


def _table_rows(state: State, name: str) -> Iterator[StatusRow]:
    snapshot = state.table(name)
    if snapshot.scan.error:
        unknown = dict.fromkeys(("partition", "reason", "version", "verified_by", "run_id", "rows"))
        yield StatusRow(table=name, state="failed", detail=snapshot.scan.error, **unknown)  # type: ignore[typeddict-item]
    for period, status in state.statuses(name).items():
        if status.state is PartitionState.FAILED or is_public(name):
            yield status_row(Partition(name, period), status, snapshot)


def status_row(partition: Partition, status: PartitionStatus, snapshot: TableSnapshot) -> StatusRow:
    build, latest, *_ = snapshot.head(partition.period)
    row: StatusRow = {
        "table": public_name(partition.table),
        "partition": key_text(partition.period),
        "state": (PartitionState.FAILED if status.has_frozen_failure else status.state).value,
        "reason": status.reason.value if status.reason else None,
        "version": build.version if build else None,
        "verified_by": latest.version if latest and build and latest.id != build.id else None,
        "run_id": build.run_id if build else None,
        "rows": build.file.rows if build else None,
    }
    was_looked_for = snapshot.scan.deliveries is not None or partition.period in snapshot.deliveries.newest
    if detail := _detail(status, was_looked_for):
        row["detail"] = detail
    return row


def _detail(status: PartitionStatus, was_looked_for: bool) -> str:
    inputs = status.inputs
    if status.failure and status.state is PartitionState.FAILED:
        return status.failure.error + (f"\n  Also, {_VANISHED}." if inputs.has_vanished else "")
    if status.failure and status.has_frozen_failure:
        return f"{status.failure.error}\n  It is also {status.state}."
    if inputs.wait and status.state is PartitionState.WAITING:
        return f"waits for {inputs.wait.partition}{'' if is_public(inputs.wait.partition.table) else ' as a whole'}"
    if inputs.is_undelivered and status.state is PartitionState.MISSING and was_looked_for:
        return "no delivery"
    if inputs.is_awaited:
        return "its delivery is not due yet"
    if inputs.has_vanished:
        return _VANISHED
    for read in inputs.reads if status.published else ():
        if read.gaps and (gaps := describe_gaps([status])):
            return f"built without {' and '.join(gaps)}, of which nothing is published"
    return ""
