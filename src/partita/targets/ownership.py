"""Who may change a store or a target: a registry that knows the last publication that it took."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from partita.core.errors import PartitaError
from partita.targets.catalog import Catalog, Publication


class NotOwnerError(PartitaError):
    @classmethod
    def of(cls, cause: str, where: str) -> "NotOwnerError":
        remedy = (
            "It is left as it was. Check PARTITA_REGISTRY_URL, PARTITA_STORE and the targets. "
            "To take it over on purpose, as after a restore, run `partita adopt`."
        )
        return cls(cause, remedy, where)


class Mark(NamedTuple):
    """What a store or target says of who wrote to it. Any registry may take one that says nothing."""

    publication: Publication | None = None
    run_ids: Collection[str] = ()
    """The runs that built its rows, which stand in where it records no publication."""


def is_shared(path: Path, pipeline_folder: Path) -> bool:
    """What lies in the pipeline's folder is copied with it, and belongs to whoever runs there."""
    return not path.resolve().is_relative_to(pipeline_folder.resolve())


def require_owner(catalog: Catalog, mark: Mark, where: str) -> None:
    if mark.publication and not catalog.knows(mark.publication):
        number, run_id, closed_at = mark.publication
        is_known = catalog.knows(Publication(number, run_id))
        taken = f"the close of {closed_at}" if is_known else f"publication {number} of run {run_id}"
        raise NotOwnerError.of(f"it took {taken}, which this registry does not know", where)
    if mark.run_ids and not catalog.has_runs(mark.run_ids):
        raise NotOwnerError.of("it was written by runs that this registry does not know", where)


def require_loadable(catalog: Catalog, mark: Mark, where: str) -> None:
    """A writer that has lost its lock must not put an older state over its successor's."""
    require_owner(catalog, mark, where)
    if mark.publication and mark.publication.number > catalog.number:
        raise PartitaError("a later run has loaded it meanwhile", "Run the command again.", where)
