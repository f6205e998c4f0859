"""What a pipeline would lose with a new `name`, which starts a new history and replaces the rows in its targets."""

from partita.core.errors import PartitaError
from partita.core.partition import Partition, describe_all
from partita.pipeline.spec import PipelineSpec
from partita.registry.reader import Registry
from partita.workspace.closed import closed_removals


def refuse_rename(registry: Registry, pipeline: PipelineSpec) -> None:
    """For a folder's own registry, where any other name is a former one."""
    if registry.number():
        return
    captured = [name for name, table in pipeline.tables.items() if table.source and table.source.capture]
    for former in registry.other_pipelines():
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
