"""What each table should hold, and the columns that it needs for that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from partita.core.build import Build
from partita.core.digest import digest_of
from partita.core.period import PartitionKey
from partita.core.schema import FLOAT_TYPES, NULL_TYPE, Columns, is_numeric, widen
from partita.storage.relations import PARTITION, RUN_ID, VERSION, label_columns, published_columns
from partita.targets.catalog import identity
from partita.targets.postgres.dialect import column_name, from_postgres, storable, to_postgres
from partita.targets.postgres.ledger import Found


@dataclass(frozen=True)
class Wanted:
    name: str
    """In PostgreSQL."""
    mode: str
    published: Sequence[Build] = ()
    earlier: Sequence[Build] = ()
    key: tuple[str, ...] = ()

    @property
    def appends(self) -> bool:
        return self.mode == "append"

    @cached_property
    def builds(self) -> dict[str, Build]:
        """By the slot whose rows each replaces: its period's key, or when appending, all the labels on its rows."""
        return {
            f"{build.period} {build.version} {build.run_id}" if self.appends else str(build.period): build
            for build in (*self.earlier, *self.published)
        }

    @cached_property
    def digest(self) -> str:
        return digest_of([self.mode, *map(identity, self.published), "", *sorted(map(identity, self.earlier))])

    def is_met_by(self, found: Found) -> bool:
        if not self.builds and not found.is_ours:
            return True
        if found.entry is None or found.entry.digest != self.digest:
            return False
        return found.is_intact and (found.has_its_view or not self.appends)


def partition_text(period: PartitionKey) -> str | None:
    """`_partition` as PostgreSQL prints it in UTC, which is how a history of both hours and dates holds it."""
    if period is None:
        return None
    value = period.value
    return f"{value.astimezone(UTC).replace(tzinfo=None)}+00" if isinstance(value, datetime) else str(value)


def labelled_columns(build: Build) -> Columns:
    return (*build.file.columns, *label_columns(build))


class Layout(NamedTuple):
    """Columns by their names in PostgreSQL."""

    types: dict[str, str]
    """Of every column that partita writes or once wrote, in the table's order."""
    shown_types: dict[str, str]
    """In `TABLE_latest`: the published type, also where the table has to hold its history as text."""
    added: list[str]
    retyped: list[str]
    keeps_rows: bool
    """Whether the rows that are there survive the change of types."""

    def find(self, name: str) -> str:
        """DuckDB is blind to the case of names, so a column keeps the spelling with which it was created."""
        return _spelling(name, self.types)


def _spelling(name: str, existing: Mapping[str, str]) -> str:
    name = column_name(name)
    return name if name in existing else next((known for known in existing if known.lower() == name.lower()), name)


def lay_out(wanted: Wanted, found: Found, holds_values: Callable[[str], bool]) -> Layout:
    existing = found.table.types if found.table else {}
    published = _published_types(wanted.published, existing)
    needed = _history_types(wanted, published, existing) if wanted.appends else published
    written = set(found.entry.columns if found.entry else (column.name for column in (PARTITION, VERSION, RUN_ID)))
    types = {name: type_ for name, type_ in existing.items() if name in written or name in needed}
    keeps_rows = True
    for name, type_ in needed.items():
        if name not in existing:
            types[name] = to_postgres(type_)
        elif type_ != NULL_TYPE and to_postgres(type_) != existing[name]:
            old, new = from_postgres(existing[name]), storable(type_)
            wider = widen(old, new)
            if wanted.appends:
                types[name] = to_postgres((wider or "VARCHAR") if holds_values(name) else new)
            elif wider != old or old in FLOAT_TYPES or not is_numeric(old):
                types[name] = to_postgres(new)
                keeps_rows &= wider == new
    shown = {
        name: to_postgres(published[name]) if type_ == "text" and name in published else type_
        for name, type_ in types.items()
    }
    added = [name for name in types if name not in existing]
    retyped = [name for name, type_ in types.items() if existing.get(name, type_) != type_]
    return Layout(types, shown, added, retyped, keeps_rows)


def _published_types(builds: Sequence[Build], existing: Mapping[str, str]) -> dict[str, str]:
    if not builds:
        return {}
    united = builds[0]._replace(file=builds[0].file._replace(columns=published_columns(builds)))
    return {_spelling(name, existing): type_ for name, type_ in labelled_columns(united)}


def _history_types(wanted: Wanted, published: dict[str, str], existing: Mapping[str, str]) -> dict[str, str]:
    """Unlike published periods, builds of different times need not unite. Text holds them all."""
    types = dict(published)
    for columns in dict.fromkeys(map(labelled_columns, wanted.builds.values())):
        for name, type_ in columns:
            name = _spelling(name, {**types, **existing})
            known = types.get(name, type_)
            types[name] = widen(known, type_) or widen(storable(known), storable(type_)) or "VARCHAR"
    return types
