"""Which periods were published as partial, and which run found each whole."""

from sqlalchemy import Connection, select, true

from partita.core.outcome import PublishedEntry
from partita.core.partition import Partition, is_public
from partita.core.period import key_text
from partita.registry.reader import Registry
from partita.registry.rows import BUILD, HEAD, PUBLICATION, AnyRow


def published_as_partial(registry: Registry) -> set[Partition]:
    """Those that no run has found whole since."""
    own = PUBLICATION.c
    query = select(own.table_name, own.day).join_from(HEAD, PUBLICATION, own.id == HEAD.c.publication_id)
    query = query.where(HEAD.c.pipeline == registry.pipeline, own.partial == true())
    with registry.database.reading() as connection:
        return set(map(Partition._make, connection.execute(query)))


def builds_left_partial(registry: Registry) -> set[int]:
    """The ids of the builds that were partial when they were last published."""
    own = PUBLICATION.c
    ever = select(own.build_id).where(own.pipeline == registry.pipeline, own.partial == true())
    query = select(own.build_id, own.partial).where(own.build_id.in_(ever.correlate(None))).order_by(own.id)
    with registry.database.reading() as connection:
        last = {row.build_id: row.partial for row in connection.execute(query)}
    return {build_id for build_id, is_partial in last.items() if is_partial}


def completed_by(connection: Connection, run: AnyRow) -> list[PublishedEntry]:
    """Those whose rows stayed the same. `run` is a row of its table."""
    own, before = PUBLICATION.c, PUBLICATION.alias()
    query = select(own.table_name, own.day, BUILD.c.version, BUILD.c.rows_out)
    query = query.join_from(PUBLICATION, before, before.c.id == own.previous_id).join(BUILD, BUILD.c.id == own.build_id)
    query = query.where(own.pipeline == run.pipeline, own.run_id == run.run_id, own.number == run.number)
    query = query.where(own.created_at >= run.started_at, own.build_id == before.c.build_id)
    return [
        PublishedEntry(table=name, partition=key_text(period), version=version, rows=rows)
        for name, period, version, rows in connection.execute(query.where(before.c.partial == true(), ~own.partial))
        if is_public(name)
    ]
