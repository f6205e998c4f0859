"""The keys that a snapshot lacks only because it was read before its end was written."""

from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.column_names import ID_OR_CODE
from partita.core.delivery import Part
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import texts_of
from partita.sources.formats.reader import read_batches
from partita.storage.store import Store


def returning_keys(source: SourceSettings, store: Store, earlier: Part, captured: Part, whole: IO[bytes]) -> int:
    """How many keys of the `earlier` capture are not in the next one, and are in the `whole` file. A key is a unique
    column that is named like an id or comes first, or else the whole row."""
    with store.raw(earlier.sha256).open("rb") as first, store.raw(captured.sha256).open("rb") as second:
        before, cut, now = (_columns(stream, captured, source) for stream in (first, second, whole))
    likely = [*filter(ID_OR_CODE.search, source.columns), next(iter(source.columns))]
    key = next((name for name in likely if _is_unique(before[name]) and _is_unique(now[name])), "")
    lost = before[key].filter(pc.invert(pc.is_in(before[key], cut[key])))
    return int(pc.is_in(lost, now[key]).true_count)


def _is_unique(values: Any) -> bool:
    return bool(pc.count_distinct(values).as_py() == len(values))


def _columns(stream: IO[bytes], part: Part, source: SourceSettings) -> dict[str, Any]:
    """As text, with the whole rows under no name."""
    chunks: dict[str, list[Any]] = {name: [] for name in (*source.columns, "")}
    stream.seek(0)
    for batch in (batch for batch in read_batches(stream, part, source) if batch.lines and not batch.is_footnote):
        for name in source.columns:
            chunks[name].append(texts_of(batch.values.get(name, pa.nulls(len(batch.lines)))))
        chunks[""].append(texts_of(batch.contents()))
    texts = {name: pa.chunked_array(some, pa.string()).cast(pa.large_string()) for name, some in chunks.items()}
    return {name: each.combine_chunks() for name, each in texts.items()}
