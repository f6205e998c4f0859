"""The refusal of a Python model that looks up an scd2 version with a comparison that is a day off, as SQL's is.

The model may set that right afterwards. So it runs again with the comparison corrected, and must give the same rows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from partita.core.errors import PartitaError
from partita.jobs import BuildSpec
from partita.pipeline.python_loader import own_line
from partita.storage.session import DuckDBSession
from partita.storage.slices import select_seen
from partita.transforms.matching import sort_of

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_OF_A_LOOKUP = {"valid_from": ("le", "lt"), "valid_to": ("ge", "gt")}
_FAULTS = {
    "exclusive": ("two versions on the day of a change", "the first day of the next version", "(DAY < valid_to)"),
    "inclusive": (
        "no version for a day beside each change",
        "a version's last day",
        "(DAY <= valid_to), with a timestamp's .dt.date",
    ),
}


class _Comparison(NamedTuple):
    where: str
    column: str
    operator: str
    day: object
    """What the column is compared with: another's name, or a value."""


@dataclass
class Lookups:
    histories: dict[str, str]
    """The scd2 inputs, each with its setting `valid_to`."""
    compared: dict[_Comparison, set[str]] = field(default_factory=dict)
    """Each `valid_from` before a day and `valid_to` after one, in the order of their first use, with their dates."""
    off: set[tuple[_Comparison, str]] = field(default_factory=set)
    """The comparisons that were a day off for a row, each with the setting for which it is."""
    corrected: frozenset[tuple[_Comparison, str]] = frozenset()


_LOOKUPS: ContextVar[Lookups | None] = ContextVar("lookups", default=None)


def lookups_of(spec: BuildSpec) -> Lookups:
    keyed = ((seen.table, build.keyed) for seen in spec.inputs if not seen.grain for build in seen.builds)
    return Lookups({name: each.valid_to for name, each in keyed if each and each.valid_to})


@contextmanager
def watching(lookups: Lookups) -> Iterator[None]:
    token = _LOOKUPS.set(lookups if lookups.histories else None)
    try:
        yield
    finally:
        _LOOKUPS.reset(token)


def watch_versions(operator: str, column: Any, other: Any, result: Any) -> Any:
    """The comparison's `result`, or in a trial what it should be."""
    lookups, operator = _LOOKUPS.get(), operator.strip("_")
    if lookups is None or operator not in _MIRRORED:
        return result
    if _name_of(other) in ("valid_from", "valid_to"):
        column, other, operator = other, column, _MIRRORED[operator]
    if operator not in _OF_A_LOOKUP.get(_name_of(column), ()) or not (where := own_line()):
        return result
    if sort_of(column) not in ("dates", "timestamps"):
        return result
    day = other if pd.api.types.is_scalar(other) else _name_of(other)
    comparison = _Comparison(where, _name_of(column), operator, day)
    lookups.compared.setdefault(comparison, set()).update(str(each)[:10] for each in column.dropna().unique())
    for style in set(lookups.histories.values()) if comparison.column == "valid_to" else ():
        is_off = (column == other) & result if style == "exclusive" else (column == _day_of(other)) & ~result
        if (comparison, style) in lookups.corrected:
            return result & ~is_off if style == "exclusive" else result | is_off
        if is_off.any():
            lookups.off.add((comparison, style))
    return result


def _name_of(side: object) -> str:
    return str(side.name) if isinstance(side, pd.Series | pd.Index) else ""


def _day_of(side: Any) -> Any:
    """An inclusive `valid_to` covers all of its day."""
    if isinstance(side, datetime):
        return pd.Timestamp(side).normalize()
    return side.dt.normalize() if isinstance(side, pd.Series) and sort_of(side) == "timestamps" else side


def _start_of(end: _Comparison, compared: list[_Comparison]) -> _Comparison | None:
    """The `valid_from <= DAY` that makes a lookup of it: on its line, or else the nearest on a line with no end."""
    starts = [each for each in compared if each.column == "valid_from" and each.day == end.day]
    ended = {each.where for each in compared if each.column == "valid_to"}
    found = [each for each in starts if each.where == end.where] or [each for each in starts if each.where not in ended]
    start = min(found, key=lambda each: abs(compared.index(each) - compared.index(end)), default=None)
    return start if start and start.operator == "le" else None


def _is_of_history(lookups: Lookups, comparison: _Comparison, versions: str, session: DuckDBSession) -> bool:
    stored = session.db.execute(f"SELECT DISTINCT {comparison.column}::DATE::VARCHAR FROM ({versions})").fetchall()
    return lookups.compared[comparison] <= {each for (each,) in stored}


def refuse_days_off(lookups: Lookups, spec: BuildSpec, has_changed: Callable[[], bool], session: DuckDBSession) -> None:
    """`has_changed` runs the model again."""
    has_namesake = sum(any(each.name == "valid_to" for each in seen.columns) for seen in spec.inputs) > 1
    for seen in (each for each in spec.inputs if lookups.off and each.table in lookups.histories):
        style, compared = lookups.histories[seen.table], list(lookups.compared)
        versions = select_seen(session.store, seen, spec.period, False)
        is_own = partial(_is_of_history, lookups, versions=versions, session=session)
        starts = {end: _start_of(end, compared) for end in compared if (end, style) in lookups.off}
        # `valid_to` less a day keeps its name, and another table may have it too, but they have other values.
        ends = [end for end, start in starts.items() if start and is_own(end) and (not has_namesake or is_own(start))]
        with watching(Lookups(lookups.histories, corrected=frozenset((end, style) for end in ends))):
            if ends and has_changed():
                effect, meaning, right_end = _FAULTS[style]
                raise PartitaError(
                    f"this comparison finds {effect}, as {seen.table}.valid_to is {meaning}",
                    f"Write (valid_from <= DAY) & {right_end}. "
                    "In a partitioned model, is_current finds the version of `date`.",
                    ends[0].where,
                )
