"""The results that are put together here. The others are in `core.outcome`, or beside the code that makes them."""

from typing import TYPE_CHECKING, NotRequired, TypedDict, TypeVar

from partita.core.errors import PartitaError, first_failures
from partita.core.outcome import BranchSummary, DbtImport, Inference, UnitTestResult, Verification
from partita.core.partition import Entry

if TYPE_CHECKING:
    from partita.inspect.plan import PlanStep
    from partita.inspect.status import StatusRow

T = TypeVar("T")


class InitResult(TypedDict):
    folder: str
    files: list[str]
    inferred: NotRequired[Inference]
    dbt: NotRequired[DbtImport]


class PlanResult(TypedDict):
    pipeline: str
    steps: list["PlanStep"]
    targets: list[str]
    warnings: list[str]


class StatusResult(TypedDict):
    pipeline: str
    partitions: list["StatusRow"]
    warnings: list[str]
    """They name the tables for which the published code is used in place of the folder's."""


class BranchesResult(TypedDict):
    branches: list[BranchSummary]


class DropResult(TypedDict):
    dropped: str


class ReportResult(TypedDict):
    output: str


class DecisionResult(Entry):
    decision: str
    reason: str
    message: str
    partitions: NotRequired[list[str]]
    """For a range, those that it was made on. `partition` is then None."""


class VerifyResult(Verification):
    passed: bool


class UnitTestsResult(TypedDict):
    passed: bool
    tests: list[UnitTestResult]


class AdoptResult(TypedDict):
    adopted: list[str]


def unless_failed(result: T, problems: list[str]) -> T:
    """Returns the result, or raises an error that carries it if there are problems."""
    if not problems:
        return result
    error = PartitaError(first_failures(problems))
    error.result = result
    raise error
