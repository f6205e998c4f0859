"""Follows a build back to its deliveries by what the registry recorded, whatever today's graph is."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from partita.core.partition import Day, Partition
from partita.core.records import BuildFile
from partita.core.request import Entry
from partita.planning.dependencies import digest_of_days
from partita.planning.facts import NOTHING, Build, Head, Snapshot
from partita.planning.planner import Planner
from partita.registry.history import timestamp
from partita.registry.lineage import Archive
from partita.registry.writer import Lineage
from partita.storage.relations import scan
from partita.storage.session import connect
from partita.storage.store import raw_key
from partita.workspace.workspace import Workspace

SET_ASIDE_ROWS = 1_000


class Link(NamedTuple):
    table: str
    build: Build
    reads: list[Lineage]


class SetAside(TypedDict):
    count: int
    file: str
    rows: list[dict[str, Any]]
    """The first of them; none if the file is gone."""


class Stage(Entry):
    build_id: int
    kind: str
    """`source` or `model`."""
    version: str
    verified_by: str | None
    published: bool
    """Its rows are the ones that readers see now."""
    state: str | None
    """Of its partition today; None if the pipeline no longer has it."""
    run_id: str
    git_commit: str | None
    built_at: str
    seconds: float
    rows_in: int
    rows_out: int
    rows_dropped: int
    file: str
    sha256: str
    deliveries: list[dict[str, Any]]
    inputs: list[dict[str, Any]]
    checks: list[dict[str, Any]]
    set_aside: SetAside | None


def trace(archive: Archive, snapshot: Snapshot, table: str, build: Build) -> list[Link]:
    """Every build behind this one, and itself last. A model's own earlier days are not followed.

    Of builds with the same rows, the one that last verified them is taken: it has today's counts and inputs."""
    links: dict[int, Link] = {}
    level, followed = {build.id: (table, build)}, set[tuple[str, str, str, int | None]]()
    while level:
        reads = archive.reads(level)
        archive.builds(read.input_build_id for some in reads.values() for read in some)
        links |= {id_: Link(*named, reads[id_]) for id_, named in level.items()}
        newest, level = [links[id_] for id_ in level], {}
        for link in newest:
            for read in link.reads:
                key = read.table_name, read.role, read.digest, read.input_build_id
                if read.table_name != link.table and key not in followed:
                    followed.add(key)
                    for each in _builds_read(archive, link, read):
                        proof = _head_if_same_rows(snapshot, Link(read.table_name, each, [])).proof or each
                        level[proof.id] = read.table_name, proof
        level = {id_: named for id_, named in level.items() if id_ not in links}
    return _upstream_first(list(links.values()))


def _builds_read(archive: Archive, reader: Link, read: Lineage) -> list[Build]:
    if read.input_build_id or not (read.first_day and read.last_day):
        return archive.builds([read.input_build_id])
    # A build is published together with what it read. For one that was blocked, the digest tells.
    number, log = archive.log(reader.table).first_published.get(reader.build.id), archive.log(read.table_name)
    builds = archive.builds(log.proof_id(day, number) for day in Partition.days(read.first_day, read.last_day))
    return builds if digest_of_days(builds) == read.digest else []


def _upstream_first(links: Sequence[Link]) -> list[Link]:
    inputs: dict[str, dict[str, None]] = {}
    for link in links:
        inputs.setdefault(link.table, {}).update(dict.fromkeys(read.table_name for read in link.reads))
    order: dict[str, int] = {}
    # Not graphlib: builds of different ages may have read each other's tables.
    pending = [(links[0].table, False)]
    while pending:
        table, ready = pending.pop()
        if ready:
            order[table] = len(order)
        elif table in inputs:
            pending += [(table, True), *((name, False) for name in reversed(inputs.pop(table)))]
    return sorted(links, key=lambda link: (order[link.table], link is links[0], str(link.build.day), link.build.id))


def describe(workspace: Workspace, planner: Planner, archive: Archive, links: Sequence[Link]) -> Iterator[Stage]:
    heads = {link.build.id: _head_if_same_rows(planner.snapshot, link) for link in links}
    writers = {link.build.id: heads[link.build.id].build or link.build for link in links}
    judged = {id_: head.proof.id if head.proof else id_ for id_, head in heads.items()}
    checks, origins = (
        workspace.registry.checks(judged.values()),
        archive.origins(writer.id for writer in writers.values()),
    )
    deliveries = archive.deliveries(link.build.delivery_id for link in links if link.build.delivery_id)
    for table, build, reads in links:
        proof, writer = heads[build.id].proof, writers[build.id]
        origin = origins[writer.id]
        standing = planner.standings.get(table, {}).get(build.day)
        kept, received_at = deliveries[build.delivery_id] if build.delivery_id else (None, origin.built_at)
        yield Stage(
            table=table,
            partition=_iso(build.day),
            build_id=writer.id,
            kind="source" if kept else "model",
            version=writer.recipe.version,
            verified_by=proof.recipe.version if proof and proof.id > writer.id else None,
            published=proof is not None,
            state=standing.state.value if standing else None,
            run_id=writer.run_id,
            git_commit=origin.git_commit,
            built_at=timestamp(origin.built_at),
            seconds=writer.seconds,
            rows_in=build.rows_in,
            rows_out=build.file.rows,
            rows_dropped=build.rows_dropped,
            file=build.file.key,
            sha256=build.file.sha256,
            deliveries=[
                {"path": part.location, "sha256": part.sha256, "bytes": part.size, "kept_as": raw_key(part.sha256)}
                | {"received_at": timestamp(received_at)}
                for part in (kept.parts if kept else ())
            ],
            inputs=[_input(read) for read in reads],
            checks=[asdict(result) for result in checks.get(judged[build.id], ())],
            set_aside=_set_aside(workspace, build.companion) if kept and build.companion else None,
        )


def _head_if_same_rows(snapshot: Snapshot, link: Link) -> Head:
    facts = snapshot.tables.get(link.table)
    head = facts.heads.get(link.build.day, NOTHING) if facts else NOTHING
    return head if head.build and head.build.file == link.build.file else NOTHING


def _iso(day: Day) -> str | None:
    return day.isoformat() if day else None


def _input(read: Lineage) -> dict[str, Any]:
    days = {"first_day": _iso(read.first_day), "last_day": _iso(read.last_day)}
    sizes = {"partitions": read.partitions, "absent": read.absent, "rows": read.rows}
    return {"table": read.table_name, "role": read.role, **days, **sizes, "build_id": read.input_build_id}


def _set_aside(workspace: Workspace, file: BuildFile) -> SetAside:
    store, rows = workspace.context.store, []
    if store.sha256(file.key) == file.sha256:
        # Not the store's scratch folder: a reader may not write there.
        with tempfile.TemporaryDirectory(prefix="partita-") as scratch, connect(workspace.context, Path(scratch)) as db:
            found = db.sql(f"FROM {scan(store.local(file.key))} LIMIT {SET_ASIDE_ROWS}")
            rows = [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]
    return SetAside(count=file.rows, file=file.key, rows=rows)
