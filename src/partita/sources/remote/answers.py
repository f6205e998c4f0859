"""Rows that a database or function gave, kept as Parquet under a digest that is blind to their order."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from partita.core.build import Failed
from partita.core.delivery import Delivery, Part
from partita.core.digest import digest_of
from partita.core.errors import PartitaError, is_transient
from partita.core.period import PartitionKey, Period
from partita.core.schema import is_numeric
from partita.core.sql import identifier, literal
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.headers import bind, candidates
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession

_NO_ROWS = digest_of(["no rows"])


@dataclass(frozen=True)
class Rows:
    session: DuckDBSession
    select: str
    names: Sequence[str]
    location: str
    source: SourceSettings
    printed: Collection[str] = ()
    """The columns that hold the text of their values as bytes."""
    asked_for: Period | None = None
    """For a capture of changes that asks by period."""

    def fingerprint(self) -> str:
        """SQL for a hash of one row. It goes by text, as a loose column's type depends on the other rows read."""
        texts = (
            f"decode({identifier(name)})" if name in self.printed else f"{identifier(name)}::VARCHAR"
            for name in sorted(self.names)
        )
        return f"md5_number(to_json([{', '.join(texts)}]))"

    def types(self) -> dict[str, str]:
        return dict(zip(self.names, map(str, self.session.db.sql(self.select).types), strict=True))

    def where_from(self, select: str) -> "Rows":
        return replace(self, select=select)

    def write(self) -> Path:
        # Not `DuckDBSession.write`: a source may have columns whose names a table may not.
        path = self.session.new_path()
        self.session.db.execute(f"COPY ({self.select}) TO {literal(path)} (FORMAT parquet, COMPRESSION zstd)")
        return path

    def is_empty(self) -> bool:
        return not self.session.db.execute(f"SELECT 1 FROM ({self.select}) LIMIT 1").fetchall()

    def sums(self) -> list[int | None]:
        """The number of rows, and two sums of their hashes."""
        [sums] = self.session.db.execute(
            "SELECT count(*), sum((hash >> 64)::HUGEINT), sum((hash & 18446744073709551615)::HUGEINT) "
            f"FROM (SELECT {self.fingerprint()} AS hash FROM ({self.select}))"
        ).fetchall()
        return list(sums)

    def keep(self, period: PartitionKey, written: Path | None = None) -> Delivery:
        """`written` is a scratch file that already holds these rows."""
        written = written or self.write()
        sums = self.where_from(f"FROM {scan(written)}").sums()
        part = Part(self.location, *self.session.store.keep_written(written), "parquet", str(self.asked_for or ""))
        return Delivery(period, digest_of([repr(sorted(self.names)), *map(str, sums), *self._unlike_text()]), (part,))

    def _unlike_text(self) -> list[str]:
        """The printed columns that the source's settings would read otherwise if the same characters were text."""
        types = declared_types(self.source, self.names)
        dates = [name for name in types if self.source.date_format and types[name].startswith(("DATE", "TIME"))]
        return sorted({*with_comma(self.source, self.names), *dates} & set(self.printed))


def declared_types(source: SourceSettings, names: Sequence[str]) -> dict[str, str]:
    """By delivered name."""
    found = candidates(names, source.columns)
    return {names[at]: source.columns[name].type for name in found for at in found[name]}


def with_comma(source: SourceSettings, names: Sequence[str]) -> list[str]:
    """The delivered columns in whose texts a point is no decimal point."""
    return [
        name for name, type_ in declared_types(source, names).items() if source.decimal == "," and is_numeric(type_)
    ]


def delivered_name(source: SourceSettings, declared: str, names: Sequence[str], where: str) -> str:
    """The delivered column that a declared one stands for."""
    column = source.columns[declared].model_copy(update={"optional": False})
    others = {name: other.model_copy(update={"optional": True}) for name, other in source.columns.items()}
    return names[bind(names, others | {declared: column}, where)[declared]]


def without_rows(source: SourceSettings, period: Period) -> Delivery:
    return Delivery(period, _NO_ROWS if source.allow_empty else "")


def failure(period: PartitionKey, error: PartitaError, where: str) -> Failed:
    return Failed(period, str(PartitaError(error.cause, error.remedy, error.where or where)), is_transient(error))
