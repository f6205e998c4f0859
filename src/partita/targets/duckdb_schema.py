"""What the DuckDB target's file holds: a view for each table, with its comments.

A long table's view reads table macros that each list some of its files, so a load replaces only the one that changed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from partita.core.build import Build
from partita.core.digest import digest_of
from partita.core.schema import Columns
from partita.core.sql import identifier, literal
from partita.storage.relations import label_columns, published_columns, select_published
from partita.storage.store import Store
from partita.targets.catalog import TABLE, Publication

_MARK = "Published by the partita pipeline "
_BUILDS_PER_PART = 512


class Written(NamedTuple):
    """Digests of what the file has for one table."""

    view: str = ""
    parts: Sequence[str] = ()
    comments: str = ""


@dataclass(frozen=True)
class View:
    name: str
    builds: Sequence[Build]
    identities: Sequence[str]
    descriptions: Mapping[str, str]

    @cached_property
    def columns(self) -> Columns:
        return published_columns(self.builds)

    @cached_property
    def written(self) -> Written:
        shape = repr((self.columns, label_columns(self.builds[0])))
        starts = range(0, len(self.builds), _BUILDS_PER_PART)
        parts = [digest_of([shape, *self.identities[start : start + _BUILDS_PER_PART]]) for start in starts]
        comments = digest_of([repr(sorted(self.descriptions.items()))])
        if len(parts) == 1:
            return Written(parts[0], [], comments)
        return Written(digest_of([shape, str(len(parts))]), parts, comments)

    def statements(self, store: Store, old: Written, pipeline: str) -> Iterator[str]:
        """All but the view's own comment."""
        new = self.written
        yield from _drop_parts(self.name, range(len(new.parts), len(old.parts)))
        for number in (number for number, part in enumerate(new.parts) if part not in old.parts[number : number + 1]):
            builds = self.builds[number * _BUILDS_PER_PART : (number + 1) * _BUILDS_PER_PART]
            macro = f"target.main.{_part(self.name, number)}"
            yield f"CREATE OR REPLACE MACRO {macro}() AS TABLE {select_published(store, builds, self.columns)}"
            yield f"COMMENT ON MACRO TABLE {macro} IS {literal(_MARK + pipeline)}"
        if (new.view, new.comments) == (old.view, old.comments):
            return
        parts = " UNION ALL ".join(f"SELECT * FROM {_part(self.name, number)}()" for number in range(len(new.parts)))
        select = parts or select_published(store, self.builds, self.columns)
        yield f"CREATE OR REPLACE VIEW {_view(self.name)} AS {select}"
        for name, _ in (*self.columns, *label_columns(self.builds[0])):
            if text := self.descriptions.get(name.lower()):
                yield f"COMMENT ON COLUMN {_view(self.name)}.{identifier(name)} IS {literal(text)}"


def drop_view(name: str, old: Written) -> Iterator[str]:
    yield f"DROP VIEW {_view(name)}"
    yield from _drop_parts(name, range(len(old.parts)))


def comment_on(view: str, descriptions: Mapping[str, str], pipeline: str, publication: Publication) -> str:
    """The table's description, and then whose view it is."""
    text = "\n\n".join(filter(None, (descriptions.get(TABLE), f"{_MARK}{pipeline}\n{publication}")))
    return f"COMMENT ON VIEW {_view(view)} IS {literal(text)}"


def read_comment(comment: str) -> tuple[str, Publication | None]:
    """The pipeline that it names, or an empty text, and the publication if it has one."""
    owner, _, shown = comment.rpartition("\n\n")[2].partition("\n")
    return (owner.removeprefix(_MARK), Publication.parse(shown)) if owner.startswith(_MARK) else ("", None)


def _view(name: str) -> str:
    return f"target.main.{identifier(name)}"


def _part(table: str, number: int) -> str:
    return identifier(f"_partita_{table}_{number}")


def _drop_parts(table: str, numbers: range) -> Iterator[str]:
    return (f"DROP MACRO TABLE target.main.{_part(table, number)}" for number in numbers)
