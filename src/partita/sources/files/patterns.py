"""A source's `path`, as a list of patterns for one folder level each."""

import fnmatch
import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import product, repeat
from typing import NamedTuple

from partita.core.period import PartitionKey
from partita.core.redaction import VARIABLE
from partita.pipeline.date_fields import FIELD, DateField
from partita.pipeline.environment import variable

_TOKEN = re.compile(
    rf"{VARIABLE.pattern}|{FIELD.pattern}"
    r"|(?P<wild>\*+|\?|\[!?[^\[\]{}/]+\])|(?P<other>.)",
    re.DOTALL,
)
_DIGIT = re.compile("[0-9]")
_UNPADDED = re.compile("%-[dmjHIUVW]")
UNCOMMITTED = "_temporary"
"""The folder in which Spark and Hadoop keep attempts that have not finished."""
CLUTTER_STARTS = (".", "~$", UNCOMMITTED)
CLUTTER_ENDS = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~", "_SUCCESS", "Thumbs.db", "desktop.ini")


class Wild(NamedTuple):
    text: str


Token = str | Wild | DateField
PeriodsByText = dict[tuple[str, ...], list[PartitionKey]]


class Level:
    """The pattern for the names in one folder."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens = tokens
        self.fields = [token for token in tokens if isinstance(token, DateField)]
        self.is_wild = any(isinstance(token, Wild) for token in tokens)
        self.is_deep = list(tokens) == [Wild("**")]
        self.is_fixed = not self.is_wild and not self.fields
        self.text = "".join(token for token in tokens if isinstance(token, str))
        first, last = (tokens[0], tokens[-1]) if tokens else ("", "")
        self.clutter_starts = tuple(start for start in CLUTTER_STARTS if not str(first).startswith(start))
        self.clutter_ends = tuple(end for end in CLUTTER_ENDS if not str(last).endswith(end))

    def render(self, periods: Sequence[PartitionKey], zone: str) -> Iterable[str]:
        """The one name that a level with no wildcard has in each of these periods."""
        pieces = [each.render(periods, zone) if isinstance(each, DateField) else repeat(each) for each in self._tokens]
        return map("".join, zip(*pieces, strict=False))

    @cached_property
    def readings(self) -> list[re.Pattern[str]]:
        """Brackets are more often part of a name than a class of characters, so that reading comes first."""
        return list(dict.fromkeys(_compile(self._tokens, classes) for classes in (False, True)))


class Matcher:
    """Finds the periods that a name stands for, in time that does not grow with the number of periods."""

    def __init__(self, level: Level, periods: Sequence[PartitionKey], zone: str) -> None:
        self._level = level
        self._periods: PeriodsByText = {}
        for period, *texts in zip(periods, *(each.render(periods, zone) for each in level.fields), strict=True):
            self._periods.setdefault(tuple(texts), []).append(period)
        self._finders = [_finder(texts) for texts in zip(*self._periods, strict=True)]

    def match(self, names: Iterable[str]) -> list[tuple[str, list[PartitionKey]]]:
        starts, ends = self._level.clutter_starts, self._level.clutter_ends
        wanted = [name for name in names if not name.startswith(starts) and not name.endswith(ends)]
        for reading in self._level.readings:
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
    """Matches `DATE/.../NAME`: the rendered dates go first, so that one pattern serves every period."""
    dates, body = 0, ""
    for token, before, after in zip(tokens, ["", *tokens], [*tokens[1:], ""], strict=False):
        if isinstance(token, DateField):
            dates += 1
            # A wildcard must not take a digit of a number with no fixed width: 5-1* is not for 5-10.
            opens = isinstance(before, Wild) and _UNPADDED.fullmatch(token.format[:3])
            closes = isinstance(after, Wild) and _UNPADDED.fullmatch(token.format[-3:])
            body += "(?<![0-9])" * bool(opens) + f"(?P=d{dates})" + "(?![0-9])" * bool(closes)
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
    return [Level(tokens) for tokens in levels]


def _tokens(template: str) -> Iterable[Token]:
    if template.startswith("~/"):
        yield from os.path.expanduser("~")
    for match in _TOKEN.finditer(template, 1 if template.startswith("~/") else 0):
        if match[1]:
            yield from variable(match[1])
        elif match["field"]:
            for position, format_ in enumerate((match["format"] or "").split("/")):
                yield from "/" if position else ""
                yield DateField(match["field"], format_)
        else:
            yield Wild(match["wild"]) if match["wild"] else match["other"]
