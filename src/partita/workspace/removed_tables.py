"""Tables that have left the pipeline, or a target's `tables`. Targets keep their rows until a person accepts that."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.pipeline.settings import TargetSettings
from partita.targets.catalog import Catalog
from partita.targets.contents import chosen_tables
from partita.workspace.targets import target_of
from partita.workspace.workspace import Workspace


class Leftover(NamedTuple):
    target: TargetSettings
    table: str
    builds: Sequence[Build]
    """Those that the target still reads from the store."""


def leftovers_of(workspace: Workspace, catalog: Catalog, target: TargetSettings) -> Iterator[Leftover]:
    neighbours = [other for other in workspace.pipeline.targets if _place(other) == _place(target)]
    served = {table for other in neighbours for table in chosen_tables(catalog, other)}
    for table, builds in target_of(workspace, target).leftovers(catalog).items():
        if table not in served:
            yield Leftover(target, table, builds)


def find_leftovers(workspace: Workspace, catalog: Catalog) -> list[Leftover]:
    """In the targets that can be reached."""
    found: list[Leftover] = []
    for target in workspace.pipeline.targets if catalog.number else ():
        with suppress(PartitaError, OSError):
            found += leftovers_of(workspace, catalog, target)
    return found


def leftover_warnings(workspace: Workspace, catalog: Catalog) -> list[str]:
    warnings = [
        f"{table} has left {'the `tables` of a target' if table in catalog.tables else 'the pipeline'}, and "
        f"{target} keeps its last rows. `partita accept {table} --reason TEXT` removes them."
        for target, table, _ in find_leftovers(workspace, catalog)
    ]
    return list(dict.fromkeys(warnings))


def _place(target: TargetSettings) -> tuple[object, ...]:
    return target.type, target.path, target.database, target.schema_, target.catalog, target.namespace
