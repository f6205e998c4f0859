"""What must be the same in the flow's process, the Dask scheduler and its workers. Importing this is cheap."""

import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

import partita
from partita.core.errors import PartitaError

REMEDY = "Install the same Python and the same `partita[cluster]` on every machine, and restart scheduler and workers."


@cache
def describe_installation() -> str:
    """partita is told by its code too, as two commits share a version number."""
    root, digest = Path(partita.__file__).parent, hashlib.sha256()
    # `rglob` does not follow the links to `tasks` and its siblings in a checkout.
    for path in sorted([*root.glob("*.py"), *(path for folder in root.glob("*/") for path in folder.rglob("*.py"))]):
        digest.update(path.read_bytes())
    return (
        f"partita {version('partita')} ({digest.hexdigest()[:8]}), DuckDB {version('duckdb')}, "
        f"Prefect {version('prefect')}, Python {sys.version_info.major}.{sys.version_info.minor}"
    )


def require_same(who: str, theirs: str, flows: str) -> None:
    if theirs != flows:
        raise PartitaError(f"{who} has {theirs}, but this run has {flows}", REMEDY)
