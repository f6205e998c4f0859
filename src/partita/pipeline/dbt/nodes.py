"""What the plugin finds in a dbt project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

BATCHES = (("1901-02-03T04:05:06", "1902-03-04T05:06:07"), ("1903-07-08T09:10:11", "1904-08-09T10:11:12"))
"""The bounds for which a microbatch model is compiled. What differs between the two texts comes from the batch."""


@dataclass(frozen=True)
class Node:
    id: str
    type: str
    """`source`, `seed`, `model`, `snapshot`, `test` or `unit_test`."""
    name: str
    """For a source, SOURCE.TABLE."""
    package: str
    """The folder of the package that it comes from, if any."""
    file: str
    parents: Sequence[str] = ()
    relation: str = ""
    """How compiled SQL names it."""
    identifier: str = ""
    config: Mapping[str, Any] = field(default_factory=dict)
    description: str = ""
    column_descriptions: Mapping[str, str] = field(default_factory=dict)
    columns: Sequence[Sequence[str]] | None = None
    """Pairs of a name and the type that it has in dbt. None if they are not known before it is built."""
    sql: str = ""
    is_python: bool = False
    hooks: Sequence[str] = ()

    is_microbatch: bool = False
    reads_own_rows: bool = False
    batches: Sequence[str] = ()
    """Its SQL for each of `BATCHES`."""
    digest: str = ""
    """Of a seed's file and settings."""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """Where a source's rows are. It is given only to `init`, and never kept."""
    tested: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Of one of dbt's own four tests."""

    error: str = ""
    """dbt could not compile it."""
    sql_error: str = ""
    """DuckDB could not bind what dbt compiled."""
    obstacles: Sequence[Sequence[str]] = ()
    """Pairs of a key of `refusals.OBSTACLES` and its subject."""
    queries: Sequence[tuple[str, Sequence[str]]] = ()
    """What its macros ran, each with the nodes whose rows were there."""

    @property
    def is_ephemeral(self) -> bool:
        return self.config.get("materialized") == "ephemeral"


@dataclass(frozen=True)
class Override:
    """A project's or package's own version of a macro through which dbt materializes."""

    name: str
    package: str
    file: str

    @property
    def term(self) -> str:
        """What `exclude` calls it."""
        return f"{self.name}.override"


@dataclass(frozen=True)
class Manifest:
    nodes: Mapping[str, Node]
    """Sources, seeds, models and snapshots by id, parents first."""
    tests: Sequence[Node]
    unit_tests: Sequence[Node]
    overrides: Sequence[Override]
    hooks: Sequence[str]
    """`on-run-start` and `on-run-end`, if it has them."""
    materializations: Sequence[str]
    """Those that the project or a package defines."""
    unused: Mapping[str, Sequence[str]]
    """The names of what makes no rows, by sort."""
    variables: Sequence[str]
    """The environment variables that dbt read."""

    @staticmethod
    def read(answer: Mapping[str, Any]) -> "Manifest":
        return Manifest(
            {each["id"]: Node(**each) for each in answer["nodes"]},
            [Node(**each) for each in answer["tests"]],
            [Node(**each) for each in answer["unit_tests"]],
            [Override(**each) for each in answer["overrides"]],
            *(answer[key] for key in ("hooks", "materializations", "unused", "variables")),
        )
