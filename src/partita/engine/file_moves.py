"""With a file for each period, tells a row that has moved to another file from one that is only like it."""

from collections.abc import Iterable, Mapping

from partita.core.build import Build, BuildFile
from partita.core.period import PartitionKey, Period
from partita.engine.row_sets import IdSets, RowSets, identifier_columns
from partita.pipeline.settings import SourceSettings
from partita.storage.session import DuckDBSession

Builds = Mapping[PartitionKey, Build]


class FileMoves:
    """Between the `changed` periods, and one that is left behind."""

    def __init__(self, source: SourceSettings, published: Builds, changed: Builds, session: DuckDBSession) -> None:
        self._published, self._changed = published, changed
        self._growths = [new.file.rows - published[key].file.rows for key, new in changed.items() if key in published]
        # Files that list a key on several days are snapshots or changes, whose rows do not move.
        ids = (IdSets(name, session) for name in (identifier_columns(source) if len(published) > 1 else ()))
        self._ids = [each for each in ids if not each.has_repeats(each.stored(published.values()))]
        # A row may be redated as it moves.
        undated = [name for name, each in source.columns.items() if not each.type.startswith(("DATE", "TIMESTAMP"))]
        self._rows = [RowSets(names, session) for names in {tuple(source.columns), tuple(undated)} if names]
        self._have_lost = any(rows.exists(self._lost(rows)) for rows in self._rows)

    def may_trade(self, period: Period) -> bool:
        """Told without reading its delivery."""
        return self._have_lost or any(self._shares(rows, period) for rows in (*self._ids, *self._rows))

    def trades(self, period: Period, now: Build | BuildFile | None) -> bool:
        """`now` is its new build, or a scratch file with the rows of its delivery, if that can be read."""
        if now is None:
            return any(self._shares(ids, period) for ids in self._ids)
        return any(ids.exists(each) for ids in self._ids for each in self._traded(ids, period, now)) or any(
            self._trades_a_whole_row(rows, period, now) for rows in self._rows
        )

    def _trades_a_whole_row(self, rows: RowSets, period: Period, now: Build | BuildFile) -> bool:
        """A corrected figure may equal another period's by chance, but its file then keeps its length."""
        given, taken = self._traded(rows, period, now)
        gives, takes = rows.exists(given), rows.exists(taken)
        if not (gives or takes):
            return False
        old = self._published.get(period)
        growth = (now.file if isinstance(now, Build) else now).rows - old.file.rows if old else 0
        shrinks, grows = min(self._growths, default=0) < 0, max(self._growths, default=0) > 0
        given_signs, taken_signs = gives * ((growth < 0) + grows), takes * ((growth > 0) + shrinks)
        if max(given_signs, taken_signs) == 2:
            return True
        # With less of a sign, it must be a row that is published just once.
        everything = rows.stored(self._published.values())
        recurring = f"({everything} EXCEPT ALL (SELECT DISTINCT * FROM {everything}))"
        gives, takes = (rows.exists(f"{each} EXCEPT {recurring}") for each in (given, taken))
        return bool((gives and takes) or (gives and given_signs) or (takes and taken_signs))

    def _traded(self, rows: RowSets, period: Period, now: Build | BuildFile) -> tuple[str, str]:
        """Those that the period has given to the changed ones, and those that it has taken from them."""
        old, new = self._stored(rows, [period]), rows.stored([now]) if isinstance(now, Build) else rows.scratch(now)
        return (
            f"(({old} EXCEPT ALL {new}) INTERSECT {self._gained(rows)})",
            f"(({new} EXCEPT ALL {old}) INTERSECT {self._lost(rows)})",
        )

    def _shares(self, rows: RowSets, period: Period) -> bool:
        return period in self._published and rows.exists(
            f"{self._stored(rows, [period])} INTERSECT {self._gained(rows)}"
        )

    def _gained(self, rows: RowSets) -> str:
        return f"({rows.stored(self._changed.values())} EXCEPT ALL {self._stored(rows, self._changed)})"

    def _lost(self, rows: RowSets) -> str:
        return f"({self._stored(rows, self._changed)} EXCEPT ALL {rows.stored(self._changed.values())})"

    def _stored(self, rows: RowSets, periods: Iterable[PartitionKey]) -> str:
        return rows.stored(self._published[period] for period in periods if period in self._published)
