"""What the registry knows of past runs' diffs, with no build's file opened."""

import json
from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select

from partita.core.diff import Diff
from partita.core.period import key_text
from partita.registry.history import timestamp
from partita.registry.reader import Registry
from partita.registry.rows import BUILD, PUBLICATION, RUN

RowsBefore = dict[tuple[str, str | None], int]
"""By table and period's key."""


def read_replaced_rows(registry: Registry, run_ids: Collection[str]) -> dict[str, RowsBefore]:
    """By run, the row counts of the partitions that it replaced or withdrew."""
    before = PUBLICATION.alias()
    fields = PUBLICATION.c.run_id, PUBLICATION.c.table_name, PUBLICATION.c.day, BUILD.c.rows_out
    query = select(*fields).join_from(PUBLICATION, before, before.c.id == PUBLICATION.c.previous_id)
    query = query.join(BUILD, BUILD.c.id == before.c.build_id).order_by(PUBLICATION.c.id)
    query = query.where(PUBLICATION.c.pipeline == registry.pipeline, PUBLICATION.c.run_id.in_(run_ids))
    query = query.where(PUBLICATION.c.action.in_(("published", "withdrawn")))
    found: dict[str, RowsBefore] = defaultdict(dict)
    with registry.database.reading() as connection:
        for run_id, name, period, rows in connection.execute(query).all():
            found[run_id].setdefault((name, key_text(period)), rows)
    return found


def read_stored_diffs(registry: Registry, run_ids: Collection[str]) -> dict[tuple[str, str], Diff]:
    """The diffs that reprocesses and runs on branches printed, by id and start, as a retry has the same id."""
    query = select(*RUN.c["run_id", "started_at", "outcome_json"])
    query = query.where(RUN.c.pipeline == registry.pipeline, RUN.c.run_id.in_(run_ids))
    query = query.where((RUN.c.command == "reprocess") | RUN.c.branch.is_not(None))
    with registry.database.reading() as connection:
        outcomes = {(id_, timestamp(start)): json.loads(text or "{}") for id_, start, text in connection.execute(query)}
    # Release 0.1.0 kept no `tables`.
    return {
        key: Diff(tables=outcome.get("tables", []), diff=outcome["diff"], changes=outcome.get("changes", []))
        for key, outcome in outcomes.items()
        if "diff" in outcome
    }
