"""Follows a build back to its deliveries by what the registry recorded, whatever today's graph is."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple, TypedDict

from partita.core.build import Build, BuildFile, digest_of_builds
from partita.core.partition import Entry, public_name
from partita.core.period import in_order, key_text
from partita.core.snapshot import UNPUBLISHED, Head, Snapshot
from partita.planning.state import State
from partita.registry.history import timestamp
from partita.registry.lineage import Archive
from partita.registry.writer import Lineage
from partita.storage.relations import scan
from partita.storage.session import open_reader
from partita.storage.store import raw_key
from partita.workspace.workspace import Workspace

REJECTED_ROWS_SHOWN = 1_000


class Link(NamedTuple):
    table: str
    build: Build
    """The newest build that gave the rows. It has today's counts and inputs."""
    reads: list[Lineage]
    writer: Build
    """The build that a reader was given, or that wrote the file."""


class Rejects(TypedDict):
    count: int
    file: str
    rows: list[dict[str, Any]]
    """The first of them; none if the file is gone."""


class LineageStage(Entry):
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
    files: list[str]
    deliveries: list[dict[str, Any]]
    inputs: list[dict[str, Any]]
    checks: list[dict[str, Any]]
    set_aside: Rejects | None


def trace(archive: Archive, snapshot: Snapshot, table: str, build: Build) -> list[Link]:
    """Every build behind this one, and itself last. A model's own earlier partitions are not followed."""
    links: dict[int, Link] = {}
    level = {build.id: Link(table, build, [], _head_with(snapshot, table, build).build or build)}
    followed = set[tuple[str, str, str, int | None]]()
    while level:
        reads = archive.reads(level)
        archive.builds(read.input_build_id for some in reads.values() for read in some)
        links |= {id_: link._replace(reads=reads[id_]) for id_, link in level.items()}
        newest, level = [links[id_] for id_ in level], {}
        for link in newest:
            for read in link.reads:
                key = read.table_name, read.role, read.digest, read.input_build_id
                if read.table_name != link.table and key not in followed:
                    followed.add(key)
                    for each in _builds_read(archive, snapshot, link, read):
                        latest = _head_with(snapshot, read.table_name, each).latest or each
                        level[latest.id] = Link(read.table_name, latest, [], each)
        level = {id_: link for id_, link in level.items() if id_ not in links}
    return _upstream_first(list(links.values()))


def _builds_read(archive: Archive, snapshot: Snapshot, reader: Link, read: Lineage) -> list[Build]:
    if read.input_build_id or not (read.first_day and read.last_day):
        return archive.builds([read.input_build_id])
    # A build is published together with what it read. For one that was blocked, the digest tells.
    number, log = archive.log(reader.table).first_published.get(reader.build.id), archive.log(read.table_name)
    builds = archive.builds(
        log.proof_id(day, number) for day in in_order(log.pointers) if day and read.first_day <= day <= read.last_day
    )
    if digest_of_builds(builds) != read.digest and read.table_name in snapshot.tables:
        # A branch has no publications.
        shown = snapshot.tables[read.table_name].published()
        builds = [shown[key] for key in in_order(shown) if key and read.first_day <= key <= read.last_day]
    return builds if digest_of_builds(builds) == read.digest else []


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
    return sorted(links, key=lambda link: (order[link.table], link is links[0], link.build.period or (), link.build.id))


def describe(workspace: Workspace, state: State, archive: Archive, links: Sequence[Link]) -> Iterator[LineageStage]:
    heads = {link.build.id: _head_with(state.snapshot, link.table, link.build) for link in links}
    checked = {id_: head.latest.id if head.latest else id_ for id_, head in heads.items()}
    checks, origins = (
        workspace.registry.checks(checked.values()),
        archive.origins(link.writer.id for link in links),
    )
    deliveries = archive.deliveries(link.build.delivery_id for link in links if link.build.delivery_id)
    for table, build, reads, writer in links:
        latest = heads[build.id].latest
        origin = origins[writer.id]
        status = state.statuses(table).get(build.period) if table in state.pipeline.tables else None
        kept, received_at = deliveries[build.delivery_id] if build.delivery_id else (None, origin.built_at)
        yield LineageStage(
            table=public_name(table),
            partition=key_text(build.period),
            build_id=writer.id,
            kind="source" if kept else "model",
            version=writer.version,
            verified_by=latest.version if latest and latest.id > writer.id else None,
            published=latest is not None,
            state=status.state.value if status else None,
            run_id=writer.run_id,
            git_commit=origin.git_commit,
            built_at=timestamp(origin.built_at),
            seconds=writer.seconds,
            rows_in=build.rows_in,
            rows_out=build.file.rows,
            rows_dropped=build.rows_dropped,
            file=build.file.key,
            sha256=build.file.sha256,
            files=build.file.keys,
            deliveries=[
                {"path": part.location, "sha256": part.sha256, "bytes": part.size, "kept_as": raw_key(part.sha256)}
                | {"received_at": timestamp(received_at)}
                for part in (kept.parts if kept else ())
            ],
            inputs=[_input(read) for read in reads],
            checks=[asdict(result) for result in checks.get(checked[build.id], ())],
            set_aside=_rejects(workspace, build.source.rejects) if build.source.rejects else None,
        )


def _head_with(snapshot: Snapshot, table: str, build: Build) -> Head:
    """The partition's head, if it has this build's rows."""
    head = snapshot.tables[table].head(build.period) if table in snapshot.tables else UNPUBLISHED
    return head if head.build and head.build.file == build.file else UNPUBLISHED


def _input(read: Lineage) -> dict[str, Any]:
    days = {"first_day": key_text(read.first_day), "last_day": key_text(read.last_day)}
    sizes = {"partitions": read.partitions, "absent": read.absent, "rows": read.rows}
    return {"table": public_name(read.table_name), "role": read.role, **days, **sizes, "build_id": read.input_build_id}


def _rejects(workspace: Workspace, file: BuildFile) -> Rejects:
    store, rows = workspace.context.store, []
    if store.sha256(file.key) == file.sha256:
        with open_reader(workspace.context) as session:
            found = session.db.sql(f"FROM {scan(store.local(file.key))} LIMIT {REJECTED_ROWS_SHOWN}")
            rows = [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]
    return Rejects(count=file.rows, file=file.key, rows=rows)
