"""Finds a source's `key` on two rows of a period that has several files, as when a later file corrects a row."""

from collections.abc import Sequence

from partita.core.build import Build
from partita.core.period import PartitionKey
from partita.core.snapshot import TableSnapshot
from partita.engine.row_sets import IdSets
from partita.pipeline.settings import SourceSettings
from partita.storage.session import ExecutionContext, open_session


def repeated_keys(
    source: SourceSettings, snapshot: TableSnapshot, builds: Sequence[Build], context: ExecutionContext
) -> dict[PartitionKey, str]:
    """For each such build, one of those keys, as `id=7`."""
    key = [name for name in source.key if name != "_partition"]
    deliveries = ((build, snapshot.deliveries.behind(build)) for build in builds if key and source.path)
    found: dict[PartitionKey, str] = {}
    if suspects := [build for build, delivery in deliveries if delivery and len(delivery.parts) > 1]:
        with open_session(context) as session:
            ids = IdSets(key, session)
            for build in suspects:
                twice = f"SELECT *, count(*) FROM {ids.stored([build])} GROUP BY ALL HAVING count(*) > 1"
                for _, *values, _ in session.db.execute(f"{twice} ORDER BY ALL LIMIT 1").fetchall():
                    found[build.period] = ", ".join(map("{}={}".format, key, values))
    return found
