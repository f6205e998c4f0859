"""Which files of the store the registry still needs."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, or_, select, union, update

from partita.core.delivery import parse_parts
from partita.registry import rows
from partita.registry.rows import BUILD, DELIVERY, FAILURE, HEAD, PUBLICATION
from partita.registry.writer import Writer
from partita.storage.store import raw_key


@dataclass(frozen=True)
class Retention:
    needed: set[str]
    """Keys."""
    expired: list[int]
    """The builds that lose a file."""


def read_retention(writer: Writer, since: datetime | None, also_needed: set[str]) -> Retention:
    """Needed is what is published, was published after `since` (None: ever) or was made since, with its raw, and
    each day's newest delivery. So is all that other pipelines name: a renamed one shares its store."""
    pipeline = writer.registry.pipeline
    replaced = PUBLICATION.alias()
    recent = select(replaced.c.previous_id).where(replaced.c.created_at > since) if since else select(replaced.c.id)
    in_reach = or_(PUBLICATION.c.id.in_(select(HEAD.c.publication_id)), PUBLICATION.c.id.in_(recent))
    pointed_at = [select(PUBLICATION.c[name]).where(in_reach) for name in ("build_id", "proof_id")]
    wanted = or_(
        BUILD.c.id.in_(union(*pointed_at, select(FAILURE.c.build_id))),
        BUILD.c.pipeline != pipeline,
        *([BUILD.c.created_at > since] if since else []),
    )
    newest = select(func.max(DELIVERY.c.id)).group_by(*DELIVERY.c["pipeline", "table_name", "day"]).correlate(None)
    kept = or_(
        DELIVERY.c.id.in_(newest),
        DELIVERY.c.id.in_(newest.where(DELIVERY.c.digest != "")),
        DELIVERY.c.id.in_(select(BUILD.c.delivery_id).where(wanted)),
        DELIVERY.c.pipeline != pipeline,
        *([DELIVERY.c.received_at > since] if since else []),
    )
    with writer.registry.database.reading() as connection:
        builds = rows.read_builds(connection, wanted).values()
        needed = also_needed | {file.key for build in builds for file in build.files}
        for parts in connection.scalars(select(DELIVERY.c.parts_json).where(kept)):
            needed.update(raw_key(part.sha256) for part in parse_parts(parts))
        own = select(BUILD.c.id, BUILD.c.file_key).where(BUILD.c.pipeline == pipeline, ~BUILD.c.collected)
        return Retention(needed, [id_ for id_, key in connection.execute(own) if key not in needed])


def mark_collected(writer: Writer, build_ids: list[int]) -> None:
    with writer.transaction() as connection:
        for batch in rows.in_batches(build_ids):
            connection.execute(update(BUILD).where(BUILD.c.id.in_(batch)).values(collected=True))
