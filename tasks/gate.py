"""Judge builds with their table's suite."""

from collections.abc import Sequence

from partita.core.checks import Verdict
from partita.tasks.retries import count, step_task

gate = step_task("gate", "Judge builds with their table's Great Expectations suite.")


def summarise_gate(verdicts: Sequence[Verdict]) -> str:
    checks = [check for verdict in verdicts for check in verdict.results]
    passed = sum(check.passed for check in checks)
    summary = f"{count(passed, 'check')} passed"
    return summary if passed == len(checks) else f"{summary}, {len(checks) - passed:,} warned"
