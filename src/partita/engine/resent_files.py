"""Finds a file that is sent again under another period's name, as a stuck export does."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from partita.core.build import Build, BuildFile
from partita.core.delivery import Delivery, Part
from partita.core.period import Period
from partita.core.snapshot import TableSnapshot
from partita.engine.row_sets import IdSets, identifier_columns, read_again
from partita.pipeline.spec import Table
from partita.storage.session import DuckDBSession, ExecutionContext, open_session

_TELLING_IDS = 10


class ResentFiles:
    """A list of stock or rates may stand still. Only records whose ids are new in every period would count twice."""

    def __init__(self, table: Table, snapshot: TableSnapshot, context: ExecutionContext) -> None:
        assert table.source is not None
        self._table, self._snapshot, self._context = table, snapshot, context
        self._ids = identifier_columns(table.source)
        self._new_ids: dict[tuple[Period, Period], bool] = {}

    def copies(self, build: Build) -> list[tuple[str, str]]:
        """The locations of each such file of the build, and of its original."""
        delivery = self._snapshot.deliveries.behind(build)
        if not (delivery and build.period and self._ids):
            return []
        found = []
        for part in delivery.parts:
            if original := self._original(part, build.period):
                period, location = original
                if self._has_new_ids(period, self._holders[part.sha256]) and self._has_rows(part, build.period):
                    found.append((part.location, location))
        return found

    @cached_property
    def _holders(self) -> dict[str, dict[Period, str]]:
        """By a file's hash, where each period has it."""
        holders: dict[str, dict[Period, str]] = defaultdict(dict)
        for period, delivery in self._snapshot.delivered.items():
            for part in delivery.parts:
                if period:
                    holders[part.sha256][period] = part.location
        return holders

    def _original(self, part: Part, own: Period) -> tuple[Period, str] | None:
        """It is where the file is published, or else the earliest."""
        holders = self._holders[part.sha256]
        if len(holders) < 2 or self._is_published(part, own):
            return None
        periods = sorted(holders)
        period = next((each for each in periods if self._is_published(part, each)), periods[0])
        return None if period == own else (period, holders[period])

    def _is_published(self, part: Part, period: Period) -> bool:
        published = self._snapshot.published_delivery(period)
        return published is not None and any(each.sha256 == part.sha256 for each in published.parts)

    @cached_property
    def _kept(self) -> list[Period]:
        return sorted(period for period, each in self._snapshot.deliveries.newest.items() if period and each.parts)

    def _has_new_ids(self, period: Period, holders: Collection[Period]) -> bool:
        """Compared with the last period before it that has other files, or else with the first such period."""
        earlier = (each for each in reversed(self._kept) if each < period)
        other = next((each for some in (earlier, self._kept) for each in some if each not in holders), None)
        if other is None or self._stands_still(other):
            return False
        if (period, other) not in self._new_ids:
            parts = self._snapshot.delivered[period].parts, self._snapshot.deliveries.newest[other].parts
            with open_session(self._context) as session:
                own, before = self._read(period, parts[0], session), self._read(other, parts[1], session)
                self._new_ids[period, other] = bool(own and before and self._ids_differ(own, before, session))
        return self._new_ids[period, other]

    def _stands_still(self, period: Period) -> bool:
        """As a list does that is sent every day and replaced once a month."""
        return all(len(self._holders[part.sha256]) > 1 for part in self._snapshot.deliveries.newest[period].parts)

    def _ids_differ(self, own: BuildFile, other: BuildFile, session: DuckDBSession) -> bool:
        """Some unique id shares no value, and none shares most, as a list's does beside a key made by each load."""
        shares = []
        for name in self._ids:
            ids = IdSets(name, session)
            mine, theirs = ids.scratch(own), ids.scratch(other)
            counts = ", ".join(
                f"(SELECT count(*) FROM {rows})" for rows in (mine, theirs, f"({mine} INTERSECT {theirs})")
            )
            [(*sizes, shared)] = session.db.execute(f"SELECT {counts}").fetchall()
            if min(sizes) >= _TELLING_IDS and not ids.has_repeats(mine):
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
        except Exception:
            # That period's own build reports the error, which must not stop the others.
            return None
