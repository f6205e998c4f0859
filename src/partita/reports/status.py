"""`status` and `plan` for people."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

from partita.reports.problems import Problem, failure_lines
from partita.reports.text import aligned, arguments_of, count, extent, grouped, indented, periods_heading, spans

if TYPE_CHECKING:
    from partita.inspect.plan import Plan
    from partita.inspect.status import StatusRow

REASONS = {
    "source": "its delivery has changed",
    "upstream": "a partitioned input has changed",
    "code": "its code, or that of an input, has changed",
    "lookup": "an unpartitioned table that it reads has changed",
    "missing": "never built",
    "unchecked": "its suite has changed",
    "late": "data may have arrived late",
}
_SHOWN = itemgetter("table", "state", "reason", "version", "verified_by")


def status_lines(pipeline: str, rows: Sequence["StatusRow"]) -> Iterator[str]:
    if not rows:
        yield f"{pipeline} has no partitions yet: its first period is not over."
        return
    yield from aligned(state_rows(rows), right={3, 4})
    if details := list(_detail_lines(rows)):
        yield from ["", *details]
    tally = ", ".join(f"{number:,} {state}" for state, number in Counter(row["state"] for row in rows).most_common())
    yield from ["", f"{pipeline}: {tally}."]
    yield from (f"Next: {step}" for step in next_steps(rows))


def state_rows(rows: Sequence["StatusRow"]) -> list[list[str]]:
    """With a header. Periods that agree in state, reason and version share a row."""
    table = [["table", "state", "version", "partitions", "rows", periods_heading(rows)]]
    alike: dict[tuple[str, str, str], list[StatusRow]] = {}
    for _, neighbours in groupby(rows, lambda row: (_SHOWN(row), row.get("detail"))):
        run = list(neighbours)
        alike.setdefault((run[0]["table"], state_of(run[0]), version_of(run[0])), []).extend(run)
    for some in alike.values():
        first, total = some[0], sum(row["rows"] or 0 for row in some)
        size = f"{total:,}" if first["version"] else "-"
        table.append([first["table"], state_of(first), version_of(first), f"{len(some):,}", size, spans(some, 3)])
    return table


def state_of(row: "StatusRow") -> str:
    why = row["reason"]
    if "detail" in row and row["state"] in ("waiting", "missing"):
        why = row["detail"].removeprefix("waits ").partition("/")[0]
    return f"{row['state']} ({why})" if why else row["state"]


def is_warning(row: "StatusRow") -> bool:
    """Whether its detail is more than the cause of its state."""
    return "detail" in row and row["state"] not in ("failed", "waiting", "missing")


def version_of(row: "StatusRow") -> str:
    if row["verified_by"] in (None, row["version"]):
        return row["version"] or "-"
    return f"{row['version']}, verified by {row['verified_by']}"


def next_steps(rows: Sequence["StatusRow"]) -> Iterator[str]:
    states = grouped(rows, lambda row: row["state"])
    stale = states.get("stale", [])
    restated = [row for row in stale if row["partition"] and row["reason"] in ("code", "lookup")]
    if failed := states.get("failed"):
        yield f"`partita explain {arguments_of(failed[0])}` shows what failed. Once that is fixed, run again."
    missing = states.get("missing", [])
    if absent := [row for row in missing if "detail" in row]:
        yield f"deliver what is absent, or give up on it with `partita skip {arguments_of(absent[0])} --reason ...`."
    if len(absent) < len(missing) or "unchecked" in states or len(restated) < len(stale):
        yield "`partita run` builds what is missing or corrected, and validates what is unchecked."
    if restated:
        yield "`partita reprocess --dry-run` shows what restating the stale periods would change."
    if any(row["reason"] for row in states.get("closed", ())):
        yield "`partita reprocess --branch NAME` shows the changes that are waiting behind the close."
    if held := states.get("held"):
        override = f"partita reprocess --select {held[0]['table']}+"
        yield f"a hold ends when the rejected code or data changes. `{override}` overrides it."


def _detail_lines(rows: Sequence["StatusRow"]) -> Iterator[str]:
    for label, some in (
        ("Failed", [row for row in rows if row["state"] == "failed"]),
        ("Warning", [row for row in rows if is_warning(row)]),
    ):
        details = [Problem(table=row["table"], partition=row["partition"], error=row["detail"]) for row in some]
        yield from failure_lines(details, label)


def alarm_lines(rows: Sequence["StatusRow"]) -> Iterator[str]:
    for (table, state), some in grouped(rows, lambda row: (row["table"], row["state"])).items():
        yield f"Error: {table} is {state} ({extent(some)})"


def plan_lines(plan: "Plan") -> Iterator[str]:
    if not plan["steps"] and not plan["targets"]:
        yield "Nothing to do."
        return
    alike = grouped(plan["steps"], lambda step: (step["action"], step["table"], step["reason"]))
    rows = [
        [action, table, f"{reason}: {REASONS[reason]}" if reason in REASONS else reason, extent(steps)]
        for (action, table, reason), steps in alike.items()
    ]
    yield f"A run would work on {count(len({(s['table'], s['partition']) for s in plan['steps']}), 'partition')}:"
    yield from indented(aligned(rows))
    yield from (f"  load {target}" for target in plan["targets"])
    if any(step["reason"] not in ("missing", "unchecked") for step in plan["steps"]):
        yield "A rebuild that gives the same rows spares the steps after it."
