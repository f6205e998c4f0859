"""Tells by its rows that a changed delivery is no correction, so that the published rows stay."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import comb

from partita.core.build import Build
from partita.core.grain import Grain
from partita.core.partition import Partition
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import UNPUBLISHED, Head, OverrideKind, Stage, TableSnapshot
from partita.core.sql import identifier
from partita.engine.rejected_rows import repeats_rejected_rows
from partita.engine.row_sets import RowSets, undated_columns
from partita.pipeline.spec import Table
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.storage.periods import fetchable, period_start, read_period
from partita.storage.relations import scan, select_files
from partita.storage.session import DuckDBSession, ExecutionContext, open_session

_BEYOND_CHANCE = 1000
"""The odds against deletions hitting just a period's first rows."""
_MANY_ROWS = 10


def withheld_builds(
    table: Table, snapshot: TableSnapshot, builds: Sequence[Build], scope: Scope, context: ExecutionContext
) -> Iterator[tuple[Build, Stage]]:
    purged = _purged_periods(table, snapshot, builds)
    for build in builds:
        head = snapshot.head(build.period)
        reviewed = scope.reviewed.get(Partition(table.name, build.period), UNPUBLISHED).latest
        is_reviewed = reviewed is not None and reviewed.fingerprint == build.fingerprint
        is_let_in = is_reviewed or scope.allows_rejected_delivery(table.name, build.period)
        if _replaces_rejected_delivery(head, build) and not is_let_in:
            with open_session(context) as session:
                if repeats_rejected_rows(table, snapshot, build, session):
                    yield build, Stage.HOLD
                    continue
        if head.latest and _may_be_cut(table, snapshot, head.latest, build):
            with open_session(context) as session:
                if _is_cut(table, snapshot, build, builds, purged, session):
                    yield build, Stage.LOSS


def dropped_periods(table: Table, built: State, context: ExecutionContext) -> list[Period]:
    """On a change of `every`, the old periods that a rolling file no longer holds, though their new ones are built."""
    source, snapshot, zone = table.source, built.table(table.name), built.pipeline.timezone
    if not (source and source.path and source.date_column):
        return []
    published, old_periods = snapshot.published(), built.planner(table.name).old_periods
    new = {period: build for period, build in published.items() if period and table.has_period(period)}
    replaced = [
        old
        for old in old_periods
        if published[old].file.rows and any(each in new for each in old.overlapping(source.every, zone))
    ]
    if not replaced:
        return []
    cut = {period for period, failure in snapshot.failures.items() if failure.stage is Stage.LOSS}
    with open_session(context) as session:
        grain, rows = replaced[0].grain, RowSets(source.columns, session)
        files = [build.file for build in new.values()]
        start = fetchable(period_start(identifier(source.date_column), grain), grain)
        starts = session.db.execute(
            f"SELECT DISTINCT {start} FROM ({select_files(session.store, files, files[0].columns, {})})"
        ).fetchall()
        dated = {read_period(each, grain, zone) for (each,) in starts}
        # Under another `date_column` or `timezone`, its rows may only lie elsewhere.
        kept = rows.stored(new.values())
        return [
            old
            for old in replaced
            if old in cut or not (old in dated or rows.exists(f"{rows.stored([published[old]])} INTERSECT {kept}"))
        ]


def _replaces_rejected_delivery(head: Head, build: Build) -> bool:
    return bool(head.rejected_deliveries) and not (
        head.latest and build.fingerprint.delivery == head.latest.fingerprint.delivery
    )


def _may_be_cut(table: Table, snapshot: TableSnapshot, old: Build, new: Build) -> bool:
    """Whether the period has shrunk or may have slid, and may be the oldest that its file or source has."""
    source, period, digest = table.source, new.period, new.fingerprint.delivery
    if not (source and period) or source.capture or (source.path and not (source.date_column and new.file.rows)):
        return False
    if old.fingerprint.delivery in ("", digest) or snapshot.has_override(period, OverrideKind.ACCEPT_LOSS, digest):
        return False
    kept = snapshot.deliveries.behind(old)
    if kept is None or (source.path and _is_recut(table, snapshot, old)):
        return False
    if new.file.rows >= old.file.rows and not _may_slide(snapshot, old):
        return False
    others = (*_periods_of_its_files(snapshot, period), *snapshot.scan.rows_outside) if source.path else ()
    return not any(other < period for other in others)


def _is_recut(table: Table, snapshot: TableSnapshot, old: Build) -> bool:
    """Whether rows fall into periods another way now, so that any of them may start later."""
    kept = snapshot.deliveries.behind(old)
    return kept is not None and kept.settings.cut != table.fetch_settings.cut


def _purged_periods(table: Table, snapshot: TableSnapshot, builds: Sequence[Build]) -> set[Period]:
    """The drained periods that are the oldest left, or lie side by side: a backfill may start within a purge."""
    if not (drained := {each.period for each in builds if each.period and _is_drained(table, snapshot, each)}):
        return set()
    periods = _periods_with_rows(snapshot)
    pairs = (pair for pair in pairwise(periods) if drained.issuperset(pair))
    oldest = next((each for each in periods if each in drained or not _is_gone(snapshot, each)), None)
    return drained.intersection([oldest]).union(*pairs)


def _is_drained(table: Table, snapshot: TableSnapshot, new: Build) -> bool:
    """Whether the same request now gives no rows, or under half of them, as after a purge that spares some."""
    old = snapshot.head(new.period).latest
    kept = old and snapshot.deliveries.behind(old)
    if not (old and kept and old.file.rows) or kept.settings != table.fetch_settings:
        return False
    return not new.file.rows or old.file.rows - new.file.rows > max(new.file.rows, _MANY_ROWS)


def _is_cut(
    table: Table,
    snapshot: TableSnapshot,
    new: Build,
    builds: Sequence[Build],
    purged: set[Period],
    session: DuckDBSession,
) -> bool:
    """Whether a file, database or API that holds only the recent rows has dropped some of this period's."""
    source, period, published = table.source, new.period, snapshot.published()
    assert source is not None and period is not None
    earlier = [other for other in _periods_with_rows(snapshot) if other < period]
    if not new.file.rows:
        return period in purged or all(_is_gone(snapshot, other, new) for other in earlier)
    times = (name for name, column in source.columns.items() if column.type.startswith("TIMESTAMP"))
    old, date_column = published[period], source.date_column or next(times, None)
    if not date_column or not session.store.is_intact(old.file.key):
        return False
    unchanged = {column.name for column in set(new.file.columns) & set(old.file.columns)}
    rows = RowSets((name for name in undated_columns(source) if name in unchanged), session)
    is_finer = source.columns[date_column].type.startswith("TIMESTAMP") or period.grain is not Grain.DAY
    has_order = is_finer and date_column in unchanged
    starts_later, ends_later = _shift(date_column, old, new, session) if has_order else (False, False)
    has_slid = starts_later and ends_later and _may_slide(snapshot, old)
    if new.file.rows >= old.file.rows and not has_slid:
        return False
    lost = f"({rows.stored([old])} EXCEPT ALL {rows.stored([new])})"
    others = [build for build in builds if build.period != period]
    replaced = [published[build.period] for build in others if build.period in published]
    gained = f"({rows.stored(others)} EXCEPT ALL {rows.stored(replaced)})"
    # Rows that have all turned up in other periods have moved, unless such rows are common.
    if not rows.exists(f"{lost} EXCEPT ALL {gained}") and rows.exists(f"{lost} EXCEPT {rows.stored([new, *replaced])}"):
        return False
    has_only_lost = not rows.exists(f"{rows.stored([new])} EXCEPT ALL {rows.stored([old])}")
    if source.path:
        has_rolled = _has_lost_earlier_periods(snapshot, period)
        has_moved_on = has_slid or _has_moved_on(snapshot, period)
    else:
        has_rolled = period in purged or any(other in purged or _is_gone(snapshot, other) for other in earlier[-1:])
        has_moved_on = (
            starts_later
            and not _is_recut(table, snapshot, old)
            and _is_purged(date_column, old, new, has_slid, session)
        )
    return (starts_later and (has_rolled or has_moved_on)) or (has_rolled and has_only_lost)


def _periods_with_rows(snapshot: TableSnapshot) -> list[Period]:
    return sorted(key for key, build in snapshot.published().items() if key and build.file.rows)


def _is_gone(snapshot: TableSnapshot, period: Period, empty: Build | None = None) -> bool:
    """Whether the source has dropped or cut it, or has given it the same answer as `empty`."""
    if (delivery := snapshot.delivered.get(period)) is None:
        return False
    is_emptied = delivery.digest in ("", empty and empty.fingerprint.delivery)
    return is_emptied or snapshot.is_withheld(period, Stage.LOSS, delivery.digest)


def _is_purged(date_column: str, old: Build, new: Build, has_slid: bool, session: DuckDBSession) -> bool:
    """Whether the lost rows are just the first. The period before may not have been asked for, to show that it went."""
    column, (before, now) = identifier(date_column), (scan(session.store.local(each.file.key)) for each in (old, new))
    select = f"SELECT count(*) FROM {before} WHERE {column} < (SELECT min({column}) FROM {now})"
    [(first,)] = session.db.execute(select).fetchall()
    is_unlikely = first > 1 and comb(old.file.rows, min(first, old.file.rows - first, 10) or 1) >= _BEYOND_CHANCE
    return is_unlikely and (has_slid or first >= old.file.rows - new.file.rows)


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


def _has_lost_earlier_periods(snapshot: TableSnapshot, period: Period) -> bool:
    earlier = [other for other in snapshot.published() if other and other < period]
    kept = snapshot.deliveries.behind(snapshot.published()[max(earlier)]) if earlier else None
    return kept is not None and not _files_of(snapshot, period).isdisjoint(part.location for part in kept.parts)


def _has_moved_on(snapshot: TableSnapshot, period: Period) -> bool:
    """Whether its file has news of later periods, as an export of the last hours has."""
    failure = snapshot.failures.get(period)
    if failure and failure.stage is Stage.LOSS:
        return True
    published = {key: build.fingerprint.delivery for key, build in snapshot.published().items()}
    later = (other for other in _periods_of_its_files(snapshot, period) if other > period)
    return any(published.get(other) != snapshot.delivered[other].digest for other in later)


def _periods_of_its_files(snapshot: TableSnapshot, period: Period) -> list[Period]:
    files = _files_of(snapshot, period)
    return [other for other in snapshot.delivered if other and files & _files_of(snapshot, other)]


def _files_of(snapshot: TableSnapshot, period: PartitionKey) -> set[str]:
    delivery = snapshot.delivered.get(period)
    return {part.location for part in delivery.parts} if delivery and delivery.digest else set()
