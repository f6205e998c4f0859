"""Where a JSON file has its records, and which fields they have."""

from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from partita.core.errors import PartitaError
from partita.sources.formats.json_fields import BY_COLUMNS, has_point, is_by_columns, records_in
from partita.sources.formats.text import open_text

Steps = tuple[str, ...]
_DEEPEST = 3
_MOST_MEMBERS = 50
"""An object with more keys than this, over all records, is a map."""


class Node:
    """What the records have at one path."""

    def __init__(self) -> None:
        self.members: dict[str, Node] = {}
        self.has_objects = self.has_lists = self.has_scalars = self.has_points = False

    @property
    def is_nested(self) -> bool:
        return self.has_objects or self.has_lists

    def add(self, value: Any, depth: int) -> None:
        if isinstance(value, dict):
            self.has_objects = True
            if depth < _DEEPEST and (not depth or len(self.members) <= _MOST_MEMBERS):
                for key, member in value.items():
                    (self.members.get(key) or self.members.setdefault(key, Node())).add(member, depth + 1)
        elif isinstance(value, list):
            self.has_lists = True
        elif value is not None:
            self.has_scalars = True
            self.has_points |= has_point(value)

    def leaves(self, path: Steps) -> Iterator[tuple[Steps, "Node"]]:
        can_be_named = all(key and "." not in key for key in (*path, *self.members))
        is_struct = 0 < len(self.members) <= _MOST_MEMBERS and not (self.has_lists or self.has_scalars)
        if not path or (is_struct and can_be_named):
            for key, member in self.members.items():
                yield from member.leaves((*path, key))
        else:
            yield path, self


def fields_of_records(
    stream: IO[bytes], format_: str, encoding: str, label: str
) -> tuple[list[str], dict[Steps, Node]]:
    """The paths of the lists of records, longest first, if they are wrapped; and the fields of the longest."""
    root, wrapped_at = Node(), list[str]()
    with open_text(stream, encoding, label) as text:
        is_object = format_ == "json" and text.peek(200).lstrip().startswith("{")
        values = (record.value for record in records_in(text, format_, None))
        first, second = next(values, None), next(values, None)
        if is_object and second is None and isinstance(first, dict):
            lists = dict(_lists_of_records(first, ()))
            if lists:
                wrapped_at = sorted(lists, key=lambda path: -len(lists[path]))
                values, first = (record for record in lists[wrapped_at[0]]), None
            elif is_by_columns(first) and all(_is_numbered(each) for each in first.values()):
                raise PartitaError(f"{BY_COLUMNS.cause}. {BY_COLUMNS.remedy}", where=label)
            elif len(first) > _MOST_MEMBERS:
                raise PartitaError("it holds one large object, and no list of records", where=label)
        for value in chain([first, second], values):
            root.add(value, 0)
    if root.has_lists + root.has_scalars and not root.has_objects:
        raise PartitaError("its records are not objects", where=label)
    return wrapped_at, dict(root.leaves(()))


def _is_numbered(column: Any) -> bool:
    return isinstance(column, dict) and bool(column) and all(map(str.isdecimal, column))


def _lists_of_records(value: dict[str, Any], path: Steps) -> Iterator[tuple[str, list[Any]]]:
    for key, member in value.items():
        if isinstance(member, list) and member and all(isinstance(each, dict) for each in member):
            yield ".".join((*path, key)), member
        elif isinstance(member, dict) and len(path) < _DEEPEST:
            yield from _lists_of_records(member, (*path, key))
