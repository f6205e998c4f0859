"""A source while it is worked out."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.batches import Batch, blamed_on
from partita.sources.formats.reader import read_batches


class DataFile(NamedTuple):
    path: Path
    label: str
    """For people."""
    format: str
    period: PartitionKey = None


Batches = Iterator[tuple[DataFile, Batch]]
_THREADS = 4


@dataclass
class DraftColumn:
    name: str
    aliases: list[str] = field(default_factory=list)
    path: str | None = None
    optional: bool = False
    stated: list[str] = field(default_factory=list)
    """The types that the files or the database give it, to be tried in this order. Empty if its values must tell."""
    is_stated_text: bool = False
    """If so, it stays text unless it holds dates."""
    has_own_points: bool = False
    """Whether its format stores numbers, whose point never marks thousands."""
    has_other_separator: bool = False
    """Whether its files separate fields with something else than a comma, as those with decimal commas do."""
    has_mixed_separators: bool = False
    """Whether some do and some do not. They may then differ in their decimal marks too."""
    type: str = "text"
    nulls: list[str] | None = None

    def entry(self) -> dict[str, Any]:
        given = {"path": self.path, "aliases": self.aliases, "optional": self.optional}
        nulls = {} if self.nulls is None else {"nulls": self.nulls}
        return {"type": self.type} | {key: value for key, value in given.items() if value} | nulls


@dataclass
class Draft:
    name: str
    files: list[DataFile]
    settings: dict[str, Any]
    """The keys of pipeline.yaml, but for `columns`."""
    columns: list[DraftColumn] = field(default_factory=list)
    checks: list[dict[str, Any]] = field(default_factory=list)
    rows: int = 0
    choices: list[str] = field(default_factory=list)
    unsettled: list[str] = field(default_factory=list)

    def source(self, **keys: Any) -> SourceSettings:
        columns = {column.name: column.entry() for column in self.columns}
        return SourceSettings.model_validate(self.settings | {"columns": columns} | keys)


def read_all(
    files: list[DataFile],
    source: SourceSettings,
    consume: Callable[[Batches], None],
    progress: Callable[[int, int], None],
) -> dict[DataFile, PartitaError]:
    """Hands each period's batches to `consume`, on several threads. Returns the errors of the files that failed."""
    errors: dict[DataFile, PartitaError] = {}

    def batches(some: list[DataFile]) -> Batches:
        for file in some:
            try:
                with blamed_on(file.label), file.path.open("rb") as stream:
                    for batch in read_batches(stream, Part(file.label, "", 0, file.format), source, file.period):
                        if batch.lines and not batch.is_footnote:
                            yield file, batch
            except PartitaError as error:
                errors[file] = error

    periods = [list(some) for _, some in groupby(files, lambda file: file.period)]
    progress(0, len(periods))
    with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
        for done, _ in enumerate(pool.map(consume, map(batches, periods)), 1):
            progress(done, len(periods))
    return {file: errors[file] for file in files if file in errors}


def described(error: PartitaError) -> str:
    return f"{error.where}: {error.cause}" if error.where else error.cause


def listed(names: list[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
