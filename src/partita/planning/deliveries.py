"""What a source has delivered on each day, and whether a change is a correction or a loss."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from functools import cached_property

from partita.core.partition import Day
from partita.core.records import Delivery, Part
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.planning.facts import Build, OverrideKind, StoredDelivery, TableFacts
from partita.planning.status import InputState

_WILDCARDS = frozenset("*?[")


class Arrivals:
    def __init__(self, source: SourceSettings, facts: TableFacts, capture_day: date | None) -> None:
        self._source, self._facts, self._capture_day = source, facts, capture_day

    def present(self, day: Day) -> str:
        """The digest of what the source holds, as far as is known. Empty if nothing."""
        found = self._facts.delivered().get(day)
        return found.digest if found else ""

    def look(self, day: Day) -> InputState:
        digest, published = self.present(day), self._facts.proof(day)
        is_delivered = published is not None and published.delivery_id is not None
        if (
            published
            and is_delivered
            and published.recipe.dated != digest
            and self._is_unaccepted_loss(day, digest, published)
        ):
            return InputState(published.recipe.dated, lost=True)
        if digest:
            return InputState(digest)
        nothing = self._absence_is_fine(day)
        return InputState(nothing=nothing, undelivered=not nothing)

    def kept(self, day: Day, sight: InputState) -> StoredDelivery | None:
        """The kept delivery to build from; None if it has yet to be fetched."""
        published = self._facts.proof(day)
        kept = self._delivery_of(published) if sight.lost and published else self._facts.newest.get(day)
        return kept if kept and kept.digest == sight.dated else None

    def _absence_is_fine(self, day: Day) -> bool:
        if self._source.missing == "skip" or self._facts.has(day, OverrideKind.ACCEPT_LOSS, ""):
            return True
        if self._source.capture == "changes" and day in self._facts.newest:
            return True
        return self._source.capture is not None and day != self._capture_day

    def _is_unaccepted_loss(self, day: Day, digest: str, published: Build) -> bool:
        if self._facts.has(day, OverrideKind.ACCEPT_LOSS, digest):
            return False
        return not digest or (self._source.path is not None and self._lacks_a_file(day, published))

    def _lacks_a_file(self, day: Day, published: Build) -> bool:
        last_seen = self._facts.last_kept_as.get((day, published.recipe.dated)) or self._delivery_of(published)
        before, now = last_seen.parts, self._parts(day)
        if not self._source.allow_empty:
            before, now = (tuple(part for part in parts if part.size) for parts in (before, now))
        if not now:
            # There but unreadable or empty, which fetching or building it will report.
            return False
        contents = {part.sha256 for part in now}
        # A row whose date is corrected leaves its day, and may take its file's name along.
        places = self._all_places if self._source.date_column else {part.location for part in now}
        if all(part.sha256 in contents or part.location in places for part in before):
            return False
        # The same names under another folder are the same files, moved.
        return bool(_names(before) - _names(now))

    @cached_property
    def _all_places(self) -> set[str]:
        return {part.location for day in self._facts.delivered() for part in self._parts(day)}

    def _parts(self, day: Day) -> Sequence[Part]:
        return self._facts.delivered()[day].parts

    def _delivery_of(self, build: Build) -> StoredDelivery:
        assert build.delivery_id is not None
        return self._facts.deliveries[build.delivery_id]


def is_on_record(table: Table, delivery: Delivery, kept: StoredDelivery) -> bool:
    """A file's name matters though the rows are the same: it is how the file will be missed."""
    if (kept.digest, kept.cursor, kept.terms) != (delivery.digest, delivery.cursor, table.terms):
        return False
    assert table.source is not None
    may_be_renamed = table.source.is_watched and not _WILDCARDS.isdisjoint(table.source.path or "")
    return not may_be_renamed or _names(kept.parts) == _names(delivery.parts)


def _names(parts: Sequence[Part]) -> Counter[str]:
    return Counter(part.location.rpartition("/")[2] for part in parts)
