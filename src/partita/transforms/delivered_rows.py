"""What an input's rows and its history show of its deliveries: whether each is new rows, or brings the old ones too."""

from collections.abc import Callable, Collection
from dataclasses import replace

from partita.core.build import Input
from partita.core.period import Period
from partita.core.schema import Column
from partita.core.sql import identifier, literal
from partita.storage.relations import PARTITION, select_input
from partita.storage.session import DuckDBSession
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import find_strays
from partita.transforms.stored_times import as_time


class DeliveredRows:
    def __init__(self, seen: Input, history: Input, session: DuckDBSession) -> None:
        """Both have rows."""
        assert seen.grain is not None
        self.seen, self._grain, self._session = seen, seen.grain, session
        builds = [each for each in (*history.builds, *seen.builds) if each.file.rows]
        self._before, self._latest = (replace(seen, builds=(each,)) for each in builds[-2:])
        self._last_unseen = replace(seen, builds=history.builds[-1:])
        self._all = replace(seen, builds=(builds[0], *builds[1:][-2:]))
        """The oldest delivery and the last two."""
        self._usual = min(builds[-1].file.rows, max(each.file.rows for each in builds[:-1]))
        """Rows in a delivery. A list that grows fast is told by how many came before."""

    def follow(self, time: Column) -> bool:
        """Whether the column tells the rows' period, but for a few late ones. An export's older rows are more."""
        strays = find_strays(self._latest, time.name, self._grain, self._session)
        return bool(strays.periods) and 3 * strays.rows < self._usual

    def are_events(self, time: Column) -> bool:
        """Whether they have times of their own, and not just their delivery's."""
        return self._holds(f"SELECT count(DISTINCT {identifier(time.name)}) > 1 FROM ({self._select(self._latest)})")

    def are_a_list(self) -> bool:
        """Whether most rows of a delivery come again in the next, whatever their dates."""
        names = ", ".join(identifier(name) for name, type_ in self.seen.columns if not is_date_type(type_)) or "1"
        before, latest = (f"SELECT {names} FROM ({self._select(each)})" for each in (self._before, self._latest))
        rows = self._before.builds[0].file.rows
        return self._holds(f"SELECT 2 * count(*) > {rows} FROM ({before} INTERSECT ALL {latest})")

    def serial_test(self, column: Column) -> Callable[[str], str] | None:
        """If most ids that the model sees lie above the history's: gives a condition that only the history's meet."""
        name, seen, before = identifier(column.name), self._select(self.seen), self._select(self._last_unseen)
        [(first, is_rising, is_apart)] = self._session.db.execute(
            f"SELECT _first, _low > _high, _first > _last FROM "
            f"(SELECT min({name}) AS _first, quantile_disc({name}, 1 / 3) AS _low FROM ({seen})), "
            f"(SELECT max({name}) AS _last, quantile_disc({name}, 0.9) AS _high FROM ({before}))"
        ).fetchall()
        test = f"< {literal(first)}" if is_apart else f"NOT IN (SELECT {name} FROM ({seen}) WHERE {name} IS NOT NULL)"
        return (lambda value: f"{value} {test}") if is_rising else None

    def stays(self, column: Column, keys: Collection[str]) -> bool:
        """Whether keys come again and none has a new value, as with the balance that an account was opened with."""
        rows = self._select(self._all)
        return self._holds(
            f"SELECT max(n) = 1 FROM (SELECT count(DISTINCT {identifier(column.name)}) AS n FROM ({rows}) "
            f"GROUP BY ({', '.join(map(identifier, keys))}) HAVING count(DISTINCT {PARTITION.name}) > 1)"
        )

    def earlier_test(self, time: Column, start: Period) -> Callable[[str], str]:
        """Gives a condition that the history's times meet, and none that the model sees, though some came late."""
        # A month may be ordered by its first day, though that day has no rows.
        first = f"least({literal(self.seen.builds[0].period)}::TIMESTAMPTZ, {literal(start)}::TIMESTAMPTZ)"
        moment = f"{as_time(time)}::TIMESTAMPTZ"
        late = f"FROM ({self._select(self.seen)}) WHERE {moment} < {first}"
        if not self._holds(f"SELECT count(*) {late}"):
            return lambda value: f"{value} < {first}"
        # A window may be ordered by their hour or day.
        times = f"SELECT unnest([{moment}, date_trunc('hour', {moment}), date_trunc('day', {moment})]) {late}"
        return lambda value: f"{value} < {first} AND {value} NOT IN ({times})"

    def _select(self, rows: Input) -> str:
        return select_input(self._session.store, rows, with_partition=True)

    def _holds(self, select: str) -> bool:
        return bool(self._session.db.execute(select).fetchall()[0][0])
