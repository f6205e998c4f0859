"""The refusal of a model that loses rows to an input that was not captured, where its code does not show that."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from partita.core.errors import PartitaError
from partita.jobs import BuildSpec
from partita.transforms.trials import Trials

_EMPTY_SIDES: ContextVar[list[set[object]] | None] = ContextVar("empty_sides", default=None)


def refuse_unmatched_facts(trials: Trials, rows: int) -> None:
    """If it gives the same without the period's other rows, none of them has got past the empty input."""
    if not trials.spec.uncaptured:
        return
    others = (seen for seen in trials.spec.inputs if seen.table != trials.table.name)
    facts = [seen for seen in others if seen.is_partitioned and seen.builds and not seen.is_sliced]
    without = trials.rows(lambda seen: replace(seen, builds=()) if seen in facts else seen) if facts and rows else None
    if not rows or (without and trials.is_same(without, trials.rows(lambda seen: seen))):
        first = trials.spec.uncaptured[0]
        raise PartitaError(first.cause, first.remedy)


def note_merge(merge: Any) -> None:
    if (sides := _EMPTY_SIDES.get()) is not None:
        for kept, other, side in ((merge.left, merge.right, "left"), (merge.right, merge.left, "right")):
            keeps_all = merge.how in (side, "outer") and not getattr(merge, "anti_join", False)
            if len(kept) and not len(other) and not keeps_all:
                sides.append(set(other.columns))


@contextmanager
def refusing_empty_merges(spec: BuildSpec) -> Iterator[None]:
    """As SQL's inner and anti joins are. A frame that has another input's columns may be rightly empty."""
    sides: list[set[object]] = []
    token = _EMPTY_SIDES.set(sides if spec.uncaptured else None)
    try:
        yield
    finally:
        _EMPTY_SIDES.reset(token)
    for each in spec.uncaptured:
        own = {column.name for seen in spec.inputs if seen.table == each.table for column in seen.columns}
        others = {column.name for seen in spec.inputs if seen.table != each.table for column in seen.columns}
        if any(side & (own - others) or not side & (others - own) for side in sides):
            raise PartitaError(each.cause, each.remedy)
