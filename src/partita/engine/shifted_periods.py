"""Keeps a rebuild from losing the rows that new settings or zone rules put in another period."""

from collections.abc import Mapping

from partita.core.build import Build
from partita.core.delivery import StoredDelivery
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey
from partita.core.schema import Column
from partita.core.snapshot import TableSnapshot
from partita.core.sql import identifier, literal
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.pipeline.versions import edited_settings
from partita.storage.periods import INSTANT, parameter_values
from partita.storage.relations import scan_file
from partita.storage.session import ExecutionContext, open_session


def require_same_sorting(table: Table, kept: StoredDelivery, published: Build | None) -> None:
    source, settings = table.source, table.fetch_settings
    assert source is not None
    # A row with no date is in every period's delivery, and was rejected there.
    is_own = all(part.is_from_a_database for part in kept.parts) and not (published and published.rows_dropped)
    if kept.settings.cut != settings.cut and not (source.capture and is_own):
        raise _sorted_under("another `timezone`, `date_column` or `date_format`", source)
    # A period's delivery lists only the pages that had records for it.
    has_some_pages = source.date_column and source.paging and not source.paging.none
    if has_some_pages and not source.capture and "records" in edited_settings(kept.settings.query, settings.query):
        raise _sorted_under("another `records`", source)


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
    refused: dict[PartitionKey, str] = {}
    with open_session(context) as session:
        for period, file in shrunk.items():
            bounds, name = parameter_values(period, session.timezone), identifier(times.name)
            is_outside = f"{name} < {literal(bounds['start'])} OR {name} >= {literal(bounds['end'])}"
            if session.count(f"FROM {scan_file(session.store, file)} WHERE {is_outside}"):
                refused[period] = str(_sorted_under("other time zone rules", table.source))
    return refused


def _sorted_under(rules: str, source: SourceSettings) -> PartitaError:
    command = "run" if source.is_watched else "backfill --start FIRST --end LAST"
    remedy = f"Read the source again with `partita {command}`."
    if source.capture:
        remedy = "A capture cannot read the past: leave it out with `--start`, or drop it with the source's `start`."
    cause = f"its kept rows were sorted into {source.every}s under {rules}"
    return PartitaError(cause, f"A rebuild from them could lose rows. {remedy}")
