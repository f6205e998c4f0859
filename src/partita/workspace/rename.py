"""What a pipeline would lose with a new `name`, which starts a new history and replaces the rows in its targets."""

from partita.core.errors import PartitaError
from partita.core.partition import Partition, describe_all
from partita.pipeline.spec import PipelineSpec
from partita.registry.provenance import newest_keys
from partita.registry.reader import Registry
from partita.storage.store import Store
from partita.workspace.closed import closed_removals


def refuse_rename(registry: Registry, pipeline: PipelineSpec, store: Store, is_shared: bool) -> None:
    """In a folder's own registry any other name is a former one. In a shared one, its builds must be in this store."""
    if registry.number():
        return
    captured = [name for name, table in pipeline.tables.items() if table.source and table.source.capture]
    for former in registry.other_pipelines():
        if is_shared and not any(map(store.exists, newest_keys(former))):
            continue
        remedy = f"Nothing was changed. A new name builds everything anew. Restore `name: {former.pipeline}`"
        if closed := closed_removals(former, former.heads()[1].keys()):
            raise PartitaError(
                f"this pipeline was named {former.pipeline}, and has closed periods: {describe_all(closed)}",
                f"{remedy} in pipeline.yaml, and `partita reopen` them before you rename it.",
            )
        if captures := [Partition(name, period) for name in captured for period in former.published_periods(name)]:
            raise PartitaError(
                f"this pipeline was named {former.pipeline}, and has captures that cannot be made again: "
                f"{describe_all(captures)}",
                f"{remedy} in pipeline.yaml, or move .partita aside to start without them.",
            )
