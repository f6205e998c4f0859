"""`adopt`: takes over a store and targets that another registry, or a later state of this one, wrote to."""

from partita.core.location import Location
from partita.core.observer import Observer
from partita.targets.ownership import NotOwnerError, require_owner
from partita.workspace.catalog import read_catalog
from partita.workspace.home import foreign_home, record_home
from partita.workspace.targets import target_of
from partita.workspace.workspace import open_for_writing


def adopt(location: Location, observer: Observer | None = None) -> list[str]:
    """Changes no rows and no files of the store. Returns what was taken over."""
    location.require_main("adopt")
    with open_for_writing(location, "adopt", observer=observer, adopting=True) as (workspace, _):
        catalog, store, adopted = read_catalog(workspace), workspace.store_ownership, []
        pipeline = workspace.pipeline
        targets = [target_of(workspace, settings) for settings in pipeline.targets]
        # All are reached before any is changed.
        marks = [target.mark(catalog) for target in targets]
        try:
            store.require(to_free=True)
        except NotOwnerError:
            store.record(run_id="")
            adopted.append(store.name)
        for settings, target, mark in zip(pipeline.targets, targets, marks, strict=True):
            try:
                require_owner(catalog, mark, "")
            except NotOwnerError:
                target.adopt(catalog)
                adopted.append(f"the target {settings}")
        if foreign_home(workspace):
            record_home(workspace)
            adopted.append("the targets with relative paths")
        return adopted
