"""A run's outcome as Markdown, for Prefect's artifacts."""

import re
from collections.abc import Iterable, Sequence

from partita.core.outcome import Outcome
from partita.reports.diff import table_diffs
from partita.reports.outcome import check_rows, closing_lines, published_rows
from partita.reports.problems import failure_lines, warning_lines
from partita.reports.text import one_line, printable

# An underscore within a word is no emphasis. `:`, `@` and `www.` would start a link.
_MARKUP = re.compile(r"[\\`*\[\]|~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def partitions_markdown(outcome: Outcome) -> str:
    blocks = [_escaped(next(closing_lines(outcome)))]
    if outcome["published"]:
        blocks.append(_table([["table", "version", "rows", "days"], *published_rows(outcome["published"])]))
    if outcome["failed"]:
        blocks += ["### Failed", _verbatim(failure_lines(outcome["failed"]))]
    if outcome["warnings"]:
        blocks += ["### Warnings", _verbatim(warning_lines(outcome["warnings"]))]
    return "\n\n".join(blocks)


def checks_markdown(outcome: Outcome) -> str:
    if not outcome["checks"]:
        return "No check was run."
    blocks = [_table(check_rows(outcome["checks"]), numbers_from=3)]
    if failures := [failure for check in outcome["checks"] for failure in check["failures"]]:
        blocks += ["### The first that did not pass", _verbatim(failures)]
    return "\n\n".join(blocks)


def diff_markdown(outcome: Outcome) -> str:
    blocks = []
    for table in table_diffs(outcome):
        blocks.append(f"### {_escaped(table.title)}")
        blocks += [_table(grid, numbers_from=1) for grid in table.grids]
        blocks += map(_escaped, table.remarks)
        if table.code_diff:
            blocks.append(_verbatim([table.code_diff], "diff"))
    return "\n\n".join(blocks) or "No published row changes."


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def _table(rows: Sequence[Sequence[str]], numbers_from: int | None = None) -> str:
    header, *body = ([_escaped(cell) for cell in row] for row in rows)
    rule = ["--:" if numbers_from and position >= numbers_from else "---" for position in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def _verbatim(lines: Iterable[str], language: str = "text") -> str:
    text = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
