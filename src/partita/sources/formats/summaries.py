"""The last rows of a table, where they give its mean, its count and the like."""

import math
import re
from collections.abc import Callable, Mapping

import pyarrow.compute as pc

from partita.sources.formats.grids import Grid
from partita.sources.formats.unlabelled_totals import has_own_id

_KINDS = {
    "sum": r"totals?|sum",
    "mean": r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio",
    "count": r"trailer|trl|eof|(?:row|record)?[ _]?count|(?:total |number of |no\.? of )?(?:rows|records)",
    "most": r"max(?:imum)?|highest",
    "least": r"min(?:imum)?|lowest",
    "other": r"median|std\.? ?dev|stdev|standard deviation",
}
_LABEL = re.compile(rf"(?i)\W*(?:{'|'.join(f'(?P<{kind}>{words})' for kind, words in _KINDS.items())})\W*")
_GOODS = ("Trailer", "Records", "trailer", "records")
_MOST_ROWS = 10
_FEW_ROWS = 10

Figures = Mapping[str, float]


class Summaries:
    def __init__(
        self,
        words_of: Callable[[list[str]], list[str]],
        figures_of: Callable[[Grid, int], Figures],
        whole_file: Callable[[], tuple[int, Figures]],
    ) -> None:
        """`whole_file` reads it again, for the number of rows and the sum of each column."""
        self._words_of, self._figures_of, self._whole_file = words_of, figures_of, whole_file

    def find(self, grid: Grid) -> range:
        """`grid` ends the table. Max is also a name, so one of the rows must be true of all the rows above them."""
        first = end = len(grid.lines)
        while first > max(0, end - _MOST_ROWS) and self._kind(grid, first - 1):
            first -= 1
        # A table of nothing else, as pandas' `describe` writes, sums up no rows of its own.
        if first == 0 and end > 2:
            return range(0)
        return range(next((start for start in range(first, end) if self._starts_at(grid, start)), end), end)

    def _kind(self, grid: Grid, index: int) -> str | None:
        words = self._words_of(grid.row(index))
        return match.lastgroup if words and (match := _LABEL.fullmatch(words[0])) else None

    def _starts_at(self, grid: Grid, start: int) -> bool:
        kinds = {index: self._kind(grid, index) for index in range(start, len(grid.lines))}
        figures = {index: self._figures_of(grid, index) for index in kinds}
        rows, sums = self._whole_file()
        rows -= len(kinds)
        sums = {name: total - sum(each.get(name, 0) for each in figures.values()) for name, total in sums.items()}

        def is_true(index: int) -> bool:
            if kinds[index] == "count":
                return self._counts(grid, index, start, rows)
            # A total by itself is judged elsewhere, by more than its figures.
            if rows < 2 or not (kinds[index] == "mean" or (kinds[index] == "sum" and len(kinds) > 1)):
                return False
            divisor, coarsest = (rows, 0) if kinds[index] == "mean" else (1, 2)
            return any(_rounds_to(sums[name] / divisor, each, coarsest) for name, each in figures[index].items())

        way = {"most": 1, "least": -1}.get(kinds[start] or "")
        return any(map(is_true, kinds)) and (not way or self._is_extreme(grid, start, way))

    def _is_extreme(self, grid: Grid, own: int, way: int) -> bool:
        above = [self._figures_of(grid, index) for index in range(max(0, own - _FEW_ROWS), own)]
        figures = self._figures_of(grid, own).items()
        return any(all(way * (figure - each.get(name, figure)) >= 0 for each in above) for name, figure in figures)

    def _counts(self, grid: Grid, own: int, start: int, rows: int) -> bool:
        """A count may take in the header and its own row. Among few rows, so loose a match is common."""
        row = grid.row(own)
        label, *other_words = self._words_of(row)
        is_goods = label in _GOODS
        if other_words or (is_goods and own and has_own_id(grid, own)):
            return False
        # Such a row's count is wrong just when the file has lost rows, and it is no more data then.
        if rows and own and own == start and _is_control_row(grid, own, label):
            return True
        counts = {at: int(text) - rows for at, text in enumerate(row) if text.isdecimal() and len(text) < 19}
        may_be_goods = is_goods and rows < _FEW_ROWS and all(row)
        loose = [at for at, extra in counts.items() if extra in (1, 2) and own == start]
        return 0 in counts.values() or any(not (may_be_goods and _is_like_those_above(grid, at, own)) for at in loose)


def _is_control_row(grid: Grid, own: int, label: str) -> bool:
    """Goods may be named so too, but then in the case of the others, and with as many fields."""
    row, above = grid.row(own), [grid.row(index) for index in range(max(0, own - _FEW_ROWS), own)]
    if label in _GOODS or label not in row or not any(text.isdecimal() for text in row):
        return False
    if label in ("TRAILER", "TRL") and all(each[row.index(label)] != each[row.index(label)].upper() for each in above):
        return True
    return len(above) > 1 and any(not text and all(each[at] for each in above) for at, text in enumerate(row))


def _is_like_those_above(grid: Grid, place: int, own: int) -> bool:
    return not grid.row(own)[place].startswith("0") and pc.utf8_is_decimal(grid.cells[place][:own]).true_count == own


def _rounds_to(exact: float, figure: float, coarsest: int) -> bool:
    return math.isfinite(exact) and any(
        round(exact + nudge, places) == round(figure, 6) for places in range(coarsest, 7) for nudge in (-1e-9, 1e-9)
    )
