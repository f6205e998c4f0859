"""What a run has met so far, and the reports made of it."""

from dataclasses import asdict, dataclass, field
from typing import Any

from partita.core.partition import Partition
from partita.core.records import CheckResult
from partita.core.redaction import redact
from partita.core.request import CheckSummary, FailedEntry
from partita.pipeline.spec import HIDDEN_SUFFIX
from partita.planning.facts import Failure, Stage

_FAILURES_SHOWN = 20


@dataclass
class Ledger:
    tries: dict[Partition, Failure | None] = field(default_factory=dict)
    """Each partition whose recorded failure is to be set or cleared."""
    other_failures: list[FailedEntry] = field(default_factory=list)
    """Those that are no partition's state: an absence, a source that cannot be listed, a target."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verdicts: dict[Partition, list[CheckResult]] = field(default_factory=dict)

    def fail(self, partition: Partition, stage: Stage, error: str) -> None:
        self.other_failures.append(_failed_entry(partition, stage, error))

    def failed(self) -> list[FailedEntry]:
        tried = [_failed_entry(partition, each.stage, each.error) for partition, each in self.tries.items() if each]
        return redact(tried + self.other_failures)

    def check_summaries(self) -> list[CheckSummary]:
        summaries: dict[tuple[str, int, str], CheckSummary] = {}
        for partition, results in self.verdicts.items():
            for position, result in enumerate(results):
                if (key := (partition.table, position, result.check)) not in summaries:
                    summaries[key] = CheckSummary(
                        table=partition.table,
                        check=result.check,
                        column=result.column,
                        severity=result.severity,
                        passed=0,
                        failed=0,
                        failures=[],
                    )
                summary = summaries[key]
                summary["passed" if result.passed else "failed"] += 1
                if not result.passed and len(summary["failures"]) < _FAILURES_SHOWN:
                    summary["failures"].append(f"{partition}: {result}")
        return redact(list(summaries.values()))

    def quality_report(self, pipeline: str, run_id: str | None) -> dict[str, Any]:
        partitions = [
            {
                **partition.to_json(),
                "passed": not any(each.blocks for each in results),
                "checks": list(map(asdict, results)),
            }
            for partition, results in self.verdicts.items()
        ]
        return {
            "pipeline": pipeline,
            "run_id": run_id,
            "passed": not self.failed(),
            "failed": self.failed(),
            "warnings": redact(self.warnings),
            "summary": self.check_summaries(),
            "partitions": redact(partitions),
        }


def _failed_entry(partition: Partition, stage: Stage, error: str) -> FailedEntry:
    day = partition.day.isoformat() if partition.day else None
    return FailedEntry(table=partition.table.removesuffix(HIDDEN_SUFFIX), partition=day, error=error, stage=str(stage))
