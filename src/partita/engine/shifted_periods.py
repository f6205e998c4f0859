"""Keeps a rebuild from losing the rows that new zone rules put in another period."""

from collections.abc import Mapping

from partita.core.build import Build
from partita.core.period import PartitionKey
from partita.core.schema import Column
from partita.core.snapshot import TableSnapshot
from partita.core.sql import identifier, literal
from partita.pipeline.spec import Table
from partita.storage.periods import INSTANT, parameter_values
from partita.storage.relations import scan_file
from partita.storage.session import ExecutionContext, open_session


def refuse_shifted_periods(
    table: Table, snapshot: TableSnapshot, passed: Mapping[PartitionKey, Build], context: ExecutionContext
) -> dict[PartitionKey, str]:
    assert table.source is not None
    times = Column(table.source.date_column or "", INSTANT)
    shrunk = {
        period: old.file
        for period, new in passed.items()
        if period and (old := snapshot.head(period).latest) and old.fingerprint.delivery == new.fingerprint.delivery
        if new.file.rows < old.file.rows and times in old.file.columns and context.store.is_intact(*old.file.keys)
    }
    if not shrunk:
        return {}
    command = "run" if table.source.is_watched else "backfill --start FIRST --end LAST"
    error = (
        f"its kept rows were sorted into {table.grain}s under other time zone rules\n"
        f"  A rebuild from them would lose rows. Read the source again with `partita {command}`."
    )
    refused: dict[PartitionKey, str] = {}
    with open_session(context) as session:
        for period, file in shrunk.items():
            bounds, name = parameter_values(period, session.timezone), identifier(times.name)
            is_outside = f"{name} < {literal(bounds['start'])} OR {name} >= {literal(bounds['end'])}"
            if session.count(f"FROM {scan_file(session.store, file)} WHERE {is_outside}"):
                refused[period] = error
    return refused
