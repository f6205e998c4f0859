"""Tells whether a new delivery still has the fault of one that was rolled back."""

from dataclasses import replace
from statistics import median

from partita.core.build import Build, BuildFile
from partita.core.column_names import EDIT_TIME, EXPORT_TIME
from partita.core.delivery import StoredDelivery
from partita.core.snapshot import TableSnapshot
from partita.engine.row_sets import IdSets, RowSets, candidate_keys, read_again
from partita.pipeline.spec import Table
from partita.planning.rejected_captures import rejections_before
from partita.planning.state import State
from partita.storage.session import DuckDBSession, ExecutionContext, open_session

_LATE_GROWTH = 1.1
"""What late rows alone may make of a whole delivery."""
_NEARBY = 7


def repeats_rejected_rows(table: Table, snapshot: TableSnapshot, build: Build, session: DuckDBSession) -> bool:
    """All is read with today's code, to be comparable."""
    head, deliveries = snapshot.head(build.period), snapshot.deliveries
    kept = deliveries.behind(head.latest) if head.latest else None
    if kept and _is_held_under_another_cut(table, snapshot, kept):
        return True
    published = (_read(table, kept, session) or head.latest) if head.latest else None
    for digest in sorted(head.rejected_deliveries):
        rejected = deliveries.by_digest.get((build.period, digest))
        if not (rejected and (file := _read(table, rejected, session))):
            continue
        files = {part.sha256 for part in deliveries.by_digest[build.period, build.fingerprint.delivery].parts}
        is_joined = bool(table.source and table.source.path) and files > {part.sha256 for part in rejected.parts}
        rows = _Comparison(table, published, file, build, session)
        if published is None:
            repeats = (is_joined or not _completes(build, file, snapshot)) and rows.has_all_rejected_rows()
        elif kept and _came_before(rejected, kept, snapshot):
            # The rows of a lookup go on changing, and may come to have any value that they once had.
            repeats = rows.undoes_the_correction() if build.period else rows.equals_rejected_rows()
        else:
            repeats = rows.keeps_every_change() and not rows.brings_back_lost_rows(is_joined)
        if repeats:
            return True
    return False


def repeats_rejected_capture(table: Table, state: State, build: Build, context: ExecutionContext) -> bool:
    """Whether a snapshot finds its source as it was rolled back, with no capture published since."""
    assert build.period is not None
    for owner, period, published in rejections_before(table, state, build.period):
        own = state.table(owner.name)
        for digest in sorted(own.head(period).rejected_deliveries):
            with open_session(context) as session:
                good = _read(owner, own.published_delivery(published), session) or own.head(published).latest
                if not (bad := _read(owner, own.deliveries.by_digest.get((period, digest)), session)):
                    continue
                rows = _Comparison(table, good, bad, build, session)
                # The other rows of a live table change every day, which corrects nothing.
                is_held = own.head(period).hold is not None
                if good is None:
                    repeats = rows.has_all_rejected_rows() and not _completes(build, bad, own)
                else:
                    repeats = rows.equals_rejected_rows() or (
                        is_held and rows.keeps_every_change() and not rows.brings_back_lost_rows(is_joined=False)
                    )
                if repeats:
                    return True
    return False


def _completes(new: Build, rejected: BuildFile, snapshot: TableSnapshot) -> bool:
    """With nothing published to compare them with, more rows correct only a delivery that was short."""
    if new.file.rows <= rejected.rows * _LATE_GROWTH:
        return False
    day, published = new.period and new.period.first_day, snapshot.published().items()
    distances = sorted((abs(key.first_day - day), build.file.rows) for key, build in published if key and day)
    nearby = [rows for _, rows in distances[:_NEARBY]]
    return not nearby or rejected.rows < median(nearby) or new.file.rows >= 2 * rejected.rows


def _is_held_under_another_cut(table: Table, snapshot: TableSnapshot, published: StoredDelivery) -> bool:
    """Another `timezone` or `date_column` may carry the rejected rows to other periods, which is no correction."""
    period, cut = published.period, published.settings.cut
    if not (table.source and table.source.date_column) or cut == table.fetch_settings.cut:
        return False
    kept = [each for each in snapshot.deliveries.by_period[period] if each.settings.cut == cut]
    is_behind = kept[-1].digest != published.digest
    return is_behind and any(each.digest in snapshot.head(period).rejected_deliveries for each in kept)


def _came_before(rejected: StoredDelivery, published: StoredDelivery, snapshot: TableSnapshot) -> bool:
    """By when each was first kept, as one that comes back is kept again."""
    digests = [each.digest for each in snapshot.deliveries.by_period[rejected.period]]
    return digests.index(rejected.digest) <= digests.index(published.digest)


def _read(table: Table, delivery: StoredDelivery | None, session: DuckDBSession) -> BuildFile | None:
    """A column that has been declared since is NULL."""
    assert table.source is not None
    if delivery is None:
        return None
    columns = {name: each.model_copy(update={"optional": True}) for name, each in table.source.columns.items()}
    lenient = replace(table, source=table.source.model_copy(update={"columns": columns}))
    files = (read_again(each, [delivery.as_delivery()], session).get(delivery.period) for each in (table, lenient))
    return next((file for file in files if file is not None), None)


class _Comparison:
    """The published, the rejected and the new rows of one partition. A bare file is a scratch file."""

    def __init__(
        self, table: Table, good: Build | BuildFile | None, bad: BuildFile, new: Build, session: DuckDBSession
    ) -> None:
        assert table.source is not None
        self._source, self._session, self._files = table.source, session, (good, bad, new)
        self._rows = RowSets(self._telling_columns(), session)
        self._good, self._bad, self._new = self._select(self._rows)

    def has_all_rejected_rows(self) -> bool:
        return not self._rows.exists(f"{self._bad} EXCEPT ALL {self._new}")

    def keeps_every_change(self) -> bool:
        """Whether it undoes nothing that the rejected delivery did to the published rows."""
        good, bad, new = self._good, self._bad, self._new
        is_back = f"({good} EXCEPT ALL {bad}) EXCEPT ALL ({good} EXCEPT ALL {new})"
        return _differ(self._rows, good, bad) and self._has_the_added_rows() and not self._rows.exists(is_back)

    def undoes_the_correction(self) -> bool:
        """The published rows came later, so those that the rejected delivery lacks may only be newer than it."""
        if self._rows.exists(f"{self._bad} EXCEPT ALL {self._good}"):
            return self._has_the_added_rows()
        return self.equals_rejected_rows()

    def equals_rejected_rows(self) -> bool:
        return _differ(self._rows, self._good, self._bad) and not _differ(self._rows, self._bad, self._new)

    def brings_back_lost_rows(self, is_joined: bool) -> bool:
        """Whether rows that a short delivery lacked are back, though amended."""
        good, bad, new = (each.file if isinstance(each, Build) else each for each in self._files)
        assert good is not None and bad is not None and new is not None
        if bad.rows >= min(good.rows, new.rows):
            return False
        for key in candidate_keys(self._source) if bad.rows else ():
            ids = IdSets(key, self._session)
            had, kept, has = self._select(ids)
            if ids.exists(had) and not ids.has_repeats(had):
                return ids.exists(f"({had} EXCEPT {kept}) INTERSECT {has}")
        return not bad.rows or (new.rows >= good.rows and not is_joined)

    def _has_the_added_rows(self) -> bool:
        good = self._good
        return not self._rows.exists(f"({self._bad} EXCEPT ALL {good}) EXCEPT ALL ({self._new} EXCEPT ALL {good})")

    def _telling_columns(self) -> list[str]:
        """Without those that change every row and correct none, unless the fault can only lie there."""
        names = [name for name in self._source.columns if not (self._is_new(name) or self._is_stamp(name))]
        rows = RowSets(names, self._session)
        good, bad, _ = self._select(rows)
        return names if _differ(rows, good, bad) else list(self._source.columns)

    def _is_new(self, name: str) -> bool:
        """Neither delivery had it. If nothing is published, that may have been the fault."""
        values = IdSets([name], self._session)
        good, bad, _ = self._select(values)
        return self._files[0] is not None and not values.exists(f"{good} UNION ALL {bad}")

    def _is_stamp(self, name: str) -> bool:
        """The cursor, or the time of an edit or export: named so, or a timestamp that a delivery's rows share."""
        kind = self._source.columns[name].type
        keys = (each for key in candidate_keys(self._source) for each in key)
        if name == self._source.cursor and name not in (self._source.date_column, *keys):
            return True
        if name == self._source.date_column or not kind.startswith(("TIMESTAMP", "DATE", "VARCHAR")):
            return False
        if EXPORT_TIME.search(name) or EDIT_TIME.search(name):
            return True
        if not (self._files[0] and kind.startswith("TIMESTAMP")):
            return False
        values = RowSets([name], self._session)
        counts = (f"SELECT 1 FROM {each} HAVING count(c0) > 1 AND min(c0) = max(c0)" for each in self._select(values))
        return all(map(values.exists, counts))

    def _select(self, rows: RowSets) -> list[str]:
        return [
            rows.scratch(each) if isinstance(each, BuildFile) else rows.stored([each] if each else [])
            for each in self._files
        ]


def _differ(rows: RowSets, one: str, other: str) -> bool:
    return rows.exists(f"({one} EXCEPT ALL {other}) UNION ALL ({other} EXCEPT ALL {one})")
