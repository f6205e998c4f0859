"""The values of `diff --format`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from partita.core.diff import NamedDiff
from partita.core.errors import UsageError, suggest
from partita.reports.diff import markdown, text
from partita.reports.html import diff_page
from partita.reports.html.page import SIGNATURE
from partita.reports.output_file import write_output


class DiffFormat(NamedTuple):
    render: Callable[[NamedDiff, bool], str]
    sample_rows: int
    """Without `--rows`. What gets posted has none."""
    signature: str
    suffixes: tuple[str, ...]

    def write(self, diff: NamedDiff, output: Path, in_full: bool) -> None:
        write_output(output, lambda: self.render(diff, in_full), self.signature, self.suffixes)


_FORMATS = {
    "text": DiffFormat(text.diff_text, text.SAMPLE_ROWS, text.SIGNATURE, (".diff",)),
    "markdown": DiffFormat(markdown.diff_comment, 0, markdown.SIGNATURE, (".md",)),
    "html": DiffFormat(diff_page.diff_page, diff_page.SAMPLE_ROWS, SIGNATURE, (".html", ".htm")),
}


def format_of(name: str | None, output: str | os.PathLike[str] | None) -> DiffFormat:
    if name is None:
        suffix = Path(output or "").suffix.lower()
        return next((each for each in _FORMATS.values() if suffix in each.suffixes), _FORMATS["text"])
    if name not in _FORMATS:
        remedy = "For JSON, give --json." if name == "json" else suggest(name, _FORMATS)
        raise UsageError(f"there is no format {name}", remedy, "--format")
    return _FORMATS[name]
