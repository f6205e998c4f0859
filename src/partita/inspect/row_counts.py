"""Finds the periods in which a stage's row count is not what those around would lead one to expect."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from partita.core.build import Build
from partita.core.partition import Entry, public_name

_DAYS_EACH_SIDE = 7
_ENOUGH_DAYS = 3
_TIMES_THE_SPREAD = 4
_LEAST_SHARE_OF_A_DELIVERY = 0.05
_LEAST_SHARE_ON_FEW_DAYS = 0.1
_LEAST_ROWS_ON_FEW_DAYS = 5


class Departure(Entry):
    kind: str
    """`source` or `model`."""
    rows_in: int
    rows_out: int
    expected: int
    difference: int
    """Negative for rows lost."""
    basis: str
    """`count`: the other days' row count. `ratio`: their rows out for each row in."""
    days_compared: int


class _Guess(NamedTuple):
    basis: str
    expected: float
    spread: float
    """How far the other days stray from this rule, as a share."""


def find_departures(
    table: str, builds: Iterable[Build], published: Iterable[Build], is_source: bool
) -> Iterator[Departure]:
    """Compares each of `builds` with the table's `published` days."""
    others = sorted((build for build in published if build.period), key=lambda build: build.period or ())
    days = [build.period for build in others if build.period]
    for build in builds:
        if build.period is None:
            continue
        start, end = bisect_left(days, build.period), bisect_right(days, build.period)
        before, after = others[max(0, start - _DAYS_EACH_SIDE) : start], others[end : end + _DAYS_EACH_SIDE]
        # A loss that goes on is half of the days around, and shows only against those before.
        lasting = len(before) >= _ENOUGH_DAYS and after
        for around in ([*before, *after], before) if lasting else ([*before, *after],):
            if around and (guess := _broken_guess(build, around, is_source)):
                yield Departure(
                    table=public_name(table),
                    partition=str(build.period),
                    kind="source" if is_source else "model",
                    rows_in=build.rows_in,
                    rows_out=build.file.rows,
                    expected=round(guess.expected),
                    difference=build.file.rows - round(guess.expected),
                    basis=guess.basis,
                    days_compared=len(around),
                )
                break


def _broken_guess(build: Build, around: Sequence[Build], is_source: bool) -> _Guess | None:
    """A join's rows follow its input's, and an aggregate's do not. So only the rules that fit the other days count,
    and a stage that merely passes on an odd input is not blamed for it."""
    if not is_source and len(around) < _ENOUGH_DAYS and build.rows_in == build.file.rows:
        return None  # Of so few days, the odd one is not the one that kept every row.
    guesses = [_guess("count", [each.file.rows for each in around], 1)]
    if not is_source and (ratios := [each.file.rows / each.rows_in for each in around if each.rows_in]):
        guesses.insert(0, _guess("ratio", ratios, build.rows_in))
    best = min(guesses, key=lambda guess: guess.spread)
    fitting = [guess for guess in guesses if guess.spread <= 2 * best.spread]
    errors = [(build.file.rows - guess.expected, _allowed(guess, len(around), is_source)) for guess in fitting]
    broken = all(error > allowed for error, allowed in errors) or all(-error > allowed for error, allowed in errors)
    return best if broken else None


def _guess(basis: str, values: Sequence[float], scale: int) -> _Guess:
    usual = median(values)
    strays = sorted(abs(value - usual) for value in values)
    # The upper quartile, so that another odd day nearby hides nothing.
    return _Guess(basis, usual * scale, strays[len(strays) * 3 // 4] / (usual or 1))


def _allowed(guess: _Guess, days: int, is_source: bool) -> float:
    share = max(_TIMES_THE_SPREAD * guess.spread, _LEAST_SHARE_OF_A_DELIVERY * is_source)
    # Counts are whole, so small ones stray by a row or two for no reason.
    least = 0.5 if guess.spread == 0 and not is_source else 2
    if days < _ENOUGH_DAYS:
        share, least = max(share, _LEAST_SHARE_ON_FEW_DAYS), _LEAST_ROWS_ON_FEW_DAYS
    return max(share * guess.expected, least)
