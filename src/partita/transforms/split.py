"""The partitions of an upsert with a `date_column`, cut from the table that holds all its rows."""

from collections.abc import Sequence

from partita.core.build import Build
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.storage.relations import scan
from partita.storage.session import DuckDBSession
from partita.transforms.feed import DAY


class Splitter:
    """Reads the whole once for all the days of a job."""

    def __init__(self, specs: Sequence[BuildSpec], session: DuckDBSession) -> None:
        self._days = ", ".join(literal(spec.period) for spec in specs)
        self._session = session
        self._held_key = ""

    def build(self, spec: BuildSpec) -> Build:
        [seen] = spec.inputs
        [merged] = seen.builds
        assert merged.keyed and merged.keyed.date_column
        whole, own_day = merged.file, f"{identifier(merged.keyed.date_column)}::DATE"
        if self._held_key != whole.key:
            # Sorted, so that each day's read skips the blocks of the others.
            self._session.db.execute(
                f"CREATE OR REPLACE TEMP TABLE days AS SELECT *, {own_day} AS {DAY.name} "
                f"FROM {scan(self._session.store.local(whole.key))} "
                f"WHERE {DAY.name} IN ({self._days}) ORDER BY {DAY.name}"
            )
            self._held_key = whole.key
        select = f"SELECT * EXCLUDE ({DAY.name}) FROM days WHERE {DAY.name} = {literal(spec.period)}"
        written = self._session.write(select, whole.columns)
        return Build(spec.period, written.as_build_file(), written.rows)
