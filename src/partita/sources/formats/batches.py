"""Rows as delivered, in the one shape that every format is read into."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.errors import PartitaError
from partita.sources.casting.notation import NotationOf, nothing_settled
from partita.sources.formats.headers import loose
from partita.sources.shared_rows import LABEL_END, LABEL_START

BATCH_ROWS = 50_000
BATCH_CHARACTERS = 4 * 2**20


class Fault(NamedTuple):
    """Why a row cannot be read."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class Batch:
    lines: Sequence[int]
    """For each row, the line of the file that it starts on; in a sheet or a Parquet file, its row number."""
    values: Mapping[str, Any]
    """An Arrow array for each declared column that is there."""
    header: Sequence[str]
    """Every delivered name."""
    row_text: Callable[[int], str]
    contents: Callable[[], Any]
    """An Arrow array with a text for each row, which changes when any of its values does. Days' digests are
    made of it, so it must stay the same for the same bytes."""
    undeclared: Callable[[], Any]
    """The other columns, `labelled`."""
    faults: Mapping[int, Fault] = field(default_factory=dict)
    """Rows that cannot be read as a whole."""
    unfit: Mapping[int, Fault] = field(default_factory=dict)
    """Rows with a value that cannot be trusted. They still have their day."""
    under_null: Set[str] = frozenset()
    """Declared columns whose parent is null in some record."""
    lacking: Set[str] = frozenset()
    """Declared columns whose parent has other fields, but not theirs, in some record."""
    is_footnote: bool = False
    """These lines stand under the table, and are no rows of it."""
    own_points: Set[str] = frozenset()
    """Declared columns with a fraction that the format stores as a number, so that its point is a decimal point."""
    other_cells: Sequence[Any] = ()
    """The undeclared columns of a CSV file or a sheet, as text."""
    has_semicolons: bool = False
    """Whether they separate its fields, as they do where numbers have decimal commas."""
    notation: NotationOf = nothing_settled
    member: str = ""
    """Its file's name inside a zip."""

    def within(self, location: str) -> str:
        return f"{location}/{self.member}" if self.member else location


class Presence:
    """The declared columns that some batches have."""

    def __init__(self) -> None:
        self._seen, self._under_null, self._lacking = set[str](), set[str](), set[str]()

    def add(self, batch: Batch) -> None:
        self._seen |= batch.values.keys()
        self._under_null |= batch.under_null
        self._lacking |= batch.lacking

    @property
    def columns(self) -> set[str]:
        """A null in place of a column's parent stands for it only if no record shows a parent without it."""
        return self._seen | (self._under_null - self._lacking)


def labelled(columns: Sequence[tuple[str, Any]], rows: int = 0) -> Any:
    """One text a row from named text columns, blind to their order and to NULLs."""
    ordered = sorted(columns, key=lambda column: loose(column[0]))
    pieces = [pc.binary_join_element_wise(label(name), texts, "") for name, texts in ordered]
    return pc.binary_join_element_wise(*pieces, "", null_handling="replace") if pieces else pa.repeat("", rows)


def label(name: str) -> str:
    return f"{LABEL_START}{loose(name)}{LABEL_END}"


@contextmanager
def blamed_on(location: str) -> Iterator[None]:
    """A value or a size that a library cannot take fails the days of its file, and no others."""
    try:
        yield
    except MemoryError:
        remedy = "Deliver it as CSV, JSON Lines or several files, or run with more memory."
        raise PartitaError("there is too little memory to read it", remedy, location) from None
    except (ArithmeticError, ValueError, pa.ArrowException) as error:
        raise PartitaError(f"it cannot be read: {error}", "Have it delivered again.", location) from error


def quoted(text: str, most: int = 80) -> str:
    return json.dumps(text if len(text) <= most else f"{text[:most]}...", ensure_ascii=False)
