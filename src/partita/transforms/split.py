"""The partitions of an upsert with a `date_column`, cut from the table that holds all its rows."""

from collections.abc import Sequence

from partita.core.build import Build
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.storage.periods import period_start
from partita.storage.relations import scan_file
from partita.storage.session import DuckDBSession

_PERIOD = "_partita_period"


class Splitter:
    """Reads the whole once for all the periods of a job."""

    def __init__(self, specs: Sequence[BuildSpec], session: DuckDBSession) -> None:
        self._periods = ", ".join(literal(spec.period) for spec in specs)
        self._session = session
        self._held_key = ""

    def build(self, spec: BuildSpec) -> Build:
        [seen] = spec.inputs
        [merged] = seen.builds
        assert merged.keyed and merged.keyed.date_column and spec.period
        whole, own = merged.file, period_start(identifier(merged.keyed.date_column), spec.period.grain)
        if self._held_key != whole.key:
            # Sorted, so that each period's read skips the blocks of the others.
            self._session.db.execute(
                f"CREATE OR REPLACE TEMP TABLE _partita_split AS SELECT *, {own} AS {_PERIOD} "
                f"FROM {scan_file(self._session.store, whole)} "
                f"WHERE {_PERIOD} IN ({self._periods}) ORDER BY {_PERIOD}"
            )
            self._held_key = whole.key
        select = f"SELECT * EXCLUDE ({_PERIOD}) FROM _partita_split WHERE {_PERIOD} = {literal(spec.period)}"
        written = self._session.write(select, whole.columns)
        return Build(spec.period, written.as_build_file(), written.rows)
