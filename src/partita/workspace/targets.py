"""Which of a pipeline's targets are another registry's, and which are behind."""

from collections.abc import Iterator
from contextlib import suppress

from partita.core.errors import PartitaError
from partita.pipeline.settings import TargetSettings
from partita.targets.catalog import Catalog
from partita.targets.kinds import Target, open_target
from partita.targets.ownership import Mark, NotOwnerError, require_owner
from partita.workspace.workspace import Workspace


def target_of(workspace: Workspace, settings: TargetSettings) -> Target:
    return open_target(settings, workspace.pipeline.folder, workspace.context)


def foreign_targets(workspace: Workspace, catalog: Catalog) -> Iterator[NotOwnerError]:
    """One that cannot be reached is not among them: its load asks again."""
    for settings in workspace.pipeline.targets:
        target = target_of(workspace, settings)
        with suppress(PartitaError, OSError):
            mark = target.mark(catalog)
            try:
                require_owner(catalog, mark, f"the target {settings}")
            except NotOwnerError as error:
                yield error


def require_targets(workspace: Workspace, catalog: Catalog) -> None:
    """Refuse if any target is another registry's."""
    for refusal in foreign_targets(workspace, catalog):
        raise refusal


def targets_behind(workspace: Workspace, catalog: Catalog) -> Iterator[TargetSettings]:
    """A registry that has published nothing leaves them alone."""
    for settings in workspace.pipeline.targets if catalog.number else ():
        if not target_of(workspace, settings).is_current(catalog):
            yield settings


def renew_marks(workspace: Workspace, catalog: Catalog) -> None:
    """For a change that moves no rows. A target that is behind takes its mark with its next load."""
    for settings in workspace.pipeline.targets:
        target = target_of(workspace, settings)
        if target.is_current(catalog) and target.mark(catalog) != Mark():
            target.adopt(catalog)
