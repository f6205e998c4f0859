"""Markdown in which users' text stays text."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from partita.reports.text import one_line, printable

# An underscore within a word is no emphasis. `:`, `@` and `www.` would start a link.
_MARKUP = re.compile(r"[\\`*\[\]|~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LAYOUT_SPACES = re.compile(r"^ +| {2,}")
_WIDEST_WORD = 55
_LONG_WORD = re.compile(rf"\S{{{_WIDEST_WORD + 1},}}")


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def table(rows: Sequence[Sequence[str]], numbers_from: int | None = None) -> str:
    header, *body = ([escaped(cell) for cell in row] for row in rows)
    rule = ["--:" if numbers_from and position >= numbers_from else "---" for position in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))


def verbatim(lines: Iterable[str], language: str = "text") -> str:
    text = printable("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def wrapping(lines: Iterable[str]) -> str:
    """In place of `verbatim`, whose long lines run off the page."""
    text = _LONG_WORD.sub(lambda word: "\n".join(textwrap.wrap(word[0], _WIDEST_WORD)), printable("\n".join(lines)))
    kept = (
        _LAYOUT_SPACES.sub(lambda run: "&nbsp;" * len(run[0]), escaped(line)) for line in text.expandtabs(4).split("\n")
    )
    return f"<samp>{'<br>'.join(kept)}</samp>"
