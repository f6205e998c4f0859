"""The rollbacks that a new snapshot of a source may repeat."""

from typing import TYPE_CHECKING, NamedTuple

from partita.core.period import PartitionKey, Period
from partita.pipeline.spec import Table

if TYPE_CHECKING:
    from partita.planning.state import State


class Rejection(NamedTuple):
    table: Table
    period: PartitionKey
    published: PartitionKey
    """Where the rows are that the rejected ones would have followed."""


def rejections_before(table: Table, state: "State", period: Period) -> list[Rejection]:
    """Those with no capture published since."""
    assert table.source is not None
    snapshot = state.table(table.name)
    earlier = sorted(each for each in snapshot.heads if each and each < period)
    last = max((each for each in earlier if snapshot.head(each).latest), default=None)
    places = [Rejection(table, each, last) for each in earlier if last is None or each >= last]
    # The captures under a dbt snapshot have such a twin.
    whole = table.source.model_copy(update={"capture": None})
    places += [Rejection(each, None, None) for each in state.pipeline.tables.values() if each.source == whole]
    return [each for each in places if state.table(each.table.name).head(each.period).rejected_deliveries]
