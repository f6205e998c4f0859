"""Which Prefect flow run shows each run. No data depends on it, so it is written without the writer's lock."""

import json
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import select, update

from partita.core.outcome import Outcome
from partita.registry.reader import Registry
from partita.registry.rows import RUN


class UnlinkedRun(NamedTuple):
    run_id: str
    command: str
    started_at: datetime
    ended_at: datetime | None
    error: str | None
    request: dict[str, Any]
    outcome: Outcome | None


def unlinked_runs(registry: Registry, commands: Collection[str], limit: int) -> list[UnlinkedRun]:
    """The oldest runs that have ended and have no known flow run."""
    query = select(*RUN.c["run_id", "command", "started_at", "ended_at", "error", "request_json", "outcome_json"])
    query = query.where(RUN.c.pipeline == registry.pipeline, RUN.c.flow_run_id.is_(None))
    query = query.where(RUN.c.status != "running", RUN.c.command.in_(commands)).order_by(RUN.c.id).limit(limit)
    with registry.database.reading() as connection:
        return [
            UnlinkedRun._make((*fields, json.loads(request), json.loads(outcome or "null")))
            for *fields, request, outcome in connection.execute(query)
        ]


def link_flow_runs(registry: Registry, flow_run_ids: Mapping[str, str]) -> None:
    """`flow_run_ids` is by run id."""
    with registry.database.writing() as connection:
        for run_id, flow_run_id in flow_run_ids.items():
            own = RUN.c.pipeline == registry.pipeline, RUN.c.run_id == run_id
            connection.execute(update(RUN).where(*own).values(flow_run_id=flow_run_id))
