"""Closed periods, worked out from the log of `close` and `reopen`."""

import json
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, select

from partita.registry.rows import CLOSURE, DELIVERY


class Closure(NamedTuple):
    action: str
    """`close` (through `day`), `reopen` (from `day`) or `restate` (a publish changed closed periods, up to `day`)."""
    day: date
    tables: Collection[str]
    reason: str


def closed_through(connection: Connection, pipeline: str) -> dict[str, date]:
    """By table, its last closed day."""
    history = list(_history(connection, pipeline))
    return history[-1][1] if history else {}


def late_deliveries(connection: Connection, pipeline: str) -> dict[str, frozenset[int]]:
    """By table, the ids of those that came while their period was closed."""
    if not (history := list(_history(connection, pipeline))):
        return {}
    moments, late = [moment for moment, _ in history], defaultdict(set)
    query = select(*DELIVERY.c["id", "table_name", "day", "received_at"]).filter_by(pipeline=pipeline)
    for id_, table, period, moment in connection.execute(query.where(DELIVERY.c.received_at >= moments[0])):
        if period and period.last_day <= history[bisect(moments, moment) - 1][1].get(table, date.min):
            late[table].add(id_)
    return {table: frozenset(ids) for table, ids in late.items()}


def _history(connection: Connection, pipeline: str) -> Iterator[tuple[datetime, dict[str, date]]]:
    """The moment of each entry, and each table's last closed day from then on."""
    query = select(*CLOSURE.c["action", "day", "tables_json", "created_at"]).filter_by(pipeline=pipeline)
    closed: dict[str, date] = {}
    for action, day, tables, moment in connection.execute(query.order_by(CLOSURE.c.id)):
        for table in json.loads(tables):
            if action == "close":
                closed[table] = max(day, closed.get(table, day))
            elif action == "reopen" and table in closed:
                closed[table] = min(closed[table], day - timedelta(1))
        yield moment, dict(closed)
