"""A source's `path`, as a list of patterns for one folder level each."""

import fnmatch
import os
import re
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import product, repeat
from typing import NamedTuple

from partita.core.errors import UsageError
from partita.core.period import PartitionKey, Period
from partita.core.redaction import VARIABLE
from partita.pipeline.environment import variable

_TOKEN = re.compile(
    rf"{VARIABLE.pattern}|\{{(?P<day>date|next_date)(?::(?P<format>[^{{}}]+))?\}}"
    r"|(?P<wild>\*+|\?|\[!?[^\[\]{}/]+\])|(?P<other>.)",
    re.DOTALL,
)
_DIGIT = re.compile("[0-9]")
_CLUTTER_STARTS = (".", "~$")
_CLUTTER_ENDS = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~", "_SUCCESS", "Thumbs.db", "desktop.ini")


class Wild(NamedTuple):
    text: str


class Placeholder(NamedTuple):
    format: str
    ahead: int

    def render(self, periods: Sequence[PartitionKey]) -> list[str]:
        meant = [period.shift(self.ahead, "UTC").first_day for period in periods if period]
        return [day.strftime(self.format) for day in meant] if self.format else list(map(date.isoformat, meant))


Token = str | Wild | Placeholder
PeriodsByText = dict[tuple[str, ...], list[PartitionKey]]


class Level:
    """The pattern for the names in one folder."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens = tokens
        self.placeholders = [token for token in tokens if isinstance(token, Placeholder)]
        self.is_wild = any(isinstance(token, Wild) for token in tokens)
        self.is_deep = list(tokens) == [Wild("**")]
        self.is_fixed = not self.is_wild and not self.placeholders
        self.text = "".join(token for token in tokens if isinstance(token, str))

    def render(self, periods: Sequence[PartitionKey]) -> Iterable[str]:
        """The one name that a level with no wildcard has on each of these days."""
        pieces = [token.render(periods) if isinstance(token, Placeholder) else repeat(token) for token in self._tokens]
        return map("".join, zip(*pieces, strict=False))

    def matcher(self, periods: Sequence[PartitionKey]) -> "Matcher":
        return Matcher(self._tokens, self.placeholders, periods)


class Matcher:
    """Finds the days that a name stands for, in time that does not grow with the number of days."""

    def __init__(
        self, tokens: Sequence[Token], placeholders: Sequence[Placeholder], periods: Sequence[PartitionKey]
    ) -> None:
        self._periods: PeriodsByText = {}
        for period, *texts in zip(periods, *(each.render(periods) for each in placeholders), strict=True):
            self._periods.setdefault(tuple(texts), []).append(period)
        self._finders = [_finder(texts) for texts in zip(*self._periods, strict=True)]
        # Brackets are more often part of a name than a class of characters, so that reading comes first.
        self._readings = list(dict.fromkeys(_compile(tokens, classes) for classes in (False, True)))
        first, last = tokens[0], tokens[-1]
        self._starts = tuple(start for start in _CLUTTER_STARTS if not str(first).startswith(start))
        self._ends = tuple(end for end in _CLUTTER_ENDS if not str(last).endswith(end))

    def match(self, names: Iterable[str]) -> list[tuple[str, list[PartitionKey]]]:
        wanted = [name for name in names if not name.startswith(self._starts) and not name.endswith(self._ends)]
        for reading in self._readings:
            found = [
                (name, self._periods[texts])
                for name in wanted
                for texts in product(*[set(finder.findall(name)) for finder in self._finders])
                if texts in self._periods and reading.fullmatch("/".join((*texts, name)))
            ]
            if found:
                return found
        return []


def _finder(texts: Iterable[str]) -> re.Pattern[str]:
    """Finds, overlaps included, whatever has the shape of one of these rendered dates."""
    shapes = sorted({_DIGIT.sub("0", text) for text in texts}, key=len, reverse=True)
    return re.compile(f"(?=({'|'.join(re.escape(shape).replace('0', '[0-9]') for shape in shapes)}))")


def _compile(tokens: Sequence[Token], classes: bool) -> re.Pattern[str]:
    """Matches `DATE/.../NAME`: the rendered dates go first, so that one pattern serves every day."""
    dates, body = 0, ""
    for token in tokens:
        if isinstance(token, Placeholder):
            dates += 1
            body += f"(?P=d{dates})"
        elif isinstance(token, str):
            body += re.escape(token)
        elif token.text.startswith("[") and not classes:
            body += re.escape(token.text)
        else:
            body += fnmatch.translate(token.text)[:-2]  # Less its anchor.
    return re.compile("".join(f"(?P<d{number + 1}>[^/]*)/" for number in range(dates)) + body)


def parse(template: str) -> list[Level]:
    levels: list[list[Token]] = [[]]
    for token in _tokens(template):
        if token == "/":
            levels.append([])
        elif isinstance(token, str) and levels[-1] and isinstance(levels[-1][-1], str):
            levels[-1][-1] += token
        else:
            levels[-1].append(token)
    if levels[-1] == [Wild("**")]:
        levels.append([Wild("*")])
    _check_names_one_day(template, [token for level in levels for token in level if isinstance(token, Placeholder)])
    return [Level(tokens) for tokens in levels]


def names_its_day(template: str) -> bool:
    return any(match["day"] for match in _TOKEN.finditer(template))


def _tokens(template: str) -> Iterable[Token]:
    if template.startswith("~/"):
        yield from os.path.expanduser("~")
    for match in _TOKEN.finditer(template, 1 if template.startswith("~/") else 0):
        if match[1]:
            yield from variable(match[1])
        elif match["day"]:
            for position, format_ in enumerate((match["format"] or "").split("/")):
                yield from "/" if position else ""
                yield Placeholder(format_, int(match["day"] == "next_date"))
        else:
            yield Wild(match["wild"]) if match["wild"] else match["other"]


def _check_names_one_day(template: str, placeholders: Sequence[Placeholder]) -> None:
    """A monthly file taken as each day's delivery would count its rows thirty times."""
    probes = [Period(day) for day in (date(2025, 3, 11), date(2025, 3, 12), date(2025, 4, 11), date(2026, 3, 11))]
    if placeholders and len(set(zip(*(each.render(probes) for each in placeholders), strict=True))) < len(probes):
        raise UsageError(
            f"the path {template} gives several days the same file",
            "Put year, month and day in it. For files that hold several days, use * and name a `date_column`.",
            "pipeline.yaml",
        )
