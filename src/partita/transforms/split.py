"""The days of a dated upsert, cut from its hidden whole."""

from collections.abc import Sequence

from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession, Produced
from partita.transforms.feed import DAY


class Splitter:
    """Reads the whole once for all the days of a job."""

    def __init__(self, days: Sequence[BuildSpec], session: DuckDBSession) -> None:
        self._days = ", ".join(literal(day.day) for day in days)
        self._session = session
        self._held_key = ""

    def build(self, day: BuildSpec) -> Produced:
        [seen] = day.inputs
        assert seen.keyed
        whole, own_day = seen.keyed.file, f"{identifier(seen.keyed.notes['date_column'])}::DATE"
        if self._held_key != whole.key:
            # Sorted, so that each day's read skips the blocks of the others.
            self._session.db.execute(
                f"CREATE OR REPLACE TEMP TABLE days AS SELECT *, {own_day} AS {DAY.name} "
                f"FROM {scan(self._session.store.local(whole.key))} "
                f"WHERE {DAY.name} IN ({self._days}) ORDER BY {DAY.name}"
            )
            self._held_key = whole.key
        select = f"SELECT * EXCLUDE ({DAY.name}) FROM days WHERE {DAY.name} = {literal(day.day)}"
        written = self._session.write(select, whole.columns)
        return Produced(day.day, written, written.rows, 0)
