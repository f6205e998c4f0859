"""A diff for the terminal."""

from collections.abc import Iterator

from partita.core.diff import Diff, NamedDiff
from partita.core.outcome import Outcome
from partita.reports.diff.samples import sample_lines
from partita.reports.diff.sections import headline, sections_of
from partita.reports.text import aligned, indented, one_line, printable

SAMPLE_ROWS = 4
SIGNATURE = "partita diff of "


def diff_text(diff: NamedDiff, in_full: bool = False) -> str:
    lines = [f"{SIGNATURE}{diff['name']} in {diff['pipeline']}", "", *diff_lines(diff, in_full), headline(diff)]
    return printable("\n".join(lines)) + "\n"


def diff_lines(diff: Diff | Outcome, in_full: bool = False) -> Iterator[str]:
    for section in sections_of(diff, in_full):
        yield section.title
        for paragraph in (
            indented(map(one_line, section.facts)),
            indented(sample_lines(section.rows, in_full) if section.rows else (), "    "),
            *(indented(aligned(grid, right=range(1, len(grid[0])))) for grid in section.grids),
            indented(section.remarks),
            indented([section.code_diff] if section.code_diff else (), "    "),
        ):
            if lines := list(paragraph):
                yield from (*lines, "")
