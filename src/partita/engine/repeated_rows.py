"""Finds a delivery that repeats a stretch of its neighbour's rows, as a month-to-date export or too wide a range does.

A list rightly repeats its rows. Events do not, and they show by a number such as `order_id` or by dates that keep up
with the periods. Where two ranges of them overlap, both deliveries have all the rows; a list's leave in any order.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from partita.core.build import Build, BuildFile
from partita.core.column_names import EXPORT_TIME, is_event_id
from partita.core.delivery import Delivery, Part
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import TableSnapshot
from partita.core.sql import identifier, literal
from partita.engine.row_sets import identifier_columns, read_again
from partita.pipeline.spec import Table
from partita.storage.periods import period_start
from partita.storage.relations import scan, scan_file
from partita.storage.session import DuckDBSession, ExecutionContext, open_session

_LIST_NAME = re.compile(
    r"(?i)(^|_)(open|pending|outstanding|unpaid|aged|backlog|snapshots?|balances?)(_|$)"
    r"|(^|_)(stock|inventory|status|forecasts?|roster|schedule|receivables|payables)$"
)
_EVENTS_NAME = re.compile(r"(?i)(_events|balance_transactions)$")
_NEARLY_ALL = 0.9
_TELLING_ROWS = 10
_LEAST_DATED_ROWS = 3
_REACH_IN_PERIODS = 31
_FILES_TRIED = 3
_FILES_SAMPLED = 20
_LONGEST_OUTAGE = 31

HasNewIds = Callable[[Period, Sequence[Period]], bool]
"""Whether a period's ids are new, going by the periods that are not listed."""


class RepeatedRows:
    def __init__(
        self, table: Table, snapshot: TableSnapshot, context: ExecutionContext, has_new_ids: HasNewIds | None
    ) -> None:
        assert table.source is not None
        self._table, self._snapshot = table, snapshot
        self._context, self._has_new_ids = context, has_new_ids
        is_list = _LIST_NAME.search(table.name) and not _EVENTS_NAME.search(table.name)
        columns = {} if is_list else table.source.columns
        times = ("TIMESTAMP",) if table.grain is Grain.HOUR else ("DATE", "TIMESTAMP")
        self._events = [name for name in columns if is_event_id(name) and name.lower() != "uuid"]
        self._dates = [name for name, each in columns.items() if each.type.startswith(times)]
        self._keys = [name for name in identifier_columns(table.source) if name.lower() not in ("id", "uuid")]
        self._published = {period: build for period, build in snapshot.published().items() if period}

    def copies(self, builds: Sequence[Build]) -> dict[PartitionKey, list[tuple[str, str]]]:
        """For each build that repeats a neighbour, words for its rows and for the neighbour's."""
        found: dict[PartitionKey, list[tuple[str, str]]] = {}
        if (self._events or self._dates) and (pairs := list(self._neighbours(builds))):
            with open_session(self._context) as session:
                for own, other in pairs:
                    if own.period not in found and (copies := self._copies(own, other, session)):
                        found[own.period] = copies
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
            # A shop that has missed some periods may send its last delivered rows again.
            if place and (count := len(self._parts(new[period]))) > len(self._parts(known[periods[place - 1]])) > 0:
                earlier = (known[each] for each in reversed(periods[max(0, place - _LONGEST_OUTAGE) : place]))
                if whole := next((each for each in earlier if len(self._parts(each)) >= count), None):
                    yield new[period], whole
            if place + 1 < len(periods) and periods[place + 1] not in new:
                yield new[period], known[periods[place + 1]]

    def _copies(self, own: Build, other: Build, session: DuckDBSession) -> list[tuple[str, str]]:
        if not session.store.is_intact(*own.file.keys, *other.file.keys):
            return []
        _, names = _compared_columns(own, other)
        if not (names and _shared_rows(own, other, names, session)):
            return []
        if self._repeats(own, other, session):
            return [(f"part of the delivery for {own.period}", f"that for {other.period}")]
        return list(self._repeating_files(own, other, names, session))

    def _repeating_files(
        self, own: Build, other: Build, names: list[str], session: DuckDBSession
    ) -> Iterator[tuple[str, str]]:
        """One shop's export may run over, which the other shops' rows hide. In a list, every shop's rows recur."""
        # A sample spares reading all of a list's files again.
        if (step := len(self._parts(own)) // _FILES_SAMPLED) > 1:
            sample = self._files(own, session, step).values()
            if sample and all(_shared_rows(file, other, names, session) for file in sample):
                return
        files = self._files(own, session)
        shared = {name: count for name, file in files.items() if (count := _shared_rows(file, other, names, session))}
        if not 0 < len(shared) < len(files):
            return
        theirs = self._files(other, session) or {f"the delivery for {other.period}": other}
        names_by_share = sorted(shared, key=shared.__getitem__, reverse=True)
        may_be_list = 3 * len(shared) > 2 * len(files)
        found = []
        for name in names_by_share[-_FILES_TRIED:] if may_be_list else names_by_share[:_FILES_TRIED]:
            _, closest = max((_shared_rows(files[name], file, names, session), each) for each, file in theirs.items())
            if self._repeats(files[name], theirs[closest], session):
                found.append((f"part of {name}", closest))
            elif may_be_list:
                return
        yield from found

    def _parts(self, build: Build) -> Sequence[Part]:
        delivery = self._snapshot.deliveries.behind(build)
        return delivery.parts if delivery and self._table.source and self._table.source.path else ()

    def _files(self, build: Build, session: DuckDBSession, step: int = 1) -> dict[str, Build]:
        """By location, the build as each of several files alone would give it."""
        if len(parts := self._parts(build)) < 2:
            return {}
        return {
            part.location: build._replace(file=file)
            for part in parts[::step]
            for file in read_again(self._table, [Delivery(build.period, "", (part,))], session).values()
            # A build by other code may have other columns than today's code reads.
            if file.rows and file.columns == build.file.columns
        }

    def _repeats(self, own: Build, other: Build, session: DuckDBSession) -> bool:
        names, unstamped = _compared_columns(own, other)
        return self._repeats_in(own, other, names, session) or (
            unstamped != names and self._repeats_in(own, other, unstamped, session)
        )

    def _repeats_in(self, own: Build, other: Build, names: list[str], session: DuckDBSession) -> bool:
        assert own.period and other.period
        events, dates = ([name for name in each if name in names] for each in (self._events, self._dates))
        least = _LEAST_DATED_ROWS if dates else _TELLING_ROWS
        if not (events or dates) or min(own.file.rows, other.file.rows) < least:
            return False
        builds = (own, other) if own.period < other.period else (other, own)
        if not _shared_rows(own, other, names, session):
            return False
        pair = _Pair(builds, names, session)
        if pair.is_equal:
            if events and any(pair.keeps_up(name) or pair.is_of_earlier_period(name) for name in dates):
                return True
            return bool(self._has_new_ids and self._has_new_ids(other.period, (own.period, other.period)))
        is_list = not events and any(pair.is_unique(name) for name in self._keys if name in names)
        # A file may be named for the day after its last.
        for name in dates:
            if not (pair.slides_in(name) or (not is_list and pair.keeps_up(name, lags=(0, 1)))):
                continue
            # An order is the same one when its status has changed.
            if pair.overlaps_in(name) or (events and _Pair(builds, [*events, name], session).overlaps_in(name)):
                return True
        # Numbers that start again each day may meet the same few amounts.
        if min(own.file.rows, other.file.rows) < _TELLING_ROWS or not (dates or pair.is_varied(events)):
            return False
        return bool(events) and (pair.has_grown or any(map(pair.overlaps_in, [*events, *dates])))


def _compared_columns(own: Build, other: Build) -> tuple[list[str], list[str]]:
    """Those that both have, and the same without the time of the export."""
    names = [column.name for column in own.file.columns if column in other.file.columns]
    return names, [name for name in names if not EXPORT_TIME.search(name)] or names


def _scan(file: BuildFile, session: DuckDBSession) -> str:
    return scan_file(session.store, file) if file.sha256 else scan(file.key)


def _shared_rows(own: Build, other: Build, names: Sequence[str], session: DuckDBSession) -> int:
    """Most pairs share nothing, which hashes show without holding the rows."""
    listed = ", ".join(map(identifier, names))
    first, second = (f"SELECT hash({listed}) AS hash FROM {_scan(each.file, session)}" for each in (own, other))
    return session.count(f"FROM ({first}) SEMI JOIN ({second}) USING (hash)")


class _Pair:
    """The distinct rows of two builds, each marked with the builds that have it."""

    def __init__(self, builds: Sequence[Build], names: Sequence[str], session: DuckDBSession) -> None:
        self._session, self._names, self._periods = session, names, [each.period for each in builds]
        listed = ", ".join(map(identifier, names))
        first, second = (_scan(each.file, session) for each in builds)
        self._rows = (
            f"(SELECT {listed}, bool_or(_partita_side = 0) AS _earlier, bool_or(_partita_side = 1) AS _later "
            f"FROM (SELECT {listed}, 0 AS _partita_side FROM {first} UNION ALL SELECT {listed}, 1 FROM {second}) "
            "GROUP BY ALL)"
        )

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

    def keeps_up(self, name: str, lags: Sequence[int] = (0,), at_any_reach: bool = False) -> bool:
        """Whether each build has rows dated one of `lags` before its period, and few as far off as a list's oldest."""
        ages, near = {}, []
        for side, period in zip(("_earlier", "_later"), self._periods, strict=True):
            assert period is not None
            start = period_start(identifier(name), period.grain)
            ages[side] = f"date_diff('{period.grain}', {start}, {literal(period)})"
            reach = _REACH_IN_PERIODS * (24 if period.grain is Grain.HOUR else 1)
            near.append(f"avg((abs({ages[side]}) <= {reach})::INT) FILTER ({side}) >= {_NEARLY_ALL}")
        dated = (" AND ".join(f"bool_or({side} AND {age} = {lag})" for side, age in ages.items()) for lag in lags)
        return self._holds(f"({at_any_reach} OR {' AND '.join(near)}) AND ({' OR '.join(dated)})")

    def is_of_earlier_period(self, name: str) -> bool:
        """Whether all rows are dated in the earlier build's period, as no list's are."""
        period = self._periods[0]
        assert period is not None
        start = period_start(identifier(name), period.grain)
        return self._holds(f"bool_and({start} IS NOT DISTINCT FROM {literal(period)})")

    def slides_in(self, name: str) -> bool:
        """Whether the rows of the oldest dates leave as those of the newest come, however long the window is."""
        value = identifier(name)
        gone, kept = (f"FILTER (_earlier AND {each})" for each in ("NOT _later", "_later"))
        has_moved = f"count(*) {gone} >= {_LEAST_DATED_ROWS} AND max({value}) {gone} < min({value}) {kept}"
        return self._holds(has_moved) and self.keeps_up(name, lags=(0, 1), at_any_reach=True)

    def overlaps_in(self, name: str) -> bool:
        """Whether, in that column's order, the shared rows end the earlier build and start the later."""
        value = identifier(name)
        span = f", (SELECT min({value}) AS _low, max({value}) AS _high FROM {self._rows} WHERE _earlier AND _later)"
        ends = f"avg(_later::INT) FILTER (_earlier AND {value} >= _low) >= {_NEARLY_ALL}"
        starts = f"avg(_earlier::INT) FILTER (_later AND {value} <= _high) >= {_NEARLY_ALL}"
        return self._holds(f"{ends} AND {starts}", span)
