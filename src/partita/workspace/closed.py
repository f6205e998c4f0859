"""The closed periods that would leave with a table."""

from collections.abc import Collection

from partita.core.partition import Partition
from partita.planning.closed import closed_moves
from partita.planning.review import removals
from partita.registry.closures import closed_through
from partita.registry.reader import Registry


def closed_removals(registry: Registry, tables: Collection[str]) -> list[Partition]:
    """The closed partitions that main would stop serving without these tables."""
    if not tables:
        return []
    with registry.database.reading() as connection:
        through = closed_through(connection, registry.pipeline)
    closed = sorted(through.keys() & set(tables))
    return closed_moves(removals(dict.fromkeys(closed), registry.heads()[1]), through) if closed else []
