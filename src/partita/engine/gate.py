"""Gets a verdict for each build, and says which it blocks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from partita.core.partition import Partition
from partita.core.records import UNABLE, CheckResult, Failed, Verdict
from partita.engine.assembling import LIGHT_CHUNK_DAYS, Assembler, chunks, site_for
from partita.engine.executor import Executor
from partita.engine.ledger import Ledger
from partita.jobs import ExecutionContext, GateJob
from partita.pipeline.spec import Table
from partita.planning.facts import Build, TableFacts
from partita.planning.overrides import is_accepted

EMPTY_DELIVERY_CHECK = "delivery_has_rows"
COPIES_CHECK = "delivery_has_no_copies"
OWN_CHECKS = (EMPTY_DELIVERY_CHECK, COPIES_CHECK)
_COPIES_NAMED = 10


def validate_builds(
    table: Table, builds: Sequence[Build], assembler: Assembler, context: ExecutionContext, steps: Executor
) -> Iterator[Sequence[Verdict | Failed]]:
    """The suite's verdicts, a chunk at a time."""
    if not table.suite.checks:
        return iter([[Verdict(build.day, ()) for build in builds]])
    parts = chunks(assembler.gate_days(builds), steps.workers, LIGHT_CHUNK_DAYS)
    return steps.gate([GateJob(site_for(context, len(parts), steps.workers), table, part) for part in parts])


def complete(table: Table, build: Build, verdict: Sequence[CheckResult]) -> list[CheckResult]:
    """The suite's results and partita's own. Being a check lets an empty or doubled delivery be accepted."""
    results = [result for result in verdict if result.check not in OWN_CHECKS]
    if table.source and build.file.rows == 0 and (build.rows_dropped or not table.source.allow_empty):
        observed = f"all {build.rows_dropped:,} rows were set aside" if build.rows_dropped else "the delivery is empty"
        expected = "at least 1 row, or `allow_empty: true`"
        results.append(CheckResult(EMPTY_DELIVERY_CHECK, None, "critical", False, True, 0, expected, observed))
    if copies := describe_copies(build.notes):
        results.append(CheckResult(COPIES_CHECK, None, "critical", False, True, build.file.rows, "", copies))
    return results


def describe_copies(notes: Mapping[str, Any]) -> str:
    """Empty if the build's notes tell of none."""
    pairs = [f"{copy} has the same rows as {original}" for copy, original in notes.get("copies", ())]
    more = [f"and {len(pairs) - _COPIES_NAMED:,} more"] if len(pairs) > _COPIES_NAMED else []
    return "; ".join(pairs[:_COPIES_NAMED] + more)


def weigh(partition: Partition, build: Build, results: list[CheckResult], facts: TableFacts, ledger: Ledger) -> str:
    """Why the build is blocked; empty if it may pass."""
    if results:
        ledger.verdicts[partition] = results
    blocking = [result for result in results if result.blocks and not is_accepted(facts, build, result)]
    for result in results:
        if not result.passed and result not in blocking:
            ledger.warnings.append(f"{partition}: {result}{' (accepted)' if result.blocks else ''}")
    if not blocking:
        return ""
    if all(result.observed.startswith(UNABLE) for result in blocking):
        return "\n".join(
            [*map(str, blocking), f"  Make the suite in expectations/ fit {partition.table}, and run again."]
        )
    arguments = f"{partition.table} {partition.day or ''}".strip()
    return (
        "\n".join(map(str, blocking))
        + f"\n  Correct it and run again, let it through with `partita accept {arguments} --reason ...`, "
        + f"or give up on it with `partita skip {arguments} --reason ...`."
    )
