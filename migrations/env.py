"""Runs within the transaction of the connection that `partita.registry.migrate` passes in."""

from alembic import context

from partita.registry.migrate import REVISION_TABLE
from partita.registry.tables import Row

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Row.metadata,
    version_table=REVISION_TABLE,
    render_as_batch=True,
    # The database may hold other programs' tables.
    include_name=lambda name, kind, parents: kind != "table" or name in Row.metadata.tables,
)
context.run_migrations()
