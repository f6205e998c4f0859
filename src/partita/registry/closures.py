"""Closed periods, worked out from the log of `close` and `reopen`."""

import json
from collections.abc import Collection
from datetime import date, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, select

from partita.registry.rows import CLOSURE


class Closure(NamedTuple):
    action: str
    """`close` (through `day`), `reopen` (from `day`) or `restate` (a publish changed closed periods, up to `day`)."""
    day: date
    tables: Collection[str]
    reason: str


def closed_through(connection: Connection, pipeline: str) -> dict[str, date]:
    """By table, its last closed day."""
    query = select(*CLOSURE.c["action", "day", "tables_json"]).filter_by(pipeline=pipeline).order_by(CLOSURE.c.id)
    closed: dict[str, date] = {}
    for action, day, tables in connection.execute(query):
        for table in json.loads(tables):
            if action == "close":
                closed[table] = max(day, closed.get(table, day))
            elif action == "reopen" and table in closed:
                closed[table] = min(closed[table], day - timedelta(1))
    return closed
