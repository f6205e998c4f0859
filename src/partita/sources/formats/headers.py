"""Matching delivered names to declared columns."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence, Set
from functools import lru_cache

from partita.core import limits
from partita.core.errors import PartitaError
from partita.pipeline.settings import ColumnSettings

Declared = Mapping[str, ColumnSettings]
_GAPS = re.compile(r"[\s_\-]+")


@lru_cache(4096)
def loose(name: str) -> str:
    """What `Order ID`, `order_id` and `orderId` have in common."""
    return _GAPS.sub("", unicodedata.normalize("NFC", name).casefold().replace("\ufeff", "")) or name


def spellings(name: str, column: ColumnSettings) -> tuple[str, ...]:
    return column.path or name, *column.aliases


def candidates(header: Sequence[str], declared: Declared) -> dict[str, list[int]]:
    """The positions that each declared column could mean, for those that have any."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(header):
        positions.setdefault(loose(name), []).append(position)
    spelled = {name: spellings(name, column) for name, column in declared.items()}
    taken = set[str]().union(*spelled.values())
    apart = _told_apart(positions, set(map(loose, taken))) if len(positions) < len(header) else {}
    # The second `PTS` is free for `PTS_1`, though another column is spelled `PTS`.
    numbered = {position for name, [position] in apart.items() if name not in positions}
    positions |= apart
    found = {}
    for name, own in spelled.items():
        near = {position for spelling in own for position in positions.get(loose(spelling), ())}
        if mine := sorted(
            each for each in near if header[each] in own or header[each] not in taken or each in numbered
        ):
            found[name] = mine
    return found


def _told_apart(positions: Mapping[str, list[int]], wanted: Set[str]) -> dict[str, list[int]]:
    """A repeated `PTS` as `PTS`, `PTS_1` and so on, if one of the later is wanted. Of the unnamed, a first column."""
    apart = {"": [0]} if 0 in positions.get("", ()) else {}
    for name, (first, *later) in positions.items():
        numbered = {f"{name}{number}": [position] for number, position in enumerate(later, 1)}
        if name and numbered.keys() & wanted and not numbered.keys() & positions.keys():
            apart |= {name: [first], **numbered}
    return apart


def missing(present: Collection[str], declared: Declared) -> list[str]:
    return [name for name, column in declared.items() if name not in present and not column.optional]


def bind(header: Sequence[str], declared: Declared, where: str, hint: str = "") -> dict[str, int]:
    """The position of each declared column that is there."""
    check_width(len(header), where)
    found = only_candidates(header, declared, where)
    check_present(found, declared, header, where, hint)
    return found


def only_candidates(header: Sequence[str], declared: Declared, where: str) -> dict[str, int]:
    found = candidates(header, declared)
    for name, positions in found.items():
        if len(positions) > 1:
            forms = " and as ".join(header[position] for position in positions[:5])
            remedy = "Rename or remove all but one."
            if len({loose(header[position]) for position in positions}) == 1:
                remedy += f" Or declare the second too, as {header[positions[0]]}_1."
            raise PartitaError(f"the column {name} is repeated: as {forms}", remedy, where)
    return {name: positions[0] for name, positions in found.items()}


def blocked_paths(header: Sequence[str], declared: Declared) -> dict[int, str]:
    """The paths that match no name but lead into a column, by that column's position."""
    found = candidates(header, declared)
    paths = [column.path for name, column in declared.items() if column.path and name not in found]
    return {at: path for path in paths for at, name in enumerate(header) if loose(path).startswith(f"{loose(name)}.")}


def explain_blocked(name: str, path: str, where: str) -> PartitaError:
    """An optional column would otherwise be NULL, though its values are there."""
    remedy = f"Declare {name} as a list or as json, and pick from it in a model."
    return PartitaError(f"{name} is not a struct, so the path {path} cannot reach into it", remedy, where)


def check_width(width: int, where: str) -> None:
    if width > limits.COLUMNS:
        raise PartitaError(
            f"it has {width:,} columns, more than the limit of {limits.COLUMNS:,}", "Deliver fewer columns.", where
        )


def check_present(
    present: Collection[str], declared: Declared, header: Sequence[str], where: str, hint: str = ""
) -> None:
    lacking = missing(present, declared) or ([] if present else list(declared))
    if not lacking:
        return
    names = [name[:60] for name in header if name]
    near = difflib.get_close_matches(lacking[0], names, n=1)
    alias = f"If it is {near[0]}, add that to" if near else "If it was renamed, add the new name to"
    if list(header[:1]) == [""]:
        hint += ' For the unnamed first column, write `aliases: [""]`.'
    shown = ", ".join(name if name.isprintable() else repr(name) for name in names[:30])
    raise PartitaError(
        f"there is no column {', '.join(lacking)}; found {shown or 'none'}{', ...' if names[30:] else ''}",
        f"{alias} the `aliases` of {lacking[0]}. If it may be absent, set `optional: true`.{hint}",
        where,
    )
