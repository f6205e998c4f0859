"""A run's outcome as Markdown, for Prefect's artifacts."""

from partita.core.outcome import Outcome
from partita.reports.markdown import escaped, table, verbatim
from partita.reports.outcome import check_rows, closing_lines, published_rows
from partita.reports.problems import failure_lines, warning_lines
from partita.reports.text import periods_heading


def partitions_markdown(outcome: Outcome) -> str:
    blocks = [escaped(next(closing_lines(outcome)))]
    if outcome["published"]:
        blocks.append(
            table(
                [
                    ["table", "version", "rows", periods_heading(outcome["published"])],
                    *published_rows(outcome["published"]),
                ]
            )
        )
    if outcome["failed"]:
        blocks += ["### Failed", verbatim(failure_lines(outcome["failed"]))]
    if outcome["warnings"]:
        blocks += ["### Warnings", verbatim(warning_lines(outcome["warnings"]))]
    return "\n\n".join(blocks)


def checks_markdown(outcome: Outcome) -> str:
    if not outcome["checks"]:
        return "No check was run."
    blocks = [table(check_rows(outcome["checks"]), numbers_from=3)]
    if failures := [failure for check in outcome["checks"] for failure in check["failures"]]:
        blocks += ["### The first that did not pass", verbatim(failures)]
    return "\n\n".join(blocks)
