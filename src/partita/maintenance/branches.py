"""`branch list` and `branch drop`."""

from partita.core.branch import Branch
from partita.core.code import PROTECTION
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.outcome import BranchSummary
from partita.core.partition import is_public
from partita.inspect.branches import branch_moves
from partita.pipeline.loader import read_settings
from partita.registry.branch_writer import open_branch_writer
from partita.registry.branches import read_branches, require_branch
from partita.registry.history import timestamp
from partita.registry.reader import Registry, open_registry


def list_branches(location: Location) -> list[BranchSummary]:
    with open_registry(location, read_settings(location.folder).name) as registry, registry.database.reading():
        return [_summary(registry, branch) for branch in read_branches(registry)]


def _summary(registry: Registry, branch: Branch) -> BranchSummary:
    return BranchSummary(
        name=branch.name,
        user=branch.user_name,
        created_at=timestamp(branch.created_at),
        updated_at=timestamp(branch.updated_at),
        behind=registry.number() - branch.base,
        code=[name for name in branch.code if name != PROTECTION],
        changed=sum(move.changes_rows and is_public(move.partition.table) for move in branch_moves(registry, branch)),
        failed=sum(each.stage.is_fault for each in branch.changes.failures().values() if each),
    )


def drop_branch(location: Location, name: str, observer: Observer | None = None) -> None:
    """Its files stay until `gc` frees them."""
    with open_registry(location, read_settings(location.folder).name) as registry:
        require_branch(registry, name)
        with open_branch_writer(registry, name, (observer or Observer()).waiting) as writer:
            writer.remove_branch(require_branch(registry, name))
