"""The closed periods that would leave with a table, or with the pipeline's name."""

from collections.abc import Collection

from partita.core.errors import PartitaError
from partita.core.partition import Partition, describe_all
from partita.planning.closed import closed_moves
from partita.planning.review import removals
from partita.registry.closures import closed_through, pipelines_with_closures
from partita.registry.reader import Registry


def closed_removals(registry: Registry, tables: Collection[str]) -> list[Partition]:
    """The closed partitions that main would stop serving without these tables."""
    if not tables:
        return []
    with registry.database.reading() as connection:
        through = closed_through(connection, registry.pipeline)
    closed = sorted(through.keys() & set(tables))
    return closed_moves(removals(dict.fromkeys(closed), registry.heads()[1]), through) if closed else []


def refuse_rename(registry: Registry) -> None:
    """For a folder's own registry. A new name starts a new history, which would replace the rows in its targets."""
    if registry.number():
        return
    with registry.database.reading() as connection:
        names = pipelines_with_closures(connection)
    for former in (Registry(registry.database, name) for name in names):
        if closed := closed_removals(former, former.heads()[1].keys()):
            raise PartitaError(
                f"this pipeline was named {former.pipeline}, and has closed periods: {describe_all(closed)}",
                f"Nothing was changed. A new name builds everything anew. Restore `name: {former.pipeline}` in "
                "pipeline.yaml, and `partita reopen` them before you rename it.",
            )
