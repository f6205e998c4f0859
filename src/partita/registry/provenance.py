"""What a registry knows of the publications, runs and files that stores and targets name."""

from collections.abc import Collection
from datetime import UTC, datetime

from sqlalchemy import func, select

from partita.core.delivery import parse_parts
from partita.registry import rows
from partita.registry.reader import Registry
from partita.registry.rows import BUILD, CLOSURE, DELIVERY, HEAD, PUBLICATION, RUN
from partita.storage.store import raw_key


def publisher(registry: Registry, number: int) -> str:
    """The id of the run that made a publication; empty if there is none of that number."""
    # The first run to end on a number is the one that made it.
    query = select(RUN.c.run_id).filter_by(pipeline=registry.pipeline, number=number).order_by(RUN.c.id).limit(1)
    with registry.database.reading() as connection:
        return (connection.scalar(query) or "") if number else ""


def has_runs(registry: Registry, run_ids: Collection[str]) -> bool:
    query = select(RUN.c.run_id).where(RUN.c.pipeline == registry.pipeline)
    with registry.database.reading() as connection:
        return all(
            set(batch) <= set(connection.scalars(query.where(RUN.c.run_id.in_(batch))))
            for batch in rows.in_batches(set(run_ids))
        )


def close_times(registry: Registry) -> list[str]:
    query = select(CLOSURE.c.created_at).filter_by(pipeline=registry.pipeline, action="close").order_by(CLOSURE.c.id)
    with registry.database.reading() as connection:
        return [moment.astimezone(UTC).isoformat(timespec="microseconds") for moment in connection.scalars(query)]


def idle_since(registry: Registry) -> float:
    """When its newest run ended, in epoch seconds: 0 with no run, and now if that run crashed or goes on."""
    query = select(RUN.c.ended_at).where(RUN.c.pipeline == registry.pipeline).order_by(RUN.c.id.desc()).limit(1)
    with registry.database.reading() as connection:
        last = connection.execute(query).first()
    return (last.ended_at or datetime.now(UTC)).timestamp() if last else 0


def newest_keys(registry: Registry) -> list[str]:
    """The files of the newest build that is published."""
    heads = HEAD.join(PUBLICATION, HEAD.c.publication_id == PUBLICATION.c.id)
    query = select(func.max(PUBLICATION.c.build_id)).select_from(heads).where(HEAD.c.pipeline == registry.pipeline)
    with registry.database.reading() as connection:
        builds = rows.read_builds_by_id(connection, [connection.scalar(query)]).values()
    return [key for build in builds for key in build.file.keys]


def known_keys(registry: Registry) -> set[str]:
    """Every file of the store that a build or a delivery of this pipeline names."""
    delivered = select(DELIVERY.c.parts_json).where(DELIVERY.c.pipeline == registry.pipeline)
    with registry.database.reading() as connection:
        builds = rows.read_builds(connection, BUILD.c.pipeline == registry.pipeline).values()
        keys = {key for build in builds for key in build.keys}
        for parts in connection.scalars(delivered):
            keys.update(raw_key(part.sha256) for part in parse_parts(parts))
    return keys
