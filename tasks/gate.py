"""Validate builds with their table's suite."""

from collections.abc import Sequence

from partita.core.checks import Verdict
from partita.reports.text import count
from partita.tasks.attempts import Step

gate = Step("gate", "Validate builds with their table's Great Expectations suite.")


def summarise_gate(verdicts: Sequence[Verdict]) -> str:
    checks = [check for verdict in verdicts for check in verdict.results]
    passed = sum(check.passed for check in checks)
    summary = f"{count(passed, 'check')} passed"
    return summary if passed == len(checks) else f"{summary}, {len(checks) - passed:,} warned"
