"""Which files of the store the registry still needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, or_, select, union, update

from partita.core.branch import Branch
from partita.core.build import Build
from partita.core.delivery import parse_parts
from partita.registry import rows
from partita.registry.branches import builds_of
from partita.registry.reader import Registry
from partita.registry.rows import BUILD, DELIVERY, FAILURE, HEAD, PUBLICATION
from partita.registry.writer import Writer
from partita.storage.store import raw_key


@dataclass(frozen=True)
class Retention:
    needed: set[str]
    """Keys."""
    expired: list[int]
    """The builds that lose a file."""


def read_retention(
    writer: Writer, since: datetime | None, also_needed: set[str], branches: Sequence[Branch]
) -> Retention:
    """Needed is what is published, was published after `since` (None: ever) or was made since, and what a branch
    shows, each with its raw; and each day's newest delivery. So is all that other pipelines name: a renamed one shares
    its store."""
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
    is_seen = DELIVERY.c.branch_id.is_(None) | DELIVERY.c.branch_id.in_([branch.id for branch in branches])
    newest = select(func.max(DELIVERY.c.id)).where(is_seen).correlate(None)
    newest = newest.group_by(*DELIVERY.c["pipeline", "table_name", "day", "branch_id"])
    kept = or_(
        DELIVERY.c.id.in_(newest),
        DELIVERY.c.id.in_(newest.where(DELIVERY.c.digest != "")),
        DELIVERY.c.id.in_(select(BUILD.c.delivery_id).where(wanted)),
        DELIVERY.c.pipeline != pipeline,
        *([DELIVERY.c.received_at > since] if since else []),
    )
    with writer.registry.database.reading() as connection:
        shown = [build for branch in branches for build in _shown_by(writer.registry, branch)]
        builds = [*rows.read_builds(connection, wanted).values(), *shown]
        needed = also_needed | {key for build in builds for key in (build.file.key, *build.keys)}
        behind = rows.in_batches({build.delivery_id for build in shown if build.delivery_id})
        for condition in (kept, *map(DELIVERY.c.id.in_, behind)):
            for parts in connection.scalars(select(DELIVERY.c.parts_json).where(condition)):
                needed.update(raw_key(part.sha256) for part in parse_parts(parts))
        own = select(BUILD.c.id, BUILD.c.file_key).where(BUILD.c.pipeline == pipeline, ~BUILD.c.collected)
        return Retention(needed, [id_ for id_, key in connection.execute(own) if key not in needed])


def _shown_by(registry: Registry, branch: Branch) -> Iterator[Build]:
    yield from builds_of(branch)
    for heads in registry.heads(branch.base)[1].values():
        yield from (head.latest for head in heads.values() if head.latest)


def mark_collected(writer: Writer, build_ids: list[int]) -> None:
    with writer.transaction() as connection:
        for batch in rows.in_batches(build_ids):
            connection.execute(update(BUILD).where(BUILD.c.id.in_(batch)).values(collected=True))
