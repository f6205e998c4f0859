"""Keeps a source's periods from mixing currencies, or from reading `1.250` in two ways."""

from collections import Counter
from collections.abc import Iterable, Mapping

from partita.core.build import Build
from partita.core.marks import ASSUMED, Mark, find_clash
from partita.core.period import PartitionKey, in_order
from partita.core.snapshot import Head, TableSnapshot
from partita.engine.builder import new_builds


def refuse_mark_clashes(before: TableSnapshot, heads: Mapping[PartitionKey, Head]) -> dict[PartitionKey, str]:
    new = {period: build for period, build in new_builds(before, heads).items() if build.source.marks}
    if not new:
        return {}
    published = {key: build for key, build in before.published().items() if key not in heads or heads[key].latest}
    after = _places([*(build for key, build in published.items() if key not in heads), *_latest(heads)])
    if not find_clash(after, after):
        return {}
    # A refused period keeps its published rows, so those count even where a new build is meant to replace them.
    known, refused = _places(published.values()), {}
    counts = Counter(build.source.marks for build in new.values())

    def doubt(period: PartitionKey) -> tuple[bool, int]:
        marks = new[period].source.marks
        return any(mark.sign in ASSUMED for mark in marks), -counts[marks]

    for period in sorted(in_order(new), key=doubt):
        if error := find_clash(new[period].source.marks, known):
            refused[period] = str(error)
        else:
            known = _places([new[period]]) | known
    return refused


def _latest(heads: Mapping[PartitionKey, Head]) -> list[Build]:
    return [head.latest for head in heads.values() if head.latest]


def _places(builds: Iterable[Build]) -> dict[Mark, str]:
    return {mark: str(build.period) for build in builds for mark in build.source.marks}
