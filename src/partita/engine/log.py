"""What a run has to report besides its changeset."""

from dataclasses import asdict, dataclass, field

from partita.core.changeset import Changeset
from partita.core.checks import CheckResult
from partita.core.outcome import CheckSummary, FailedEntry, QualityReport
from partita.core.partition import Partition
from partita.core.redaction import redact
from partita.core.snapshot import Stage

_FAILURES_SHOWN = 20


@dataclass
class RunLog:
    errors: list[FailedEntry] = field(default_factory=list)
    """The failures that are no partition's state: an absence, a source that cannot be scanned, a target."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    verdicts: dict[Partition, list[CheckResult]] = field(default_factory=dict)
    damaged: set[str] = field(default_factory=set)
    """The keys of the store's files that were found damaged."""

    def fail(self, partition: Partition, stage: Stage, error: str) -> None:
        self.errors.append(_entry(partition, stage, error))

    def extend(self, later: "RunLog") -> None:
        self.errors += later.errors
        self.warnings += later.warnings
        self.notes += later.notes
        self.verdicts |= later.verdicts
        self.damaged |= later.damaged

    def failed(self, changes: Changeset) -> list[FailedEntry]:
        failures = changes.failures().items()
        tries = [_entry(key, each.stage, each.error) for key, each in failures if each and each.stage.is_fault]
        return redact(tries + self.errors)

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

    def quality_report(self, pipeline: str, run_id: str, failed: list[FailedEntry]) -> QualityReport:
        partitions = [
            {
                **partition.to_json(),
                "passed": not any(each.blocks for each in results),
                "checks": list(map(asdict, results)),
            }
            for partition, results in self.verdicts.items()
        ]
        return QualityReport(
            pipeline=pipeline,
            run_id=run_id,
            passed=not failed,
            failed=failed,
            warnings=redact(self.warnings),
            summary=self.check_summaries(),
            partitions=redact(partitions),
        )


def _entry(partition: Partition, stage: Stage, error: str) -> FailedEntry:
    return FailedEntry(**partition.to_json(), error=error, stage=str(stage))
