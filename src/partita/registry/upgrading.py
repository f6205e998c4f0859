"""Creates or upgrades the registry on first use."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from partita.errors import UsageError
from partita.registry.connection import Database

if TYPE_CHECKING:
    from alembic.config import Config

REVISION = "0001"
"""The newest migration. Knowing it spares every command the import of Alembic."""
REVISION_TABLE = "partita_revision"
_MIGRATION_LOCK = 0x7061727469746100


def upgrade(database: Database) -> None:
    with database.reading() as connection:
        found = _revision(connection)
    if found == REVISION:
        return
    if found and found > REVISION:
        raise UsageError(f"the registry has format {found}, and this partita knows {REVISION}", "Upgrade partita.")
    from alembic import command

    with database.without_foreign_keys(), database.writing() as connection:
        if not database.is_sqlite:
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
        command.upgrade(alembic_config(connection), "head")


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "partita:migrations")
    return config


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(REVISION_TABLE):
        return None
    found: str | None = connection.scalar(text(f"SELECT version_num FROM {REVISION_TABLE}"))
    return found
