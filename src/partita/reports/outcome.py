"""What a command that builds or validates tells people when it ends."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from partita.core.errors import first_failures
from partita.core.outcome import CheckSummary, FailedEntry, Outcome, PublishedEntry, working_branch
from partita.core.partition import describe_problem
from partita.reports.diff.text import diff_lines
from partita.reports.text import aligned, count, extent, grouped, indented

HELD_BACK = "Held back: none of these changes was published, as part of the run failed"


def account_lines(outcome: Outcome, full_diff: bool = False) -> Iterator[str]:
    if outcome.get("held_back") and outcome.get("changes"):
        yield from (f"{HELD_BACK}.", "")
    yield from diff_lines(outcome, full_diff)
    if outcome["published"]:
        yield "Rolled back to" if outcome["command"] == "rollback" else "Published"
        yield from indented(aligned(published_rows(outcome["published"]), right={2}))
    yield from outcome["notes"]


def published_rows(published: Sequence[PublishedEntry], most_spans: int = 4) -> list[list[str]]:
    """Table, version, rows and periods, with one row for each version of a table, and one for what is partial."""
    alike = grouped(published, lambda entry: (entry["table"], entry["version"], "partial" in entry))
    return [
        [
            table,
            version or "withdrawn",
            count(sum(each["rows"] or 0 for each in some), "row") * bool(version),
            extent(some, most_spans) + " (partial)" * is_partial,
        ]
        for (table, version, is_partial), some in alike.items()
    ]


def closing_lines(outcome: Outcome) -> Iterator[str]:
    changes = len(outcome.get("diff", ()))
    first = f"{changes:,} would change" if outcome["dry_run"] else f"{len(outcome['published']):,} published"
    if partial := sum("partial" in entry for entry in outcome["published"]):
        first += f" ({partial:,} partial)"
    branch = working_branch(outcome)
    first = f"{changes:,} differ{'s' * (changes == 1)} from main" if branch else first
    verified = f" ({outcome['verified']:,} verified to have the same rows)" if outcome["verified"] else ""
    warned = count(len(outcome["warnings"]), "warning")
    tally = f"{first}, {outcome['unchanged']:,} unchanged{verified}, {warned}, {len(outcome['failed']):,} failed."
    if outcome["run_id"] is None:
        yield f"Nothing to {'build' if outcome['failed'] else 'do'}: {tally}"
        return
    yield f"{'Dry run' if outcome['dry_run'] else 'Run'} {outcome['run_id']}: {tally}"
    if branch and not outcome["failed"]:
        yield f"Main is as it was. To publish the branch: `partita publish {branch}`"
    elif outcome["dry_run"]:
        yield "Nothing was published." + ("" if outcome["failed"] else " To publish, run it again without --dry-run.")
    elif outcome["published"] and outcome["command"] in ("reprocess", "publish"):
        yield f"To undo it: `partita rollback {outcome['run_id']}`"


def summary(outcome: Outcome) -> str:
    """One line that stands by itself, as the message of a flow run."""
    changes = count(len(outcome.get("diff", ())), "partition")
    if branch := working_branch(outcome):
        done = f"Branch {branch}: {changes} would change"
    elif outcome["dry_run"]:
        done = f"Dry run: {changes} would change"
    elif outcome.get("held_back"):
        done = "Held back: nothing was published"
    elif "undoes" in outcome:
        restored = sum(bool(entry["version"]) for entry in outcome["published"])
        withdrawn = len(outcome["published"]) - restored
        done = f"Rolled back run {outcome['undoes']}: {count(restored, 'partition')} restored, {withdrawn:,} withdrawn"
    else:
        done = f"Published {count(len(outcome['published']), 'partition')}"
    if partial := sum("partial" in entry for entry in outcome["published"]):
        done += f" ({partial:,} partial)"
    warnings = count(len(outcome["warnings"]), "warning")
    return f"{done}; {outcome['unchanged']:,} unchanged, {len(outcome['failed']):,} failed, {warnings}."


def stopped_summary(published: Sequence[PublishedEntry], undoes: str | None = None) -> str:
    """Of a run that was cut off."""
    partitions = count(len(published), "partition")
    if published:
        done = f"rolled back run {undoes}, in {partitions}" if undoes else f"published {partitions}"
        return f"It had {done}. The targets may lack them until the next run."
    if undoes:
        return f"It was rolling back run {undoes}, and this try had changed no rows."
    return "It had published no rows. The next run reuses what it had built."


def failure_message(failed: Sequence[FailedEntry]) -> str:
    return first_failures([describe_problem(entry, entry["error"]) for entry in failed])


def check_rows(checks: Sequence[CheckSummary]) -> list[list[str]]:
    """With a header."""
    rows = [["table", "check", "severity", "passed", "failed"]]
    for each in checks:
        check = f"{each['check']}({each['column']})" if each["column"] else each["check"]
        rows.append([each["table"], check, each["severity"], f"{each['passed']:,}", f"{each['failed']:,}"])
    return rows


def quality_lines(report: Mapping[str, Any]) -> Iterator[str]:
    if report["summary"]:
        yield from aligned(check_rows(report["summary"]), right={3, 4})
    elif report["passed"]:
        yield "No check was run: of the tables and periods chosen, none is published and has a suite or a data test."
        return
    warned = count(len(report["warnings"]), "warning")
    yield f"Checked {count(len(report['partitions']), 'partition')}: {warned}, {len(report['failed']):,} failed."
