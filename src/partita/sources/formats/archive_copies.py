"""Files of one zip that hold the same rows, in whatever order or format."""

from collections.abc import Mapping
from functools import partial

import duckdb
import numpy as np
import pyarrow.compute as pc

from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import casters_of, texts_of
from partita.sources.formats.batches import Batch, labelled
from partita.sources.overlapping_rows import Fields, closest_pairs, overlap
from partita.sources.shared_rows import likely_pairs, share_held

_REMEDY = "Remove one of them. To count both, unpack the zip file and `partita accept` the copy."


class MemberRows:
    def __init__(self, source: SourceSettings, db: duckdb.DuckDBPyConnection) -> None:
        self._casters = casters_of(source, "UTC")
        self._db = db
        self._files: dict[str, Fields] = {}

    def add(self, batch: Batch) -> None:
        if batch.lines and not batch.is_footnote:
            declared = [
                (name, texts_of(self._casters[name].cast(values, partial(batch.notation, name)).values))
                for name, values in batch.values.items()
            ]
            texts = pc.binary_join_element_wise(labelled(declared, len(batch.lines)), batch.undeclared(), "")
            self._files.setdefault(batch.member, Fields(self._db)).add(texts)

    def refuse_copies(self, location: str) -> None:
        if len(self._files) > 1 and (cause := _find_copy(self._files)):
            raise PartitaError(cause, _REMEDY, location)


def _find_copy(files: Mapping[str, Fields]) -> str | None:
    names, hashes = list(files), [each.rows for each in files.values()]
    for outer, inner in likely_pairs(hashes):
        if np.array_equal(np.sort(hashes[outer]), np.sort(hashes[inner])):
            return f"{names[outer]} has the same rows as {names[inner]}"
        if share := share_held(hashes[outer], hashes[inner]):
            return f"part of {names[outer]} has the same rows as {'most of ' * (share < 1)}{names[inner]}"
    for one, other in ((names[outer], names[inner]) for outer, inner in closest_pairs(hashes)):
        if overlap(files[one], files[other]):
            return f"part of {one} has the same rows as part of {other}"
    return None
