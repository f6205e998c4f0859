"""Keeps a table's days readable as one table."""

from collections.abc import Iterable, Mapping

from partita.core.errors import PartitaError
from partita.core.partition import Day
from partita.core.schema import Columns, unite
from partita.pipeline.spec import Table
from partita.planning.facts import Build, Head, TableFacts


def misfits(
    table: Table, facts: TableFacts, staged: Mapping[Day, Build], before: Mapping[Day, Head | None]
) -> dict[Day, str]:
    """The staged days that must give way to what was there before, so that every column has one type; and why."""
    schemas = {day: head.proof.file.columns for day, head in facts.heads.items() if day and head.proof}
    if not table.dated or not (clash := _clash(schemas.values())):
        return {}
    fitting = dict.fromkeys(schema for day, schema in schemas.items() if day not in staged)
    refused = {}
    for day, build in staged.items():
        if error := _clash([*fitting, build.file.columns]):
            refused[day] = error
        else:
            fitting[build.file.columns] = None
    returning = [head.proof.file.columns for day in refused if (head := before[day]) and head.proof]
    # The days of a model that reads itself stand on one another.
    if table.reads_itself or _clash([*fitting, *returning]):
        return dict.fromkeys(staged, clash)
    return refused


def clash_after_undo(facts: TableFacts, restored: Mapping[Day, Head]) -> str:
    """Why the days that a rollback restores could not be read beside those that it leaves, if so."""
    proofs = {day: head.proof for day, head in {**facts.heads, **restored}.items() if day and head.proof}
    if not (clash := _clash(proof.file.columns for proof in proofs.values())):
        return ""
    later = max(
        (proof for day, proof in proofs.items() if day not in restored), key=lambda proof: proof.id, default=None
    )
    return f"run {later.run_id} has since built {later.day} with other types, and {clash}" if later else clash


def _clash(schemas: Iterable[Columns]) -> str:
    try:
        unite(schemas)
    except PartitaError as error:
        return str(error)
    return ""
