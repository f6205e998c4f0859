"""Finds a delivery that repeats a stretch of its neighbour's rows, as a month-to-date export or too wide a range does.

A list rightly repeats its rows. Events do not, and they show by a number such as `order_id` or by dates that keep up
with the periods. Where two ranges of them overlap, both deliveries have all the rows; a list's leave in any order.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta

from partita.core.build import Build
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import TableSnapshot
from partita.core.sql import identifier, literal
from partita.engine.row_sets import identifier_columns
from partita.pipeline.spec import Table
from partita.sources.identifiers import is_event_id
from partita.storage.relations import scan_file
from partita.storage.session import DuckDBSession, ExecutionContext, open_session

_LIST_NAME = re.compile(r"(?i)(^|_)(open|pending|outstanding|unpaid|aged|backlog|snapshots?|balances?)(_|$)")
_NEARLY_ALL = 0.9
_TELLING_ROWS = 10
_LEAST_DATED_ROWS = 3
_REACH_IN_PERIODS = 31

HasNewIds = Callable[[Period, Sequence[Period]], bool]
"""Whether a period's ids are new, going by the periods that are not listed."""


class RepeatedRows:
    def __init__(
        self, table: Table, snapshot: TableSnapshot, context: ExecutionContext, has_new_ids: HasNewIds | None
    ) -> None:
        assert table.source is not None
        self._context, self._has_new_ids = context, has_new_ids
        columns = {} if _LIST_NAME.search(table.name) else table.source.columns
        self._events = [name for name in columns if is_event_id(name) and name.lower() != "uuid"]
        self._dates = [name for name, each in columns.items() if each.type.startswith(("DATE", "TIMESTAMP"))]
        self._keys = [name for name in identifier_columns(table.source) if name.lower() not in ("id", "uuid")]
        self._published = {period: build for period, build in snapshot.published().items() if period}

    def copies(self, builds: Sequence[Build]) -> dict[PartitionKey, list[tuple[str, str]]]:
        """For each build that repeats a neighbour, words for its rows and for the neighbour's."""
        found: dict[PartitionKey, list[tuple[str, str]]] = {}
        if (self._events or self._dates) and (pairs := list(self._neighbours(builds))):
            with open_session(self._context) as session:
                for own, other in pairs:
                    if own.period not in found and self._repeats(own, other, session):
                        found[own.period] = [(f"part of the delivery for {own.period}", f"that for {other.period}")]
        return found

    def _neighbours(self, builds: Sequence[Build]) -> Iterator[tuple[Build, Build]]:
        """Each build with new rows and the nearest one before it, or a published one after it."""
        old = self._published
        new = {
            each.period: each
            for each in builds
            if each.period and (each.period not in old or old[each.period].file != each.file)
        }
        grains = {period.grain for period in new}
        known = {period: each for period, each in (old | new).items() if each.file.rows and period.grain in grains}
        periods = sorted(known)
        for period in new.keys() & known.keys():
            place = bisect_left(periods, period)
            if place:
                yield new[period], known[periods[place - 1]]
            if place + 1 < len(periods) and periods[place + 1] not in new:
                yield new[period], known[periods[place + 1]]

    def _repeats(self, own: Build, other: Build, session: DuckDBSession) -> bool:
        assert own.period and other.period
        names = [column.name for column in own.file.columns if column in other.file.columns]
        events, dates = ([name for name in each if name in names] for each in (self._events, self._dates))
        least = _LEAST_DATED_ROWS if dates else _TELLING_ROWS
        if not (events or dates) or min(own.file.rows, other.file.rows) < least:
            return False
        if not session.store.is_intact(*own.file.keys, *other.file.keys):
            return False
        pair = _Pair(*((own, other) if own.period < other.period else (other, own)), names, session)
        if not pair.shared:
            return False
        if pair.is_equal:
            if events and any(map(pair.keeps_up, dates)):
                return True
            return bool(self._has_new_ids and self._has_new_ids(other.period, (own.period, other.period)))
        is_list = not events and any(pair.is_unique(name) for name in self._keys if name in names)
        if not is_list and any(pair.keeps_up(name) and pair.overlaps_in(name) for name in dates):
            return True
        # Numbers that start again each day may meet the same few amounts.
        if min(own.file.rows, other.file.rows) < _TELLING_ROWS or not (dates or pair.is_varied(events)):
            return False
        return bool(events) and (pair.has_grown or any(map(pair.overlaps_in, [*events, *dates])))


class _Pair:
    """The distinct rows of two builds, each marked with the builds that have it."""

    def __init__(self, earlier: Build, later: Build, names: Sequence[str], session: DuckDBSession) -> None:
        self._session, self._names, self._periods = session, names, (earlier.period, later.period)
        listed = ", ".join(map(identifier, names))
        first, second = (scan_file(session.store, each.file) for each in (earlier, later))
        self._rows = (
            f"(SELECT {listed}, bool_or(_side = 0) AS _earlier, bool_or(_side = 1) AS _later FROM "
            f"(SELECT {listed}, 0 AS _side FROM {first} UNION ALL SELECT {listed}, 1 FROM {second}) GROUP BY ALL)"
        )
        # Most pairs share nothing, which hashes show without holding the rows.
        hashes = [f"SELECT hash({listed}) AS hash FROM {each}" for each in (first, second)]
        probe = f"SELECT 1 FROM ({hashes[0]}) SEMI JOIN ({hashes[1]}) USING (hash) LIMIT 1"
        self.shared = bool(session.db.execute(probe).fetchall())

    def _holds(self, test: str, joined: str = "") -> bool:
        [(answer,)] = self._session.db.execute(f"SELECT {test} FROM {self._rows}{joined}").fetchall()
        return bool(answer)

    @property
    def is_equal(self) -> bool:
        return self._holds("bool_and(_earlier AND _later)")

    @property
    def has_grown(self) -> bool:
        return self._holds(f"avg(_later::INT) FILTER (_earlier) >= {_NEARLY_ALL}")

    def is_unique(self, name: str) -> bool:
        return self._holds(f"count(DISTINCT {identifier(name)}) FILTER (_later) = count(*) FILTER (_later)")

    def is_varied(self, ids: Sequence[str]) -> bool:
        others = ", ".join(["0", *(identifier(name) for name in self._names if name not in ids)])
        return self._holds(f"count(DISTINCT hash({others})) FILTER (_earlier AND _later) > 1")

    def keeps_up(self, name: str) -> bool:
        """Whether each build has rows dated in its own period, and none as far off as a list's oldest are."""
        day, tests = f"{identifier(name)}::DATE", []
        for side, period in zip(("_earlier", "_later"), self._periods, strict=True):
            assert period is not None
            first, last = period.first_day, period.last_day
            reach = (last - first + timedelta(1)) * _REACH_IN_PERIODS
            tests.append(f"bool_or({side} AND {day} BETWEEN {literal(first)} AND {literal(last)})")
            tests.append(f"bool_and(NOT {side} OR {day} BETWEEN {literal(first - reach)} AND {literal(last + reach)})")
        return self._holds(" AND ".join(tests))

    def overlaps_in(self, name: str) -> bool:
        """Whether, in that column's order, the shared rows end the earlier build and start the later."""
        value = identifier(name)
        span = f", (SELECT min({value}) AS _low, max({value}) AS _high FROM {self._rows} WHERE _earlier AND _later)"
        ends = f"avg(_later::INT) FILTER (_earlier AND {value} >= _low) >= {_NEARLY_ALL}"
        starts = f"avg(_earlier::INT) FILTER (_later AND {value} <= _high) >= {_NEARLY_ALL}"
        return self._holds(f"{ends} AND {starts}", span)
