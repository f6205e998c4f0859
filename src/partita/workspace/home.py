"""Which of the folders that share a registry holds the targets with relative paths.

Another folder would load its own copies of them, and leave the ones that are read as they were.
"""

import json
import os
import socket
from pathlib import Path
from typing import NamedTuple

from partita.core.errors import PartitaError
from partita.workspace.workspace import Workspace

_MARK = "home"


class _Home(NamedTuple):
    host: str
    folder: str
    is_lasting: bool
    """It has had two runs in a row, which a worker's temporary clone never has."""


def require_home(workspace: Workspace) -> None:
    if refusal := foreign_home(workspace):
        raise refusal


def foreign_home(workspace: Workspace) -> PartitaError | None:
    """The path alone tells a home, as a container keeps its path and not its host name."""
    paths, own = _relative_targets(workspace), workspace.location.home
    if not (paths and (home := _read(workspace))) or home.folder == str(own):
        return None
    is_near = home.host == socket.gethostname()
    if not (any(os.path.exists(Path(home.folder, path)) for path in paths) if is_near else home.is_lasting):
        return None
    return PartitaError(
        f"the targets with relative paths ({', '.join(paths)}) are in {home.folder} on {home.host}, "
        "and this folder would leave them out of date",
        "Nothing was changed. Run this there or as a deployment, or set PARTITA_STATE to the .partita folder there. "
        "If the pipeline has moved here, run `partita adopt`.",
    )


def record_home(workspace: Workspace) -> None:
    if _relative_targets(workspace):
        before, place = _read(workspace), (socket.gethostname(), str(workspace.location.home))
        home = _Home(*place, is_lasting=before is not None and before[:2] == place)
        if home != before:
            workspace.store.write_mark(_MARK, json.dumps(home))


def _read(workspace: Workspace) -> _Home | None:
    try:
        return _Home(*json.loads(workspace.store.read_mark(_MARK)))
    except (ValueError, TypeError):
        return None


def _relative_targets(workspace: Workspace) -> list[str]:
    """None count if the registry is the folder's own. A variable that is not set fails the load instead."""
    targets = workspace.pipeline.targets if workspace.location.registry_url else ()
    paths = (os.path.expanduser(os.path.expandvars(target.file)) for target in targets if target.file)
    return [path for path in paths if not (os.path.isabs(path) or "://" in path or path.startswith("$"))]
