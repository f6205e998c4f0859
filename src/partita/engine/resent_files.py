"""Finds a file that is sent again under another period's name, as a stuck export does."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain, islice

from partita.core.build import Build, BuildFile
from partita.core.delivery import Delivery, Part
from partita.core.errors import PartitaError
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import TableSnapshot
from partita.engine.row_sets import IdSets, identifier_columns, read_again
from partita.pipeline.spec import Table
from partita.storage.session import DuckDBSession, ExecutionContext, open_session

_TELLING_IDS = 10
_PERIODS_TRIED = 7

_Holders = dict[str, dict[Period, str]]
"""By the hash of a delivered file or of a build, where each period has it."""


class ResentFiles:
    """A list of stock or rates may stand still. Only records whose ids are new in every period would count twice."""

    def __init__(self, table: Table, snapshot: TableSnapshot, context: ExecutionContext) -> None:
        assert table.source is not None
        self._table, self._snapshot, self._context = table, snapshot, context
        self._ids = identifier_columns(table.source)
        self._new_ids: dict[tuple[Period, Period], bool | None] = {}
        self._rows: dict[Period, str] = {}

    def copies(self, builds: Sequence[Build]) -> dict[PartitionKey, list[tuple[str, str]]]:
        """For each build, the locations of each such file and of its original."""
        if not self._ids:
            return {}
        for build in builds:
            self._note_rows(self._holders, build)
        return {build.period: self._copies(build, build.period) for build in builds if build.period}

    def _copies(self, build: Build, own: Period) -> list[tuple[str, str]]:
        delivery = self._snapshot.deliveries.behind(build)
        parts = delivery.parts if delivery else ()
        found = [
            (part.location, original)
            for part in parts
            if (original := self._original(part.sha256, own)) and self._has_rows(part, own)
        ]
        if not found and build.file.rows and (original := self._original(build.file.sha256, own)):
            return [(_locations(parts), original)]
        return found

    @cached_property
    def _holders(self) -> _Holders:
        holders: _Holders = defaultdict(dict)
        for period, delivery in self._snapshot.delivered.items():
            for part in delivery.parts:
                if period:
                    holders[part.sha256][period] = part.location
        for build in self._snapshot.published().values():
            self._note_rows(holders, build)
        return holders

    def _note_rows(self, holders: _Holders, build: Build) -> None:
        """A workbook or an archive that is saved again has other bytes, but gives the same build."""
        now = self._snapshot.delivered.get(build.period)
        if build.period and build.file.sha256 and now and now.digest == build.fingerprint.delivery:
            holders[build.file.sha256][build.period] = _locations(now.parts)
            self._rows[build.period] = build.file.sha256

    def _original(self, sha256: str, own: Period) -> str:
        """The location where it is published, or else the earliest."""
        holders = self._holders[sha256]
        if len(holders) < 2 or self._is_published(sha256, own):
            return ""
        periods = sorted(holders)
        period = next((each for each in periods if self._is_published(sha256, each)), periods[0])
        return holders[period] if period != own and self.has_new_ids(period, holders) else ""

    def _is_published(self, sha256: str, period: Period) -> bool:
        build, delivery = self._snapshot.head(period).latest, self._snapshot.published_delivery(period)
        return bool(build and delivery and sha256 in (build.file.sha256, *(each.sha256 for each in delivery.parts)))

    @cached_property
    def _kept(self) -> list[Period]:
        return sorted(period for period, each in self._snapshot.deliveries.newest.items() if period and each.parts)

    def has_new_ids(self, period: Period, holders: Collection[Period]) -> bool:
        """Compared with the last period before it that has other rows, or else with the first after it."""
        if period not in self._snapshot.delivered:
            return False
        place = bisect_left(self._kept, period)
        others = (each for each in chain(reversed(self._kept[:place]), self._kept[place:]) if each not in holders)
        for other in islice(others, _PERIODS_TRIED):
            if (period, other) not in self._new_ids:
                self._new_ids[period, other] = self._compare(period, other)
            if (answer := self._new_ids[period, other]) is not None:
                return answer
        return False

    def _compare(self, period: Period, other: Period) -> bool | None:
        """None if the other period is empty or unreadable, and so shows nothing."""
        with open_session(self._context) as session:
            before = self._read(other, self._snapshot.deliveries.newest[other].parts, session)
            if not (before and before.rows):
                return None
            own = (
                None
                if self._stands_still(other)
                else self._read(period, self._snapshot.delivered[period].parts, session)
            )
            return own is not None and self._ids_differ(own, before, session)

    def _stands_still(self, period: Period) -> bool:
        """As a list does that is sent every day and replaced once a month."""
        parts = self._snapshot.deliveries.newest[period].parts
        has_repeated_rows = len(self._holders[self._rows.get(period, "")]) > 1
        return has_repeated_rows or all(len(self._holders[part.sha256]) > 1 for part in parts)

    def _ids_differ(self, own: BuildFile, other: BuildFile, session: DuckDBSession) -> bool:
        """Some id shares no value, and no unique one shares most, as a list's does beside a key made by each load.

        The first need not be unique, as a receipt has several lines.
        """
        shares = []
        for name in self._ids:
            ids = IdSets([name], session)
            mine, theirs = ids.scratch(own), ids.scratch(other)
            counts = ", ".join(
                f"(SELECT count(DISTINCT c0) FROM {rows})" for rows in (mine, theirs, f"({mine} INTERSECT {theirs})")
            )
            [(*sizes, shared)] = session.db.execute(f"SELECT {counts}").fetchall()
            if min(sizes) >= _TELLING_IDS and not (shared and ids.has_repeats(mine)):
                shares.append(shared / min(sizes))
        return 0 in shares and max(shares) <= 0.5

    def _has_rows(self, part: Part, period: Period) -> bool:
        with open_session(self._context) as session:
            file = self._read(period, [part], session)
        return file is not None and file.rows > 0

    def _read(self, period: Period, parts: Sequence[Part], session: DuckDBSession) -> BuildFile | None:
        """From raw, since the other period may have no build yet."""
        try:
            return read_again(self._table, [Delivery(period, "", tuple(parts))], session).get(period)
        except (PartitaError, OSError):
            raise
        except Exception:
            # That period's own build reports the error, which must not stop the others.
            return None


def _locations(parts: Sequence[Part]) -> str:
    return ", ".join(part.location for part in parts)
