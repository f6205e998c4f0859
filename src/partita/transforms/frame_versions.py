"""The refusal of a Python model that looks up an scd2 version with a comparison that is a day off, as SQL's is.

The model may set that right afterwards. So it runs again with the comparison corrected, and must give the same rows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from partita.core.errors import PartitaError
from partita.jobs import BuildSpec
from partita.pipeline.python_loader import own_line
from partita.storage.session import DuckDBSession
from partita.storage.slices import select_seen
from partita.transforms.matching import sort_of

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_WRONG_FOR = {"ge": "exclusive", "gt": "inclusive"}
"""The setting for which each comparison of `valid_to` with a day is a day off."""
_FAULTS = {
    "exclusive": ("two versions on the day of a change", "the first day of the next version", "<"),
    "inclusive": ("no version for a day beside each change", "a version's last day", "<="),
}


class _End(NamedTuple):
    where: str
    style: str
    day: object
    """What `valid_to` is compared with: a column's name, or a value."""


@dataclass
class Lookups:
    histories: dict[str, str]
    """The scd2 inputs, each with its setting `valid_to`."""
    starts: set[object] = field(default_factory=set)
    """Each DAY in `valid_from <= DAY`."""
    ends: dict[_End, set[str]] = field(default_factory=dict)
    """The comparisons that met a version's very end, with all the dates that they had as `valid_to`."""
    corrected: frozenset[_End] = frozenset()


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
    day = other if pd.api.types.is_scalar(other) else _name_of(other)
    if (_name_of(column), operator) == ("valid_from", "le"):
        lookups.starts.add(day)
    style = _WRONG_FOR.get(operator, "")
    if _name_of(column) != "valid_to" or style not in lookups.histories.values() or not (where := own_line()):
        return result
    end, is_at_end = _End(where, style, day), column == other
    if end in lookups.corrected:
        return result & ~is_at_end if style == "exclusive" else result | is_at_end
    if is_at_end.any() and sort_of(column) in ("dates", "timestamps"):
        lookups.ends.setdefault(end, set()).update(str(each)[:10] for each in column.dropna().unique())
    return result


def _name_of(side: object) -> str:
    return str(side.name) if isinstance(side, pd.Series | pd.Index) else ""


def refuse_days_off(lookups: Lookups, spec: BuildSpec, has_changed: Callable[[], bool], session: DuckDBSession) -> None:
    """`has_changed` runs the model again."""
    for seen in spec.inputs:
        style = lookups.histories.get(seen.table, "")
        if not (ends := [end for end in lookups.ends if end.style == style and end.day in lookups.starts]):
            continue
        versions = select_seen(session.store, seen, spec.period, False)
        stored = session.db.execute(f"SELECT DISTINCT valid_to::DATE::VARCHAR FROM ({versions})").fetchall()
        # `valid_to` less a day keeps its name, but has other values.
        dates = {each for (each,) in stored}
        ends = [end for end in ends if lookups.ends[end] <= dates]
        with watching(Lookups(lookups.histories, corrected=frozenset(ends))):
            if ends and has_changed():
                effect, meaning, operator = _FAULTS[style]
                raise PartitaError(
                    f"this comparison finds {effect}, as {seen.table}.valid_to is {meaning}",
                    f"Write (valid_from <= DAY) & (DAY {operator} valid_to). "
                    "In a partitioned model, is_current finds the version of `date`.",
                    ends[0].where,
                )
