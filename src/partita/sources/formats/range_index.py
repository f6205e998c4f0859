"""A named index of evenly spaced integers, which pandas writes to Parquet as its bounds and not as a column."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from partita.sources.formats import headers


class RangeIndex(NamedTuple):
    name: str
    values: range

    def added_to(self, rows: Any, offset: int) -> Any:
        return rows.append_column(self.name, pa.array(self.values[offset : offset + rows.num_rows], pa.int64()))


def declared_index(file: Any, taken: Sequence[str], declared: headers.Declared) -> RangeIndex | None:
    """Only if a declared column has no other place. `taken` has the names of the stored ones."""
    with suppress(LookupError, TypeError, ValueError, OverflowError):
        [stated] = json.loads(file.schema_arrow.metadata[b"pandas"])["index_columns"]
        name, values = stated["name"], range(stated["start"], stated["stop"], stated["step"])
        # The metadata outlives a filter or a split of the rows. pandas ignores it then too.
        if name is not None and len(values) == file.metadata.num_rows:
            wanted = headers.candidates([str(name)], declared).keys() - headers.candidates(taken, declared).keys()
            return RangeIndex(str(name), values) if wanted else None
    return None
