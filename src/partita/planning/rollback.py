"""Which pointers a rollback moves, and the holds that it leaves."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from partita.core.errors import PartitaError
from partita.core.partition import Day, Partition
from partita.pipeline.spec import Table
from partita.planning.facts import NOTHING, Fingerprint, Head, Snapshot, TableFacts
from partita.planning.planner import Planner


class Move(NamedTuple):
    """What a past run did to one partition."""

    partition: Partition
    before: Head
    after: Head
    last_changed_by: str
    """The run that put today's build in place."""


@dataclass(frozen=True)
class Undo:
    run_id: str
    restored: Mapping[str, Mapping[Day, Head]]
    moved_on: frozenset[str]
    """Whole tables that a later run has changed. They are rebuilt, since the older build lacks the later days."""
    rejected: Mapping[str, str]
    """For each table whose version is undone, that version."""
    leaves_holds: bool
    """Undoing a rollback restores the holds of before, and adds none."""


def plan_undo(run_id: str, moves: Sequence[Move], snapshot: Snapshot, force: bool, of_rollback: bool) -> Undo:
    restored: dict[str, dict[Day, Head]] = defaultdict(dict)
    conflicts, moved_on, rejected = [], set(), {}
    for move in moves:
        name, day = move.partition
        if name not in snapshot.tables or _ids(move.before) == _ids(move.after):
            continue
        now = snapshot.tables[name].heads.get(day, NOTHING)
        if _ids(now) == _ids(move.before):
            continue
        before, after = move.before.proof, move.after.proof
        if before and after and before.recipe.version != after.recipe.version:
            rejected[name] = after.recipe.version
        if _ids(now)[0] != _ids(move.after)[0]:
            if day is None and not (force and now.proof and now.proof.delivery_id):
                moved_on.add(name)
                continue
            conflicts.append(move)
        restored[name][day] = move.before
    if conflicts and not force:
        listed = "; ".join(f"{move.partition} by run {move.last_changed_by}" for move in conflicts[:8])
        more = f"; and {len(conflicts) - 8:,} more" if len(conflicts) > 8 else ""
        raise PartitaError(
            f"rolling back run {run_id} would discard later changes: {listed}{more}",
            "Roll back the later run first, or add --force to discard its changes to these days.",
        )
    if not restored and not moved_on:
        raise PartitaError(
            f"nothing that run {run_id} published is left to undo",
            "It has been rolled back already, or changed nothing. `partita history` shows what each run published.",
        )
    return Undo(run_id, restored, frozenset(moved_on), rejected, not of_rollback)


def rejected_days(table: Table, facts: TableFacts) -> list[Day]:
    """The held days on which a rollback took back today's version."""
    held = {day: head for day, head in facts.heads.items() if head.hold and head.hold.version == facts.version}
    if not held:
        return []
    in_use = {head.proof.recipe.version for head in facts.heads.values() if head.proof}

    def is_rejected(head: Head) -> bool:
        if head.proof:
            return head.proof.recipe.version != facts.version
        # Of a first run, whose inputs were withdrawn too, it is not known whether the code was at fault.
        has_inputs = head.hold is not None and not table.source and bool(re.search(r"=\w", head.hold.inputs))
        return facts.version not in in_use and (bool(in_use) or has_inputs)

    return [day for day, head in held.items() if is_rejected(head)]


def _ids(head: Head) -> tuple[int | None, int | None]:
    return head.build.id if head.build else None, head.proof.id if head.proof else None


def restore(planner: Planner, table: Table, undo: Undo) -> None:
    """Stage one table's restored heads. Its parents must be assessed."""
    facts, restored = planner.snapshot.tables[table.name], undo.restored.get(table.name, {})
    rejected = {day: facts.proof(day) for day in restored}
    for day, head in restored.items():
        # A day with nothing published is assessed only while it has a hold, whose terms are filled in below.
        planner.stage(table.name, day, head._replace(hold=Fingerprint("", "", "")) if undo.leaves_holds else head)
    if not restored or not undo.leaves_holds:
        return
    standings = planner.assess(table)
    for day, build in rejected.items():
        hold = None
        if day in standings:
            # A model's rejected inputs are being undone too, so its hold is on the inputs that it is left with.
            hold = standings[day].recipe._replace(version=build.recipe.version if build else facts.version)
            if table.source:
                hold = hold._replace(dated=build.recipe.dated if build else "")
        planner.stage(table.name, day, restored[day]._replace(hold=hold))
