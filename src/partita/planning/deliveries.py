"""What a source has delivered for each partition, and whether a change is a correction or a loss."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from partita.core.build import Build, Fingerprint
from partita.core.delivery import Delivery, Part, StoredDelivery
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import OverrideKind, Stage, TableSnapshot
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.planning.calendar import TableCalendar
from partita.planning.overrides import is_skipped
from partita.planning.status import InputState

_WILDCARDS = frozenset("*?[")


class DeliveryReader:
    def __init__(self, source: SourceSettings, snapshot: TableSnapshot, calendar: TableCalendar) -> None:
        self._source = source
        self._snapshot = snapshot
        self._delivered = snapshot.delivered
        self._calendar = calendar

    def read(self, period: PartitionKey) -> InputState:
        if not self._source.spans(period):
            return InputState(has_no_data=True)
        found, published = self._delivered.get(period), self._snapshot.head(period).latest
        digest = found.digest if found else ""
        if late := self.outlasting_correction(period):
            return InputState(late.digest, delivery=late)
        if published and published.fingerprint.delivery != digest and self._is_unaccepted_loss(digest, published):
            stored = self._snapshot.deliveries.behind(published)
            return InputState(published.fingerprint.delivery, delivery=stored, has_vanished=True)
        if digest:
            stored = self._snapshot.deliveries.newest.get(period)
            # Files are looked at anew, while an answer that was given early has yet to be asked for again.
            is_early = stored is not None and stored.early and not self._source.is_watched
            stored = stored if stored and stored.digest == digest else None
            return InputState(digest, delivery=stored, is_partial=is_early)
        may_be_absent = self._may_be_absent(period)
        if period and not self._calendar.is_due(period) and (self._source.delay or not may_be_absent):
            return InputState(is_undelivered=True, is_awaited=True)
        return InputState(has_no_data=may_be_absent, is_undelivered=not may_be_absent)

    def _waiting_correction(self, period: PartitionKey) -> StoredDelivery | None:
        """The delivery that would be published by now, had the period not been closed when it came."""
        snapshot, head = self._snapshot, self._snapshot.head(period)
        if not snapshot.late_deliveries:
            return None
        last = published = snapshot.published_delivery(period)
        kept = snapshot.deliveries.by_period.get(period, ())
        for each in kept:
            if published and each.id <= published.id:
                continue
            if snapshot.is_withheld(period, Stage.LOSS, each.digest):
                break
            if not (last and self._has_lost(last, each)):
                last = each if each.digest else None
        if last is None or last.id not in snapshot.late_deliveries or last.digest in head.rejected_deliveries:
            return None
        if head.latest:
            return None if head.latest.fingerprint.delivery == last.digest else last
        # With no published rows to compare, a second delivery may be what a rolling source had left of the first.
        may_roll = self._source.date_column or not self._source.path
        return None if may_roll and len({each.digest for each in kept} - {""}) > 1 else last

    def outlasting_correction(self, period: PartitionKey) -> StoredDelivery | None:
        """A waiting correction that has since vanished from the source."""
        late, now = self._waiting_correction(period), self._delivered.get(period)
        if late is None or self._snapshot.has_override(period, OverrideKind.ACCEPT_LOSS, now.digest if now else ""):
            return None
        return late if self._has_lost(late, now) else None

    def _has_lost(self, kept: StoredDelivery, now: Delivery | StoredDelivery | None) -> bool:
        if now is None or not now.digest:
            return True
        if self._source.path is None or now.digest == kept.digest:
            return False
        # Files are cleared away oldest first. While the published ones are there, another has been taken back.
        if published := self._snapshot.published_delivery(kept.period):
            return self._lacks_a_file(published.parts, now.parts)
        return {part.sha256 for part in now.parts} < {part.sha256 for part in kept.parts}

    def _may_be_absent(self, period: PartitionKey) -> bool:
        if self._source.missing == "skip" or self._snapshot.has_override(period, OverrideKind.ACCEPT_LOSS, ""):
            return True
        if self._source.capture == "changes" and period in self._snapshot.deliveries.newest:
            return True
        return self._source.capture is not None and period != self._calendar.capture_period

    def _is_unaccepted_loss(self, digest: str, published: Build) -> bool:
        period, deliveries = published.period, self._snapshot.deliveries
        # A model may have had this name before.
        if not published.delivery_id or self._snapshot.has_override(period, OverrideKind.ACCEPT_LOSS, digest):
            return False
        if not digest or self._snapshot.is_withheld(period, Stage.LOSS, digest):
            return True
        before = deliveries.by_digest[period, published.fingerprint.delivery]
        return self._source.path is not None and self._lacks_a_file(before.parts, self._delivered[period].parts)

    def _lacks_a_file(self, before: Sequence[Part], now: Sequence[Part]) -> bool:
        if not self._source.allow_empty:
            before, now = ([part for part in parts if part.size] for parts in (before, now))
        if not now:
            # The files are there but unreadable or empty, which fetching or building them will report.
            return False
        contents = {part.sha256 for part in now}
        # A row whose date is corrected leaves its day, and may take its file's name along.
        locations = self._all_locations if self._source.date_column else {part.location for part in now}
        if all(part.sha256 in contents or part.location in locations for part in before):
            return False
        # The same names under another folder are the same files, moved.
        return bool(_names(before) - _names(now))

    @cached_property
    def _all_locations(self) -> set[str]:
        return {part.location for delivery in self._delivered.values() for part in delivery.parts}


def given_up(source: SourceSettings, snapshot: TableSnapshot) -> tuple[Period, ...]:
    """The periods whose newest delivery is not published, and is skipped or outside the source's days."""
    newest = snapshot.deliveries.newest
    return tuple(
        period
        for period in sorted(filter(None, newest))
        if (digest := newest[period].digest)
        and (not source.spans(period) or is_skipped(snapshot, period, Fingerprint(snapshot.version, digest)))
        and not ((build := snapshot.head(period).latest) and build.fingerprint.delivery == digest)
    )


def is_recorded(table: Table, delivery: Delivery, stored: StoredDelivery) -> bool:
    """A file's name matters though the rows are the same: it is how the file will be missed."""
    if (stored.digest, stored.cursor, stored.settings) != (delivery.digest, delivery.cursor, table.fetch_settings):
        return False
    assert table.source is not None
    may_be_renamed = table.source.is_watched and not _WILDCARDS.isdisjoint(table.source.path or "")
    return not may_be_renamed or _names(stored.parts) == _names(delivery.parts)


def _names(parts: Sequence[Part]) -> Counter[str]:
    return Counter(part.location.rpartition("/")[2] for part in parts)
