"""Each period's delivery, from an API's or a function's answer that covers several periods."""

from collections.abc import Sequence

from partita.core.delivery import Delivery, Part
from partita.core.period import Period
from partita.pipeline.spec import Table
from partita.sources.date_column import split_by_period
from partita.sources.remote.answers import without_rows
from partita.storage.session import DuckDBSession


def own_rows(table: Table, parts: Sequence[Part], session: DuckDBSession, periods: Sequence[Period]) -> list[Delivery]:
    """For replies that are kept whole. The reader takes each period's rows from them."""
    assert table.source is not None
    found = split_by_period(table, parts, session)
    return [found.get(period) or without_rows(table.source, period) for period in periods]
