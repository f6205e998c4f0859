"""Runs within the transaction of the connection that `partita.registry.upgrading` passes in."""

from alembic import context

from partita.registry.tables import Row
from partita.registry.upgrading import REVISION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Row.metadata,
    version_table=REVISION_TABLE,
    render_as_batch=True,
    # The database may hold other programs' tables.
    include_name=lambda name, kind, parents: kind != "table" or name in Row.metadata.tables,
)
context.run_migrations()
