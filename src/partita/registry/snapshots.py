"""Reads the state of every partition, and does not read it again while the registry's stamp stays the same."""

import json
from collections import defaultdict

from sqlalchemy import Connection, Select, func, select, union

from partita.core.delivery import StoredDelivery
from partita.core.period import PartitionKey, parse_key
from partita.core.snapshot import Deliveries, Failure, Head, Override, OverrideKind, Snapshot, Stage, TableSnapshot
from partita.registry import rows
from partita.registry.builds import parse_fingerprint
from partita.registry.closures import closed_through, late_deliveries
from partita.registry.rows import BUILD, DECISION, DELIVERY, FAILURE, HEAD, PIPELINE, PUBLICATION

Heads = dict[str, dict[PartitionKey, Head]]

_last_read: dict[str, Snapshot] = {}
"""Main's, by stamp. A command reads it to see whether it has work, and again once it has the lock."""


def read_stored(connection: Connection, pipeline: str, as_of: int | None, branch_id: str | None) -> Snapshot:
    """Of every table that the registry knows, and without what depends on today's code."""
    stamp = read_stamp(connection, pipeline) if as_of is None and branch_id is None else None
    if stamp is None:
        return _read(connection, pipeline, as_of, branch_id)
    if (snapshot := _last_read.get(stamp)) is None:
        _last_read.clear()
        snapshot = _last_read[stamp] = _read(connection, pipeline, None, None)
    return snapshot


def read_stamp(connection: Connection, pipeline: str) -> str | None:
    stamp: str | None = connection.scalar(select(PIPELINE.c.stamp).where(PIPELINE.c.name == pipeline))
    return stamp


def read_number(connection: Connection, pipeline: str) -> int:
    return connection.scalar(select(PIPELINE.c.number).where(PIPELINE.c.name == pipeline)) or 0


def read_heads(connection: Connection, pipeline: str, as_of: int | None) -> Heads:
    newest: Select[int] = select(HEAD.c.publication_id).where(HEAD.c.pipeline == pipeline)
    if as_of is not None:
        newest = select(func.max(PUBLICATION.c.id)).group_by(PUBLICATION.c.table_name, PUBLICATION.c.day)
        newest = newest.where(PUBLICATION.c.pipeline == pipeline, PUBLICATION.c.number <= as_of)
    chosen = PUBLICATION.c.id.in_(newest.correlate(None))
    pointed_at = union(*(select(PUBLICATION.c[name]).where(chosen) for name in ("build_id", "proof_id")))
    builds = rows.read_builds(connection, BUILD.c.id.in_(pointed_at))
    query = select(PUBLICATION.c.table_name, PUBLICATION.c.day, *rows.POINTER_FIELDS).where(chosen)
    heads: Heads = defaultdict(dict)
    for name, day, *pointer in connection.execute(query):
        heads[name][day] = rows.head_of(pointer, builds)
    return heads


def _read(connection: Connection, pipeline: str, as_of: int | None, branch_id: str | None) -> Snapshot:
    heads, closed = read_heads(connection, pipeline, as_of), closed_through(connection, pipeline)
    failures, overrides = _failures(connection, pipeline), _overrides(connection, pipeline, branch_id)
    deliveries, late = _deliveries(connection, pipeline, branch_id), late_deliveries(connection, pipeline)
    tables = {
        name: TableSnapshot(
            heads=heads[name],
            failures=failures[name],
            overrides=overrides[name],
            deliveries=Deliveries().plus(deliveries[name]),
            closed_through=closed.get(name),
            late_deliveries=late.get(name, frozenset()),
        )
        for name in {*heads, *failures, *overrides, *deliveries, *closed}
    }
    return Snapshot(tables, read_number(connection, pipeline) if as_of is None else as_of)


def _failures(connection: Connection, pipeline: str) -> dict[str, dict[PartitionKey, Failure]]:
    found = connection.execute(select(FAILURE).where(FAILURE.c.pipeline == pipeline)).all()
    builds = rows.read_builds_by_id(connection, (row.build_id for row in found))
    failures: dict[str, dict[PartitionKey, Failure]] = defaultdict(dict)
    for row in found:
        fingerprint, build = parse_fingerprint(*json.loads(row.recipe_json)), builds.get(row.build_id)
        failure = Failure(fingerprint, Stage(row.stage), row.error, row.command, row.run_id, row.suite, build)
        failures[row.table_name][parse_key(row.day_key)] = failure
    return failures


def _deliveries(connection: Connection, pipeline: str, branch_id: str | None) -> dict[str, list[StoredDelivery]]:
    query = select(*rows.DELIVERY_FIELDS, DELIVERY.c.table_name).where(DELIVERY.c.pipeline == pipeline)
    query = query.where(rows.seen_on(branch_id, DELIVERY))
    deliveries = defaultdict(list)
    for row in connection.execute(query.order_by(DELIVERY.c.id)).all():
        deliveries[row[-1]].append(rows.delivery_of(row))
    return deliveries


def _overrides(
    connection: Connection, pipeline: str, branch_id: str | None
) -> dict[str, dict[PartitionKey, frozenset[Override]]]:
    query = select(*DECISION.c["table_name", "day", "ruling", "subject"]).where(rows.seen_on(branch_id, DECISION))
    overrides: dict[str, dict[PartitionKey, frozenset[Override]]] = defaultdict(dict)
    for name, period, kind, subject in connection.execute(query.filter_by(pipeline=pipeline, ended_at=None)):
        overrides[name][period] = overrides[name].get(period, frozenset()) | {Override(OverrideKind(kind), subject)}
    return overrides
