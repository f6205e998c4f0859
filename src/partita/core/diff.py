"""What a change does to tables, as the JSON that `diff` and `reprocess` print."""

from collections.abc import Iterable
from decimal import MAX_PREC, Context, Decimal
from functools import reduce
from typing import Any, NotRequired, TypedDict, TypeVar, cast

from partita.core.partition import Entry

T = TypeVar("T")
Row = dict[str, Any]
EXACT = Context(prec=MAX_PREC, traps=[])


class DiffEntry(Entry):
    rows_before: int | None
    rows_after: int | None
    sums: dict[str, list[Any]]


class TableChange(TypedDict):
    table: str
    versions_before: list[str]
    version_after: str
    columns_added: list[str]
    columns_removed: list[str]
    columns_retyped: list[str]
    code_diff: str


class Sample(TypedDict):
    partition: str | None
    before: Row | None
    after: Row | None
    moved_from: NotRequired[str | None]


class PartitionCounts(TypedDict):
    partition: str | None
    added: int
    removed: int
    changed: int


class TableDiff(TypedDict):
    table: str
    status: str
    """`added`, `removed` or `changed`, said of the table itself."""
    partitions: list[str | None]
    """Those whose files differ. Every figure covers only these."""
    key: list[str]
    """Empty if whole rows were compared."""
    added: int
    removed: int
    changed: int
    moved: int
    """Those of `changed` that are now in another partition."""
    columns: dict[str, int]
    sums: dict[str, list[Any]]
    by_partition: list[PartitionCounts]
    not_compared: list[str | None]
    """The partitions that the counts leave out. `notes` says why."""
    notes: list[str]
    samples: list[Sample]


class Diff(TypedDict):
    tables: list[TableDiff]
    diff: list[DiffEntry]
    changes: list[TableChange]
    """Also of the tables whose new code gives the same rows."""


class NamedDiff(Diff):
    pipeline: str
    name: str


def without_samples(result: T) -> T:
    """A diff or an outcome, fit to be kept or posted."""
    fields = cast(dict[str, Any], result)
    if "tables" not in fields:
        return result
    return cast(T, fields | {"tables": [table | {"samples": []} for table in fields["tables"]]})


def exact_total(values: Iterable[object]) -> Decimal | None:
    """None if no value is known."""
    # By way of text: a float here stands for the decimal that it prints as.
    known = [Decimal(str(value)) for value in values if value is not None]
    return reduce(EXACT.add, known) if known else None
