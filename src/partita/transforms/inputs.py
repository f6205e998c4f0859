"""A model's inputs as DuckDB views, and the count of rows that went in."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

from partita.core.build import Input
from partita.core.sql import identifier
from partita.jobs import BuildSpec
from partita.pipeline.spec import Table
from partita.storage.session import DuckDBSession
from partita.storage.slices import select_seen

_HELD_VALUES = 2_000_000
"""An unpartitioned table of up to this many values is read into memory once, if several periods need it."""


class InputViews:
    """Shows each input under its table's name, redefining only those that differ from the period before."""

    def __init__(self, session: DuckDBSession, specs: Sequence[BuildSpec], with_partition: bool) -> None:
        self._session, self._with_partition = session, with_partition
        self._readers = Counter(key for spec in specs for seen in spec.inputs if (key := _small_whole_file(seen)))
        self._shown: dict[str, str] = {}
        self._numbers = count()

    def show(self, spec: BuildSpec) -> None:
        for seen in spec.inputs:
            select = select_seen(self._session.store, seen, spec.period, self._with_partition)
            if self._shown.get(seen.table) != select:
                rows = self._hold(select) if self._readers[_small_whole_file(seen)] > 2 else select
                self._session.db.execute(f"CREATE OR REPLACE VIEW {identifier(seen.table)} AS {rows}")
                self._shown[seen.table] = select

    def _hold(self, select: str) -> str:
        name = f"_partita_held_{next(self._numbers)}"
        self._session.db.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {select}")
        return f"FROM {name}"


def _small_whole_file(seen: Input) -> str:
    """The key of the input's one file if it is worth holding in memory, else nothing."""
    if seen.is_partitioned or seen.is_sliced or len(seen.builds) != 1:
        return ""
    file = seen.builds[0].file
    return file.key if file.rows * len(file.columns) <= _HELD_VALUES else ""


def count_rows_in(table: Table, spec: BuildSpec, session: DuckDBSession) -> int:
    """The largest input, not the sum, so that a join does not look like a loss.

    Lookups count only when alone, and a coarser table is one.
    """
    others = [seen for seen in spec.inputs if seen.table != table.name]
    driving = [seen for seen in others if seen.grain and not (table.grain and table.grain.is_finer_than(seen.grain))]
    return max((_count_rows(seen, spec, session) for seen in driving or others), default=0)


def _count_rows(seen: Input, spec: BuildSpec, session: DuckDBSession) -> int:
    if seen.is_sliced:
        [(rows,)] = session.db.execute(
            f"SELECT count(*) FROM ({select_seen(session.store, seen, spec.period)})"
        ).fetchall()
        return int(rows)
    own = spec.period
    return sum(build.file.rows for build in seen.builds if not (own and build.period) or own.overlaps(build.period))
