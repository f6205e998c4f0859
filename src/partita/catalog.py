"""What is published, as readers and targets see it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from partita.partition import Day
from partita.records import BuildFile, CheckResult


class PublishedBuild(NamedTuple):
    build_id: int
    day: Day
    file: BuildFile
    version: str
    run_id: str
    rows_in: int = 0
    rows_dropped: int = 0
    seconds: float = 0.0
    suite: str = ""
    """The digest of the suite that it last passed."""


@dataclass(frozen=True)
class Catalog:
    pipeline: str
    number: int
    """Of the newest publication."""
    tables: Mapping[str, Sequence[PublishedBuild]]
    """Every table of the pipeline, oldest day first; empty if nothing of it is published."""
    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The unique key of each whole upsert and scd2 table."""
    checks: Callable[[Sequence[PublishedBuild]], Mapping[int, Sequence[CheckResult]]] = lambda builds: {}
    """Reads the newest check results of these builds, by `build_id`."""
    ever_published: Callable[[str], Sequence[PublishedBuild]] = lambda table: ()
    """Reads every build of a table that was once published and still has its file, oldest first."""
