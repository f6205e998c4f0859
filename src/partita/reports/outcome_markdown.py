"""A run's outcome as Markdown, for Prefect's artifacts."""

import re
from collections.abc import Iterable, Sequence

from partita.core.outcome import Outcome, PublishedEntry, working_branch
from partita.reports.diff.markdown import diff_markdown
from partita.reports.markdown import escaped, table, wrapping
from partita.reports.outcome import HELD_BACK, check_rows, published_rows, stopped_summary, summary
from partita.reports.problems import failure_lines, warning_lines
from partita.reports.text import grouped, periods_heading


def partitions_markdown(outcome: Outcome) -> str:
    blocks = [escaped(summary(outcome))]
    if outcome["failed"]:
        blocks += ["### Failed", *_paragraphs(failure_lines(outcome["failed"], has_json=False))]
    blocks += _published_blocks(outcome["published"], outcome["command"])
    if outcome["warnings"]:
        blocks += ["### Warnings", *_paragraphs(warning_lines(outcome["warnings"], has_json=False))]
    if outcome["notes"]:
        blocks += ["### Notes", wrapping(outcome["notes"])]
    return "\n\n".join([*blocks, f"Run id: {outcome['run_id']}"])


def _paragraphs(messages: Iterable[str]) -> list[str]:
    """One for each message, with the indented lines that go on from it."""
    return [wrapping([each]) for each in re.split(r"\n(?=\S)", "\n".join(messages))]


def stopped_markdown(cause: str, published: Sequence[PublishedEntry], command: str, undoes: str | None) -> str:
    return "\n\n".join([wrapping([cause]), stopped_summary(published, undoes), *_published_blocks(published, command)])


def _published_blocks(published: Sequence[PublishedEntry], command: str) -> list[str]:
    blocks = []
    for heading, entries in {
        "Restored" if command == "rollback" else "Published": [entry for entry in published if entry["version"]],
        "Withdrawn": [entry for entry in published if not entry["version"]],
    }.items():
        if entries:
            rows = [["table", "version", "rows", periods_heading(entries)], *published_rows(entries, most_spans=50)]
            blocks += [f"### {heading}", table([[row[0], row[3]] for row in rows] if heading == "Withdrawn" else rows)]
    return blocks


def checks_markdown(outcome: Outcome) -> str:
    if not outcome["checks"]:
        return "No check was run."
    blocks = []
    if failures := [failure for check in outcome["checks"] for failure in check["failures"]]:
        blocks += ["### The first that did not pass", *_paragraphs(failures)]
    for name, checks in grouped(outcome["checks"], lambda check: check["table"]).items():
        # The page is narrow, and a cell can break only at a space.
        rows = [[check.replace("(", " (", 1), *rest] for _, check, *rest in check_rows(checks)]
        blocks += [f"### {escaped(name)}", table(rows, numbers_from=2)]
    return "\n\n".join(blocks)


def diff_heading(outcome: Outcome) -> str:
    """Says whether the changes were made."""
    if outcome.get("held_back"):
        return HELD_BACK
    if branch := working_branch(outcome):
        return f"Not published: what the branch {branch} would change"
    return "Dry run: what would change" if outcome["dry_run"] else "Published: what changed"


def changes_markdown(outcome: Outcome) -> str:
    return f"## {escaped(diff_heading(outcome))}\n\n{diff_markdown(outcome, wraps=True)}"
