"""The periods that a source which holds only its recent rows has cut, unlike those that it has corrected."""

from collections.abc import Sequence
from functools import cached_property

from partita.core.build import Build
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import OverrideKind, Stage, TableSnapshot
from partita.core.sql import identifier
from partita.engine.purges import (
    Purge,
    has_lost_its_first,
    has_lost_mostly_its_first,
    has_order,
    lost_first_rows,
    ordering_column,
)
from partita.engine.row_sets import IdSets, RowSets, identifier_columns, undated_columns
from partita.pipeline.spec import Table
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession, ExecutionContext, open_session


def cut_builds(
    table: Table, snapshot: TableSnapshot, builds: Sequence[Build], context: ExecutionContext
) -> list[Build]:
    pairs = [(old, new) for new in builds if (old := snapshot.head(new.period).latest)]
    remnants = [new for old, new in pairs if _may_be_a_remnant(table, snapshot, old, new)]
    suspects = [new for old, new in pairs if new not in remnants and _may_be_cut(table, snapshot, old, new)]
    if not suspects:
        return remnants
    with open_session(context) as session:
        return [*remnants, *filter(Cuts(table, snapshot, builds, session).is_cut, suspects)]


def is_changed(table: Table, snapshot: TableSnapshot, old: Build, new: Build) -> bool:
    """Whether another delivery replaces the published one, and nobody has accepted what it lacks."""
    source, period, digest = table.source, new.period, new.fingerprint.delivery
    if not (source and period) or source.capture or (source.path and not (source.date_column and new.file.rows)):
        return False
    if old.fingerprint.delivery in ("", digest) or snapshot.has_override(period, OverrideKind.ACCEPT_LOSS, digest):
        return False
    return bool(old.delivery_id) and not (source.path and _is_recut(table, snapshot, old))


def _may_be_a_remnant(table: Table, snapshot: TableSnapshot, old: Build, new: Build) -> bool:
    """Whether it shrank while it was closed and has left its source since, so that nothing shows why."""
    return not snapshot.still_delivers(new) and new.file.rows < old.file.rows and is_changed(table, snapshot, old, new)


def _may_be_cut(table: Table, snapshot: TableSnapshot, old: Build, new: Build) -> bool:
    """Whether the period has shrunk or may have slid, and may be the oldest that its file or source has."""
    source, period = table.source, new.period
    if not (source and period and is_changed(table, snapshot, old, new)):
        return False
    if new.file.rows >= old.file.rows and not _may_slide(snapshot, old):
        return False
    others = (*periods_of_its_files(snapshot, period), *snapshot.scan.rows_outside) if source.path else ()
    return not any(other < period for other in others)


def _is_recut(table: Table, snapshot: TableSnapshot, old: Build) -> bool:
    """Whether rows fall into periods another way now, so that any of them may start later."""
    kept = snapshot.deliveries.behind(old)
    return kept is not None and kept.settings.cut != table.fetch_settings.cut


class Cuts:
    def __init__(self, table: Table, snapshot: TableSnapshot, builds: Sequence[Build], session: DuckDBSession) -> None:
        assert table.source is not None
        self._source, self._snapshot, self._builds, self._session = table.source, snapshot, builds, session
        self._table = table
        self._published, self._purge = snapshot.published(), Purge(table, snapshot, builds)

    def is_cut(self, new: Build) -> bool:
        source, snapshot, session, period = self._source, self._snapshot, self._session, new.period
        assert period is not None
        if not new.file.rows:
            return self._purge.has_emptied(period, new)
        old, date_column = self._published[period], ordering_column(source)
        if not date_column or not session.store.is_intact(old.file.key):
            return False
        is_ordered = has_order(source, date_column, period) and date_column in _unchanged_columns(old, new)
        starts_later, ends_later = _shift(date_column, old, new, session) if is_ordered else (False, False)
        has_slid = starts_later and ends_later and _may_slide(snapshot, old)
        if new.file.rows >= old.file.rows and not has_slid:
            return False
        has_rolled = has_lost_earlier_periods(snapshot, period) if source.path else self._purge.has_reached(period)
        if not starts_later:
            is_cut = has_rolled and not self._has_gained(new)
            # Otherwise one kept period would make a cut of any deletion in the next, and so on without end.
            if is_cut and is_ordered and not (source.path or period in self._purge.drained):
                is_cut = has_lost_mostly_its_first(date_column, old.file, new.file, session)
        elif source.path:
            is_cut = has_rolled or has_slid or has_moved_on(snapshot, period)
        elif _is_recut(self._table, snapshot, old):
            is_cut = has_rolled
        else:
            first, is_oldest = lost_first_rows(date_column, old.file, new.file, session), self._purge.is_oldest(period)
            is_cut = has_rolled or has_lost_its_first(first, old.file, new.file, is_oldest, has_slid)
        return is_cut and not self._has_moved(old, new)

    def has_other_rows(self, new: Build) -> bool:
        """Whether a few rows have come in place of many, or rows with none of the published ids."""
        old, session = self._published[new.period], self._session
        if not session.store.is_intact(old.file.key) or not self._has_gained(new) or self._has_moved(old, new):
            return False
        if 2 * new.file.rows < old.file.rows:
            return True
        unchanged = _unchanged_columns(old, new)
        names = [name for name in identifier_columns(self._source) if name in unchanged]
        ids = (IdSets([name], session) for name in names)
        key = next((each for each in ids if each.exists(own := each.stored([old])) and not each.has_repeats(own)), None)
        if key is None or key.exists(f"{key.stored([old])} INTERSECT {key.stored([new])}"):
            return False
        # An export may number its rows anew.
        rest = RowSets(sorted(unchanged.difference(names)), session)
        return rest.exists(f"{rest.stored([old])} EXCEPT ALL {rest.stored([new])}")

    def _rows(self, old: Build, new: Build) -> RowSets:
        unchanged = _unchanged_columns(old, new)
        return RowSets((name for name in undated_columns(self._source) if name in unchanged), self._session)

    def _has_gained(self, new: Build) -> bool:
        if (old := self._published.get(new.period)) is None or new.file.rows > old.file.rows:
            return True
        rows = self._rows(old, new)
        return rows.exists(f"{rows.stored([new])} EXCEPT ALL {rows.stored([old])}")

    @cached_property
    def _gainers(self) -> list[Build]:
        return list(filter(self._has_gained, self._builds))

    def _has_moved(self, old: Build, new: Build) -> bool:
        """Whether the lost rows have all turned up in other periods, and are not all common ones."""
        if not (others := [each for each in self._gainers if each.period != new.period]):
            return False
        rows = self._rows(old, new)
        replaced = [self._published[each.period] for each in others if each.period in self._published]
        lost = f"({rows.stored([old])} EXCEPT ALL {rows.stored([new])})"
        gained = f"({rows.stored(others)} EXCEPT ALL {rows.stored(replaced)})"
        if rows.exists(f"{lost} EXCEPT ALL {gained}"):
            return False
        rest = (self._published.get(each.period) for each in self._builds if each.period != new.period)
        return rows.exists(f"{lost} EXCEPT {rows.stored([new, *filter(None, rest)])}")


def _unchanged_columns(old: Build, new: Build) -> set[str]:
    return {column.name for column in set(new.file.columns) & set(old.file.columns)}


def _may_slide(snapshot: TableSnapshot, old: Build) -> bool:
    """Whether the file's window may be shorter than the period, which then gains rows as it loses them."""
    kept = snapshot.deliveries.behind(old)
    return bool(kept and old.period and (kept.early or Grain.DAY.is_finer_than(old.period.grain)))


def _shift(date_column: str, old: Build, new: Build, session: DuckDBSession) -> tuple[bool, bool]:
    """Whether the new rows start later than the old, and whether they end later."""
    column = identifier(date_column)
    before, now = (
        f"(SELECT min({column}) AS earliest, max({column}) AS latest FROM {scan(session.store.local(build.file.key))})"
        for build in (old, new)
    )
    select = f"SELECT a.earliest < b.earliest, a.latest < b.latest FROM {before} a, {now} b"
    [(starts_later, ends_later)] = session.db.execute(select).fetchall()
    return bool(starts_later), bool(ends_later)


def has_lost_earlier_periods(snapshot: TableSnapshot, period: Period) -> bool:
    earlier = [other for other in snapshot.published() if other and other < period]
    kept = snapshot.published_delivery(max(earlier)) if earlier else None
    return kept is not None and not _files_of(snapshot, period).isdisjoint(part.location for part in kept.parts)


def has_moved_on(snapshot: TableSnapshot, period: Period) -> bool:
    """Whether its file has news of later periods, as an export of the last hours has."""
    failure = snapshot.failures.get(period)
    if failure and failure.stage is Stage.LOSS:
        return True
    published = {key: build.fingerprint.delivery for key, build in snapshot.published().items()}
    later = (other for other in periods_of_its_files(snapshot, period) if other > period)
    return any(published.get(other) != snapshot.delivered[other].digest for other in later)


def periods_of_its_files(snapshot: TableSnapshot, period: Period) -> list[Period]:
    files = _files_of(snapshot, period)
    return [other for other in snapshot.delivered if other and files & _files_of(snapshot, other)]


def _files_of(snapshot: TableSnapshot, period: PartitionKey) -> set[str]:
    delivery = snapshot.delivered.get(period)
    return {part.location for part in delivery.parts} if delivery and delivery.digest else set()
