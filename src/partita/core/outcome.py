"""What comes of a request, as the JSON that commands print."""

from typing import Any, NotRequired, TypedDict

from partita.core.diff import DiffEntry, TableChange, TableDiff
from partita.core.partition import Entry


class PublishedEntry(Entry):
    version: str | None
    """None if the partition was withdrawn."""
    rows: int | None
    partial: NotRequired[bool]
    """Only on a period of which more was to come."""


class FailedEntry(Entry):
    error: str
    stage: str
    """`delivery`, `fetch`, `build`, `gate`, `review` or `load`."""


class CheckSummary(TypedDict):
    table: str
    check: str
    column: str | None
    severity: str
    passed: int
    failed: int
    failures: list[str]
    """The first few, each with its period."""


class Outcome(TypedDict):
    """Plain JSON: `--json` prints it, and the registry keeps it."""

    run_id: str | None
    pipeline: str
    command: str
    dry_run: bool
    published: list[PublishedEntry]
    unchanged: int
    """Partitions covered that needed no work, or were rebuilt with the same rows."""
    verified: int
    """Those of `unchanged` that have a new build, be it made now or reused."""
    warnings: list[str]
    failed: list[FailedEntry]
    notes: list[str]
    checks: list[CheckSummary]
    tables: NotRequired[list[TableDiff]]
    branch: NotRequired[str]
    """The branch that it worked on, or published."""
    undoes: NotRequired[str]
    """The id of the run that it rolled back."""
    held_back: NotRequired[bool]
    """Only if it was all or nothing, and part of it failed."""
    diff: NotRequired[list[DiffEntry]]
    changes: NotRequired[list[TableChange]]


class QualityReport(TypedDict):
    pipeline: str
    run_id: str
    passed: bool
    failed: list[FailedEntry]
    warnings: list[str]
    summary: list[CheckSummary]
    partitions: list[dict[str, Any]]


class Remark(Entry):
    problem: str


class Difference(Remark):
    command: str
    """What corrects it."""


class SourceComparison(TypedDict):
    asked: int
    differences: list[Difference]
    unanswered: list[Remark]


class Verification(TypedDict):
    partitions: int
    files: int
    recomputed: int
    problems: list[Remark]
    not_recomputed: list[Remark]
    """Built from other code or inputs than today's, so a rebuild would prove nothing."""
    sources: NotRequired[SourceComparison]


class Cleanup(TypedDict):
    dry_run: bool
    keep_days: int
    builds: int
    """How many files were freed, or would be."""
    raw: int
    bytes: int
    kept: int
    branches: list[str]
    """Those that were idle for `keep_days`, and are dropped."""
    warnings: list[str]


class ClosureResult(TypedDict):
    action: str
    """`close` or `reopen`."""
    day: str
    tables: list[str]
    partitions: int
    reason: str
    warnings: list[str]


class BranchSummary(TypedDict):
    name: str
    user: str
    created_at: str
    updated_at: str
    behind: int
    """How many publications main has made since the branch was last brought up to date."""
    code: list[str]
    """The tables whose code it changes."""
    changed: int
    """How many partitions have other rows than main's."""
    failed: int


class LeftOut(TypedDict):
    exclude: str
    """Its entry under `dbt.exclude`."""
    reason: str
    below: list[str]
    """The models and tests that go with it."""


class DbtImport(TypedDict):
    left_out: list[LeftOut]
    problems: list[str]
    """What must be corrected before the pipeline runs, such as a source whose location dbt does not know."""
    notes: list[str]


class UnitTestResult(Entry):
    name: str
    where: str
    passed: bool
    missing: list[dict[str, str | None]]
    """The expected rows that the model did not give, with their values as text."""
    unexpected: list[dict[str, str | None]]
    error: NotRequired[str]


def working_branch(outcome: Outcome) -> str | None:
    """The branch that a run worked on. None for a run on main, which a publish is."""
    return outcome.get("branch") if outcome["command"] != "publish" else None


class InferredSource(TypedDict):
    """A source that `init --from` wrote."""

    name: str
    files: int
    every: str | None
    first: str | None
    last: str | None
    rows: int
    columns: dict[str, str]
    choices: list[str]
    unsettled: list[str]


class Inference(TypedDict):
    sources: list[InferredSource]
    skipped: list[str]
    variables: list[str]
    """Those that stand for a password."""
