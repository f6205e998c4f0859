"""A diff as Markdown that fits in one comment on a pull request."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial

from partita.core.diff import Diff, TableDiff
from partita.core.outcome import Outcome
from partita.reports.diff.samples import sample_lines
from partita.reports.diff.sections import Section, headline, sections_of
from partita.reports.markdown import escaped, table, verbatim, wrapping

SIGNATURE = "<!-- partita diff -->"
MOST_BYTES = 60_000
"""GitHub takes 65,536 characters, and a CI job may add a few lines."""
_LEAST_BYTES_A_TABLE = 1_000
_SHORTENED = "Shortened to fit a comment. `partita diff --output diff.html` has all of it."

_Block = tuple[Sequence[str], Callable[[Sequence[str]], str]]
"""Its lines, and how to render some first ones."""


def diff_comment(diff: Diff, in_full: bool = False) -> str:
    """It starts with a mark by which a CI job can find its earlier comment."""
    return f"{SIGNATURE}\n{diff_markdown(diff, in_full)}\n"


def diff_markdown(diff: Diff | Outcome, in_full: bool = False, wraps: bool = False) -> str:
    """With `wraps`, long lines of code wrap, and lose their colours."""
    code = wrapping if wraps else partial(verbatim, language="diff")
    parts: list[list[_Block]] = [[([escaped(headline(diff))], _paragraph), *_overview(diff.get("tables", []))]]
    parts += [_blocks(section, in_full, code) for section in sections_of(diff, in_full)]
    whole = [_join([render(lines) for lines, render in part]) for part in parts]
    if _size(_join(whole)) <= MOST_BYTES:
        return _join(whole)
    # The overview comes first. Then small tables stay whole, and the others share what is left.
    shown = {0: _fitted(parts[0], MOST_BYTES // 3)}
    room = MOST_BYTES - _size(shown[0]) - _size(_SHORTENED)
    tables = sorted(range(1, len(parts))[: room // _LEAST_BYTES_A_TABLE], key=lambda place: len(whole[place]))
    for done, place in enumerate(tables):
        shown[place] = _fitted(parts[place], room // (len(tables) - done))
        room -= _size(shown[place])
    return _join([*(shown[place] for place in sorted(shown)), _SHORTENED])


def _overview(tables: Sequence[TableDiff]) -> list[_Block]:
    rows = [
        [each["table"], *(f"{n:,}" for n in (len(each["partitions"]), each["added"], each["removed"], each["changed"]))]
        for each in tables
    ]
    return [_grid([["table", "partitions", "added", "removed", "changed"], *rows])] if len(rows) > 1 else []


def _blocks(section: Section, in_full: bool, code: Callable[[Sequence[str]], str]) -> list[_Block]:
    """What matters most comes first, as the end may be cut."""
    blocks: list[_Block] = [
        ([f"### {escaped(section.title)}"], _paragraph),
        ([f"- {escaped(fact)}" for fact in section.facts], _paragraph),
        *map(_grid, section.grids[-1:]),
        (list(sample_lines(section.rows, in_full)) if section.rows else [], code),
        *map(_grid, section.grids[:-1]),
        (section.code_diff.splitlines(), code),
    ]
    return [block for block in blocks if block[0]]


def _grid(rows: Sequence[Sequence[str]]) -> _Block:
    header, rule, *body = table(rows, numbers_from=1).split("\n")
    return body, lambda lines: "\n".join([header, rule, *lines])


def _paragraph(lines: Sequence[str]) -> str:
    return "\n".join(lines)


def _fitted(blocks: Sequence[_Block], room: int) -> str:
    """Cuts between lines and renders again, so that no fence or table is left open."""
    texts = []
    for lines, render in blocks:
        fitting = bisect_right(range(1, len(lines) + 1), room, key=partial(_size_of_first, lines, render))
        if fitting:
            texts.append(render(lines[:fitting]))
            room -= _size(texts[-1])
    return _join(texts)


def _size_of_first(lines: Sequence[str], render: Callable[[Sequence[str]], str], number: int) -> int:
    return _size(render(lines[:number]))


def _size(text: str) -> int:
    """With the empty line that follows it."""
    return len(text.encode()) + 2


def _join(texts: Sequence[str]) -> str:
    return "\n\n".join(filter(None, texts))
