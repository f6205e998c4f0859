"""With a file for each period, tells a row that has moved to another file from one that is only like it."""

from collections.abc import Container, Iterable, Mapping, Sequence

from partita.core.build import Build, BuildFile
from partita.core.period import PartitionKey, Period
from partita.core.schema import is_numeric
from partita.engine.row_sets import RowSets, candidate_ids, identifier_columns
from partita.pipeline.settings import SourceSettings
from partita.storage.session import DuckDBSession

Builds = Mapping[PartitionKey, Build]


class _Reports(RowSets):
    """Rows that may give `figures` for the labels in their other columns."""

    def __init__(self, names: Sequence[str], figures: Container[str], session: DuckDBSession) -> None:
        super().__init__(names, session)
        self._labels = ["present", *(f"c{place}" for place, name in enumerate(names) if name not in figures)]

    def gone(self, rows: str, one: str, other: str) -> str:
        """Those of the `rows` that `one` has and `other` lacks, but for corrected figures that match by chance.

        A corrected row leaves its labels behind. So do the rows of two files that are swapped, but most of those match.
        """
        labels, lost = ", ".join(self._labels), f"({one} EXCEPT ALL {other})"
        left = f"SELECT hash({labels}) FROM (SELECT {labels} FROM {one} EXCEPT ALL SELECT {labels} FROM {other})"
        are_most = f"2 * (SELECT count(*) FROM {rows}) > (SELECT count(*) FROM (SELECT DISTINCT * FROM {lost}))"
        return f"(FROM {rows} WHERE {are_most} OR hash({labels}) IN ({left}))"


class FileMoves:
    """Between the `changed` periods, and one that is left behind."""

    def __init__(self, source: SourceSettings, published: Builds, changed: Builds, session: DuckDBSession) -> None:
        self._published, self._changed = published, changed
        self._growths = [new.file.rows - published[key].file.rows for key, new in changed.items() if key in published]
        # Files that list a key on several days are snapshots or changes, whose rows do not move.
        ids = candidate_ids(source, session) if len(published) > 1 else []
        self._ids = [each for each in ids if not each.has_repeats(each.stored(published.values()))]
        # A row may be redated as it moves.
        undated = [name for name, each in source.columns.items() if not each.type.startswith(("DATE", "TIMESTAMP"))]
        keys = identifier_columns(source)
        figures = [name for name, each in source.columns.items() if is_numeric(each.type) and name not in keys]
        self._rows = [_Reports(names, figures, session) for names in {tuple(source.columns), tuple(undated)} if names]
        self._have_lost = any(rows.exists(self._lost(rows)) for rows in self._rows)

    def may_trade(self, period: Period) -> bool:
        """Told without reading its delivery."""
        return self._have_lost or any(self._shares(rows, period) for rows in (*self._ids, *self._rows))

    def trades(self, period: Period, now: Build | BuildFile | None) -> bool:
        """`now` is its new build, or a scratch file with the rows of its delivery, if that can be read."""
        if now is None:
            return any(self._shares(ids, period) for ids in self._ids) or self._may_have_given_a_row(period)
        return any(ids.exists(each) for ids in self._ids for each in self._traded(ids, period, now)) or any(
            self._trades_a_whole_row(rows, period, now) for rows in self._rows
        )

    def _may_have_given_a_row(self, period: Period) -> bool:
        """A row that only it has published has come to a file which has grown."""
        return max(self._growths, default=0) > 0 and any(
            rows.exists(f"{self._shared(rows, period)} EXCEPT {self._recurring(rows)}") for rows in self._rows
        )

    def _trades_a_whole_row(self, rows: _Reports, period: Period, now: Build | BuildFile) -> bool:
        """A corrected figure may equal another period's by chance, but its file then keeps its length."""
        given, taken = self._traded(rows, period, now)
        if not (rows.exists(given) or rows.exists(taken)):
            return False
        own, changed = self._versions(rows, period, now), self._changed_versions(rows)
        given = f"({rows.gone(given, *own)} INTERSECT {rows.gone(given, *changed[::-1])})"
        taken = f"({rows.gone(taken, *own[::-1])} INTERSECT {rows.gone(taken, *changed)})"
        gives, takes = rows.exists(given), rows.exists(taken)
        old = self._published.get(period)
        growth = (now.file if isinstance(now, Build) else now).rows - old.file.rows if old else 0
        shrinks, grows = min(self._growths, default=0) < 0, max(self._growths, default=0) > 0
        given_signs, taken_signs = gives * ((growth < 0) + grows), takes * ((growth > 0) + shrinks)
        if max(given_signs, taken_signs) == 2:
            return True
        # With less of a sign, it must be a row that is published just once.
        recurring = self._recurring(rows)
        gives, takes = (rows.exists(f"{each} EXCEPT {recurring}") for each in (given, taken))
        return bool((gives and takes) or (gives and given_signs) or (takes and taken_signs))

    def _traded(self, rows: RowSets, period: Period, now: Build | BuildFile) -> tuple[str, str]:
        """Those that the period has given to the changed ones, and those that it has taken from them."""
        old, new = self._versions(rows, period, now)
        return (
            f"(({old} EXCEPT ALL {new}) INTERSECT {self._gained(rows)})",
            f"(({new} EXCEPT ALL {old}) INTERSECT {self._lost(rows)})",
        )

    def _shares(self, rows: RowSets, period: Period) -> bool:
        return period in self._published and rows.exists(self._shared(rows, period))

    def _shared(self, rows: RowSets, period: Period) -> str:
        return f"({self._stored(rows, [period])} INTERSECT {self._gained(rows)})"

    def _recurring(self, rows: RowSets) -> str:
        everything = rows.stored(self._published.values())
        return f"({everything} EXCEPT ALL (SELECT DISTINCT * FROM {everything}))"

    def _gained(self, rows: RowSets) -> str:
        old, new = self._changed_versions(rows)
        return f"({new} EXCEPT ALL {old})"

    def _lost(self, rows: RowSets) -> str:
        old, new = self._changed_versions(rows)
        return f"({old} EXCEPT ALL {new})"

    def _versions(self, rows: RowSets, period: Period, now: Build | BuildFile) -> tuple[str, str]:
        return self._stored(rows, [period]), rows.stored([now]) if isinstance(now, Build) else rows.scratch(now)

    def _changed_versions(self, rows: RowSets) -> tuple[str, str]:
        return self._stored(rows, self._changed), rows.stored(self._changed.values())

    def _stored(self, rows: RowSets, periods: Iterable[PartitionKey]) -> str:
        return rows.stored(self._published[period] for period in periods if period in self._published)
