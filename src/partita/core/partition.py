"""The unit of work, and how users see it named."""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from partita.core.period import PartitionKey, describe_periods, key_text

_INTERNAL_SUFFIX = ".all"


class Entry(TypedDict):
    """A partition in JSON."""

    table: str
    partition: str | None


class Partition(NamedTuple):
    """One period of a table, or an unpartitioned table."""

    table: str
    period: PartitionKey

    def __str__(self) -> str:
        return f"{public_name(self.table)}/{self.period}" if self.period else public_name(self.table)

    @property
    def arguments(self) -> str:
        """As a command takes it."""
        return str(self).replace("/", " ")

    def to_json(self) -> Entry:
        return {"table": public_name(self.table), "partition": key_text(self.period)}


def internal_name(table: str) -> str:
    """The name of the table in which a partitioned upsert keeps all its rows, before they are split by period."""
    return table + _INTERNAL_SUFFIX


def public_name(table: str) -> str:
    return table.removesuffix(_INTERNAL_SUFFIX)


def is_public(table: str) -> bool:
    return not table.endswith(_INTERNAL_SUFFIX)


def describe_problem(entry: Entry, problem: str) -> str:
    """The problem, headed by its partition unless it is already."""
    subject = "/".join(filter(None, (entry["table"], entry["partition"])))
    return problem if problem.startswith(f"{subject}:") else f"{subject}: {problem}"


def describe_partitions(table: str, keys: Iterable[PartitionKey]) -> str:
    """Such as `orders 2025-03-01..03-31, 2025-04-02`."""
    return f"{public_name(table)} {describe_periods(sorted(filter(None, keys)), most=12)}".strip()


def describe_all(partitions: Iterable[Partition]) -> str:
    keys: dict[str, list[PartitionKey]] = {}
    for table, period in partitions:
        keys.setdefault(table, []).append(period)
    return "; ".join(describe_partitions(table, some) for table, some in keys.items())


class SkippedInput(NamedTuple):
    """A model was built without this partition of one of its inputs."""

    model: str
    partition: Partition
