"""A `path` into a Parquet column of JSON text, as a database's `jsonb` and a function's dicts are kept."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from partita.core.errors import PartitaError
from partita.pipeline.settings import ColumnSettings, SourceSettings
from partita.sources.casting.columns import texts_of
from partita.sources.casting.json_text import DECODER
from partita.sources.formats import headers
from partita.sources.formats.batches import Batch
from partita.sources.formats.json import Record
from partita.sources.formats.json_fields import Picker

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), pa.json_())


class JsonColumns:
    def __init__(self, schema: Any, source: SourceSettings, taken: Sequence[str], location: str) -> None:
        """`taken` has the dotted names of all that the file holds in its own types."""
        found = headers.candidates(taken, source.columns)
        texts = [field.name for field in schema if field.type in _TEXT_TYPES]
        self._paths: dict[str, str] = {}
        """For each delivered column that is entered, a path that does."""
        self.declared: dict[str, ColumnSettings] = {}
        for name, column in source.columns.items():
            first, _, rest = (column.path or "").partition(".")
            for holder in (text for text in texts if rest and headers.loose(text) == headers.loose(first)):
                if name not in found:
                    self._paths[holder] = column.path or ""
                    self.declared[name] = column
        self._picker = Picker(source.model_copy(update={"columns": self.declared}), may_lack_all=True)
        self._location = location

    def added_to(self, batch: Batch, rows: Any) -> Batch:
        if not self.declared:
            return batch
        if not rows.num_rows:
            return replace(batch, under_null=set(self.declared))
        columns = [texts_of(rows.column(name)).to_pylist() for name in self._paths]
        records = [
            Record(line, "".join(filter(None, texts)), dict(map(self._decoded, self._paths, texts)))
            for line, *texts in zip(batch.lines, *columns, strict=True)
        ]
        picked = self._picker.batch(records)
        return replace(
            picked,
            values={**batch.values, **picked.values},
            header=batch.header,
            row_text=batch.row_text,
            contents=batch.contents,
            undeclared=batch.undeclared,
            faults={},
            unfit=picked.faults,
        )

    def _decoded(self, name: str, text: str | None) -> tuple[str, Any]:
        try:
            return name, None if text is None else DECODER.decode(text)
        except (ValueError, RecursionError):
            cause = f"{name} is not a struct or JSON, so the path {self._paths[name]} cannot reach into it"
            raise PartitaError(cause, "Correct the column's `path`.", self._location) from None
