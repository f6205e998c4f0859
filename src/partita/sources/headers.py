"""Matching delivered names to declared columns."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence

from partita import limits
from partita.errors import PartitaError
from partita.pipeline.settings import ColumnSettings

Declared = Mapping[str, ColumnSettings]
_GAPS = re.compile(r"[\s_\-]+")


def loose(name: str) -> str:
    """What `Order ID`, `order_id` and `orderId` have in common."""
    return _GAPS.sub("", unicodedata.normalize("NFC", name).casefold().replace("\ufeff", "")) or name


def candidates(header: Sequence[str], declared: Declared) -> dict[str, list[int]]:
    """The positions that each declared column could mean, for those that have any."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(header):
        positions.setdefault(loose(name), []).append(position)
    spellings = {name: {column.path or name, name, *column.aliases} for name, column in declared.items()}
    taken = set().union(*spellings.values())
    found = {}
    for name, own in spellings.items():
        near = {position for spelling in own for position in positions.get(loose(spelling), ())}
        if mine := sorted(position for position in near if header[position] in own or header[position] not in taken):
            found[name] = mine
    return found


def missing(present: Mapping[str, object], declared: Declared) -> list[str]:
    return [name for name, column in declared.items() if name not in present and not column.optional]


def bind(header: Sequence[str], declared: Declared, where: str) -> dict[str, int]:
    """The position of each declared column that is there."""
    check_width(len(header), where)
    found = candidates(header, declared)
    if lacking := missing(found, declared) or ([] if found else list(declared)):
        raise no_such_columns(lacking, header, where)
    for name, positions in found.items():
        if len(positions) > 1:
            raise repeated(name, [header[position] for position in positions], where)
    return {name: positions[0] for name, positions in found.items()}


def check_width(width: int, where: str) -> None:
    if width > limits.COLUMNS:
        raise PartitaError(
            f"it has {width:,} columns, more than the limit of {limits.COLUMNS:,}", "Deliver fewer columns.", where
        )


def repeated(name: str, spellings: Sequence[str], where: str = "") -> PartitaError:
    return PartitaError(
        f"the column {name} is repeated: as {' and as '.join(spellings[:5])}", "Rename or remove all but one.", where
    )


def no_such_columns(lacking: Sequence[str], header: Sequence[str], where: str) -> PartitaError:
    names = [name[:60] for name in header if name]
    near = difflib.get_close_matches(lacking[0], names, n=1)
    alias = f"If it is {near[0]}, add that to" if near else "If it was renamed, add the new name to"
    shown = ", ".join(name if name.isprintable() else repr(name) for name in names[:30])
    return PartitaError(
        f"there is no column {', '.join(lacking)}; found {shown or 'none'}{', ...' if names[30:] else ''}",
        f"{alias} the `aliases` of {lacking[0]}. If it may be absent, set `optional: true`.",
        where,
    )
