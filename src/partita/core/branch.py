"""A branch: a named changeset over one publication of main, with the code that made it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from partita.core.changeset import Changeset
from partita.core.code import TableCode


@dataclass(frozen=True)
class Branch:
    name: str
    id: str
    """Tells it from an earlier branch of the same name."""
    run_id: str
    """The run that wrote it last. The next write must find it unchanged."""
    checkout: str
    """A digest of the machine and folder that gave it its code."""
    user_name: str
    base: int
    """The number of main's publication that it was built on."""
    base_code: int
    """The id of the newest row of published code at that time."""
    first_code: int
    """The same when it was created."""
    code: Mapping[str, TableCode | None]
    """The tables whose code differs from main's at `base_code`. None removes a table."""
    changes: Changeset
    created_at: datetime
    updated_at: datetime


def views_file(branch: str) -> str:
    """No name holds a plus, so no two branches share a file."""
    return f"warehouse.{branch.replace('/', '+')}.duckdb"
