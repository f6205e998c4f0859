"""Failures and warnings, kept short: those that differ only in period and values are told once."""

import re
from collections.abc import Iterable, Iterator, Sequence

from partita.core.partition import Entry
from partita.core.period import Period
from partita.reports.text import count, extent, grouped, name_of, wrapped

_IN_FULL = 3
_KINDS_PER_TABLE = 8
_SPANS = 24
_IN_JSON = " --json lists them all."
_ABOUT_A_PERIOD = re.compile(r"([^\s/:]+)/(\d{4}\S*): (.*)", re.DOTALL)
_VALUES = re.compile(
    r""", such as .*|\n    at .*|"[^"\n]*"|(?<!\w)'[^'\n]*'|-?(?<![^\W\d])\d+(?:[.,]\d+)*(?: rows?| values?)?"""
)


class Problem(Entry):
    error: str


def failure_lines(failed: Iterable[Problem], label: str = "Failed", has_json: bool = True) -> Iterator[str]:
    for table, entries in grouped(failed, lambda entry: entry["table"]).items():
        kinds = list(grouped(entries, _kind).values())
        for alike in kinds[:_KINDS_PER_TABLE]:
            yield from _tell(label, alike)
        if rest := [entry for alike in kinds[_KINDS_PER_TABLE:] for entry in alike]:
            yield from wrapped(f"{label}: {table} has others, on {extent(rest, _SPANS)}.{_IN_JSON * has_json}", "")


def warning_lines(warnings: Iterable[str], has_json: bool = True) -> Iterator[str]:
    dated, others = [], []
    for warning in dict.fromkeys(warnings):
        if (match := _ABOUT_A_PERIOD.fullmatch(warning)) and _is_key(match[2]):
            dated.append(Problem(table=match[1], partition=match[2], error=match[3]))
        else:
            others.append(warning)
    yield from failure_lines(dated, "Warning", has_json)
    for alike in grouped(others, lambda text: _VALUES.sub("", text)).values():
        yield from (f"Warning: {warning}" for warning in alike[:_IN_FULL])
        if rest := len(alike[_IN_FULL:]):
            yield f"  And {count(rest, 'warning')} like these.{_IN_JSON * has_json}"


def _is_key(text: str) -> bool:
    try:
        Period.parse(text)
    except ValueError:
        return False
    return True


def _kind(entry: Problem) -> str:
    return _VALUES.sub("", entry["error"])


def _tell(label: str, alike: Sequence[Problem]) -> Iterator[str]:
    shown = alike if len(alike) <= _IN_FULL else alike[:1]
    for entry in shown:
        name = name_of(entry)
        yield f"{label}: {name}: {entry['error'].removeprefix(f'{name}: ')}"
    if rest := alike[len(shown) :]:
        yield from wrapped(f"Likewise on {extent(rest, _SPANS)}")
