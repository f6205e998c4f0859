"""The headers of a family's files, as one list of columns."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from partita.core import limits
from partita.sources.formats.headers import loose
from partita.starter.inference.drafts import Draft, DraftColumn, listed
from partita.starter.inference.layouts import Field

_UNNAMED = "unnamed"


@dataclass
class _Column:
    spellings: dict[str, Field] = field(default_factory=dict)
    stated: dict[str, None] = field(default_factory=dict)
    headers: set[int] = field(default_factory=set)
    has_own_points: bool = False
    other_separators: set[bool] = field(default_factory=set)


def plain_name(text: str) -> str:
    """Lower case with underscores, which SQL takes with no quotes."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFC", text).replace("%", " pct "))
    name = "_".join(re.findall(r"[^\W_]+", text.lower()))
    return name.encode()[: limits.NAME_BYTES - 4].decode(errors="ignore").rstrip("_")


def unused_name(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(each for each in numbered if each not in taken)


def declare_columns(draft: Draft, headers: Sequence[Sequence[Field]]) -> None:
    """`headers` are the distinct ones, oldest first."""
    found: dict[str, _Column] = {}
    for number, header in enumerate(headers):
        for each in _told_apart(header):
            known = (key for key, column in found.items() if loose(each.name) in column.spellings)
            taken = [key for key, column in found.items() if number in column.headers or _has_other_unit(column, each)]
            key = next(known, None) or unused_name(plain_name(each.name) or _UNNAMED, taken)
            column = found.setdefault(key, _Column())
            column.spellings.setdefault(loose(each.name), each)
            column.stated[each.stated] = None
            column.headers.add(number)
            column.has_own_points |= each.has_own_points
            column.other_separators.add(each.has_other_separator)
    _join_renamed(found, draft)
    draft.columns = [_declared(name, column, len(headers)) for name, column in found.items()]
    if optional := [column.name for column in draft.columns if column.optional]:
        draft.choices.append(f"optional, as some files lack them: {listed(optional)}")
    if ended := [name for name, column in found.items() if len(headers) - 1 not in column.headers]:
        last = max(max(found[name].headers) for name in ended)
        if new := [name for name, column in found.items() if min(column.headers) > last]:
            advice = "If that is a new name for one column, list it under its `aliases`"
            draft.unsettled.append(f"Later files have {listed(new)} in place of {listed(ended)}. {advice}")


def _has_other_unit(column: _Column, other: Field) -> bool:
    """`Price ($)` and `Price (€)` have one plain name, and so have `<5` and `>5`."""
    symbols = {_symbols(each.name) for each in (other, *column.spellings.values())}
    return len(symbols - {""}) > 1


def _symbols(name: str) -> str:
    return "".join(letter for letter in name if unicodedata.category(letter) in ("Sc", "Sm"))


def _told_apart(header: Sequence[Field]) -> Iterator[Field]:
    """Under the names by which the readers pick them. Of the unnamed, only a first column can be."""
    seen = Counter[str]()
    for position, each in enumerate(header):
        if each.name or not position:
            times = seen[loose(each.name)]
            yield each._replace(name=f"{each.name}_{times}") if times else each
            seen[loose(each.name)] += 1


def _join_renamed(found: dict[str, _Column], draft: Draft) -> None:
    """Columns that no file has together, and of which one name shortens or misspells the other."""
    for old in list(found):
        apart = [name for name, column in found.items() if not column.headers & found[old].headers]
        alike = [name for name in apart if _are_alike(old, name) and max(found[name].headers) > max(found[old].headers)]
        if len(alike) == 1 and not any(each.is_path for each in found[old].spellings.values()):
            gone, kept = found.pop(old), found[alike[0]]
            kept.spellings |= gone.spellings
            kept.stated |= gone.stated
            kept.headers |= gone.headers
            kept.other_separators |= gone.other_separators
            draft.unsettled.append(f"{old} is taken for an earlier name of {alike[0]}. If not, declare it by itself")


def _are_alike(one: str, other: str) -> bool:
    words = one.split("_"), other.split("_")
    return len(words[0]) == len(words[1]) and all(map(_is_same_word, *words))


def _is_same_word(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    if one == other or len(short) < 3 or not (one + other).isalpha() or one[0] != other[0]:
        return one == other
    is_contracted = not re.search("[aeiou]", short[1:]) and re.match(".*".join(short), long) is not None
    return long.startswith(short) or is_contracted or difflib.SequenceMatcher(None, one, other).ratio() > 0.8


def _declared(name: str, column: _Column, headers: int) -> DraftColumn:
    fields = list(column.spellings.values())
    path = next((each.name for each in fields if each.is_path), None)
    return DraftColumn(
        name,
        [each.name for each in fields if loose(each.name) != loose(path or name)],
        path,
        optional=len(column.headers) < headers,
        stated=[type_ for type_ in reversed(column.stated) if type_ not in ("", "text")],
        is_stated_text="text" in column.stated,
        has_own_points=column.has_own_points,
        has_other_separator=any(column.other_separators),
        has_mixed_separators=len(column.other_separators) > 1,
    )
