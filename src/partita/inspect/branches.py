"""A branch against its base."""

import re

from partita.core.branch import Branch
from partita.core.changeset import Move
from partita.core.location import Location
from partita.core.partition import Partition
from partita.core.period import in_order
from partita.core.snapshot import UNPUBLISHED
from partita.pipeline.loader import read_settings
from partita.registry.branches import find_branch
from partita.registry.code import published_code
from partita.registry.reader import Registry, open_registry
from partita.workspace.served import served_moves


def branch_moves(registry: Registry, branch: Branch) -> list[Move]:
    base = registry.heads(branch.base)[1]
    moves = [
        Move(Partition(name, period), base[name].get(period, UNPUBLISHED), changes.heads[period])
        for name, changes in branch.changes.tables.items()
        for period in in_order(changes.heads)
    ]
    return served_moves(registry, moves, published_code(registry, branch.base_code), branch.code, branch.base)


def branch_named(location: Location, name: str) -> str | None:
    """`name` if a branch has it, or None if it can only be the start of a run's id."""
    with open_registry(location, read_settings(location.folder).name) as registry:
        if find_branch(registry, name) is None and re.fullmatch(r"[0-9a-f-]*", name):
            return None
        return name
