"""A scan of a source's files, in the pipeline's folder or another."""

from collections.abc import Sequence
from pathlib import Path

from partita.core.errors import PartitaError, UsageError, explain_bug
from partita.core.period import PartitionKey
from partita.core.snapshot import Scan
from partita.pipeline.spec import Table
from partita.sources.files.scan import scan_source
from partita.workspace.workspace import Workspace


def scan_files(workspace: Workspace, table: Table, periods: Sequence[PartitionKey], folder: Path | None = None) -> Scan:
    pipeline, cache = workspace.pipeline, workspace.location.cache_folder
    try:
        return scan_source(table, folder or pipeline.folder, pipeline.timezone, cache, periods)
    except (UsageError, OSError):
        raise
    except Exception as error:
        return Scan(error=str(error if isinstance(error, PartitaError) else explain_bug(error)))
