"""What is published, as readers and targets see it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from partita.core.build import Build
from partita.core.checks import CheckResult

TABLE = ""
"""Among a table's descriptions, the key of its own."""


class Publication(NamedTuple):
    """Two registries use the same numbers, but not with the same runs. Number 0 is the state before any."""

    number: int
    run_id: str
    closed_at: str = ""
    """The time of the newest `close`, which a copy of the registry must know too, though it publishes nothing."""

    def __str__(self) -> str:
        return f"{self.number} {self.run_id}{self.closed_at and f' {self.closed_at}'}"

    @classmethod
    def parse(cls, text: str) -> "Publication | None":
        number, _, rest = text.partition(" ")
        run_id, _, closed_at = rest.partition(" ")
        return cls(int(number), run_id, closed_at) if number.isdecimal() else None


def identity(build: Build) -> str:
    """All that decides a build's rows in a target. Its id would not do: another registry reuses it."""
    return f"{build.period} {build.file.sha256} {build.version} {build.run_id}"


@dataclass(frozen=True)
class Catalog:
    pipeline: str
    number: int
    """The number of the newest publication."""
    tables: Mapping[str, Sequence[Build]]
    """Every table of the pipeline, oldest period first; empty if nothing of it is published."""
    keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The unique key of each unpartitioned upsert and scd2 table."""
    suites: Mapping[int, str] = field(default_factory=dict)
    """By build id, the digest of the suite that it last passed."""
    checks: Callable[[Sequence[Build]], Mapping[int, Sequence[CheckResult]]] = lambda builds: {}
    """Reads the newest check results of these builds, by id."""
    ever_published: Callable[[str], Sequence[Build]] = lambda table: ()
    """Reads every build of a table that was once published and still has its file, oldest first."""
    published_at: Callable[[str, int], Sequence[Build]] = lambda table, number: ()
    """Reads a table's builds as of a publication, also if the table has left the pipeline."""
    publisher: Callable[[int], str] = lambda number: ""
    """Reads the id of the run that made a publication; empty if there is no such publication."""
    has_runs: Callable[[Collection[str]], bool] = lambda run_ids: True
    """Reads whether the registry knows all of these runs."""
    close_times: Callable[[], Sequence[str]] = lambda: ()
    """Reads when each `close` was made, oldest first."""
    removals: frozenset[str] = frozenset()
    """Tables that a target no longer serves and may now let go. It keeps the rows of any other."""
    descriptions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By table, and then by `TABLE` or a column's lower-case name. None is empty."""

    @property
    def publication(self) -> Publication:
        return Publication(self.number, self.publisher(self.number), *self.close_times()[-1:])

    @cached_property
    def identities(self) -> dict[str, list[str]]:
        """By table. A run asks for them several times."""
        return {table: list(map(identity, builds)) for table, builds in self.tables.items()}

    def knows(self, publication: Publication) -> bool:
        number, run_id, closed_at = publication
        return self.publisher(number) == run_id and (not closed_at or closed_at in self.close_times())
