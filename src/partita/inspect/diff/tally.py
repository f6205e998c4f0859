"""What a comparison of one table has found so far."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from partita.core.diff import Sample
from partita.core.period import key_text
from partita.inspect.diff.sides import Side, Sides


class Kind(StrEnum):
    CHANGED = "changed"
    REMOVED = "removed"
    ADDED = "added"


ONLY_ON = {Side.BEFORE: Kind.REMOVED, Side.AFTER: Kind.ADDED}


class Found(NamedTuple):
    """A row on one side."""

    position: int
    texts: Sequence[str | None]


class Tally:
    def __init__(self, sides: Sides, sample_rows: int) -> None:
        self.sides = sides
        self.key: Sequence[str] = ()
        """Empty if whole rows are compared."""
        self.counts = {kind: Counter[int]() for kind in Kind}
        """By the partition's position. A row that moves counts where it arrives."""
        self.moved = 0
        self.columns = Counter[str]()
        self.notes: list[str] = []
        self._sample_rows = sample_rows
        self._samples: dict[Kind, list[tuple[int, Sample]]] = {kind: [] for kind in Kind}

    def samples_wanted(self, kind: Kind) -> int:
        return self._sample_rows - len(self._samples[kind])

    def add_changed_sample(self, before: Found, after: Found) -> None:
        rows = self.sides.row(Side.BEFORE, *before), self.sides.row(Side.AFTER, *after)
        sample = Sample(partition=self._key_text(after), before=rows[0], after=rows[1])
        if before.position != after.position:
            sample["moved_from"] = self._key_text(before)
        self._samples[Kind.CHANGED].append((after.position, sample))

    def add_sample(self, side: Side, found: Found) -> None:
        row = self.sides.row(side, *found)
        sample = Sample(partition=self._key_text(found), before=None if side else row, after=row if side else None)
        self._samples[ONLY_ON[side]].append((found.position, sample))

    def chosen_samples(self) -> list[Sample]:
        """The kinds take turns, so that a common one does not hide a rare one."""
        ranked = [(rank, *each) for found in self._samples.values() for rank, each in enumerate(found)]
        chosen = sorted(ranked, key=lambda each: each[0])[: self._sample_rows]
        return [sample for _, _, sample in sorted(chosen, key=lambda each: each[1])]

    def _key_text(self, found: Found) -> str | None:
        return key_text(self.sides.pairs[found.position].period)
