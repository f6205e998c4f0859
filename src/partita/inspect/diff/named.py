"""`partita diff NAME`: from a name to its moves, and on to their diff."""

from collections.abc import Sequence

from partita.core.changeset import Move
from partita.core.diff import NamedDiff
from partita.core.errors import UsageError
from partita.core.partition import is_public
from partita.inspect.branches import branch_moves
from partita.inspect.diff.sides import Pair
from partita.inspect.diff.tables import diff_of
from partita.planning.scope import select_tables, selector_terms
from partita.registry.code import code_around
from partita.workspace.served import served_moves
from partita.workspace.workspace import Workspace


def moves_of(workspace: Workspace, name: str) -> Sequence[Move]:
    """What a branch changes, or what the run whose id starts with `name` has changed."""
    if workspace.branch:
        return branch_moves(workspace.registry, workspace.branch)
    run = workspace.registry.past_run(name)
    if workspace.registry.is_dry_run(run.run_id):
        remedy = "`partita reprocess --dry-run` prints its diff again. `partita history` lists the runs that published."
        raise UsageError(f"run {run.run_id} was a dry run or worked on a branch, and changed nothing", remedy)
    before, changed = code_around(workspace.registry, run.run_id)
    code, number = {table: each.code for table, each in changed.items()}, workspace.registry.find_run(run.run_id)[2]
    return served_moves(workspace.registry, run.moves, before, code, number)


def read_diff(workspace: Workspace, name: str, select: Sequence[str] = (), sample_rows: int = 0) -> NamedDiff:
    moves = _selected(
        workspace, [move for move in moves_of(workspace, name) if is_public(move.partition.table)], select
    )
    for move in moves:
        pair = Pair.of(move)
        if pair.differs and not all(map(workspace.context.store.exists, pair.keys)):
            raise UsageError(
                f"`partita gc` has freed the rows of {move.partition} from before or after {name}",
                "Choose a later run, or other tables with --select. `partita gc --keep-days N` keeps more.",
            )
    return NamedDiff(pipeline=workspace.pipeline.name, name=name, **diff_of(workspace, moves, sample_rows))


def _selected(workspace: Workspace, moves: list[Move], select: Sequence[str]) -> list[Move]:
    """A table that is not in this folder's pipeline can be named too."""
    if not (terms := selector_terms(select)):
        return moves
    others = {name.lower(): name for name in {move.partition.table for move in moves} - set(workspace.pipeline.tables)}
    chosen = {others[name] for term in terms if (name := term.strip("+").lower()) in others}
    if rest := [term for term in terms if term.strip("+").lower() not in others]:
        chosen |= select_tables(workspace.pipeline, rest)
    return [move for move in moves if move.partition.table in chosen]
