"""Brings the targets in line with what is published."""

from dataclasses import replace

from partita.core.errors import PartitaError, TransientError
from partita.core.partition import Partition
from partita.core.snapshot import Stage
from partita.engine.executor import Executor
from partita.engine.log import RunLog
from partita.engine.steps import LoadJob
from partita.registry.writer import Writer
from partita.targets.catalog import Catalog
from partita.workspace.catalog import read_catalog
from partita.workspace.code import CodeChooser
from partita.workspace.removed_tables import leftover_warnings
from partita.workspace.targets import targets_behind
from partita.workspace.workspace import Workspace

_TRIES = 3


def load_targets(workspace: Workspace, writer: Writer, catalog: Catalog, executor: Executor, log: RunLog) -> None:
    """Only a load made under the lock from start to end counts: another may have put an older state over a newer."""
    try:
        workspace.store_ownership.require()
        workspace.store_ownership.record()
    except (PartitaError, OSError) as error:
        log.warnings.append(f"The store has not recorded this publication: {error}")
    for _ in range(_TRIES):
        with writer.undisturbed(workspace.context.store.folder):
            errors = _load_each(workspace, catalog, executor, log) if writer.holds_lock() else {}
        if writer.holds_lock():
            for target, cause in errors.items():
                remedy = "The registry has published; the next run loads this target again."
                log.fail(Partition(target, None), Stage.LOAD, f"{cause}\n  {remedy}")
            log.warnings += leftover_warnings(workspace, catalog)
            return
        writer.take_over()
        workspace = replace(workspace, code=CodeChooser(workspace.location, workspace.registry, None).for_main())
        catalog = read_catalog(workspace)
    raise TransientError(
        "the connection to the registry, and with it the writer's lock, was lost each time the targets were loaded",
        "Check the server, and that no pooler in transaction mode is in between. The next run loads them again.",
    )


def _load_each(workspace: Workspace, catalog: Catalog, executor: Executor, log: RunLog) -> dict[str, str]:
    """Returns the error of each target that failed."""
    errors = {}
    for target in targets_behind(workspace, catalog):
        try:
            log.notes.append(executor.load(LoadJob(workspace.context, workspace.pipeline.folder, target, catalog)))
        except (PartitaError, OSError) as error:
            errors[f"target {target}"] = str(error).removeprefix(
                f"{target.type} target {target.namespace or target.schema_}: "
            )
    return errors
