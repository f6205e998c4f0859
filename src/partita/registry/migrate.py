"""Creates or upgrades the registry on first use."""

from typing import TYPE_CHECKING

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, text

from partita.core.errors import UsageError
from partita.core.location import REGISTRY_VARIABLE
from partita.registry.connection import Database
from partita.registry.tables import Row

if TYPE_CHECKING:
    from alembic.config import Config

REVISION = "0006"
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
    with database.without_foreign_keys(), database.writing() as connection:
        if not database.is_sqlite:
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
        if _revision(connection) is None:
            _require_room(database, connection)
            _create(connection)
        else:
            from alembic import command

            command.upgrade(alembic_config(connection), "head")


def _create(connection: Connection) -> None:
    """What the migrations would end in, as a test shows. Running them would add half a second to a first run."""
    revision = Table(REVISION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
    Row.metadata.create_all(connection, checkfirst=False)
    revision.create(connection, checkfirst=True)
    connection.execute(revision.insert().values(version_num=REVISION))


def _require_room(database: Database, connection: Connection) -> None:
    """Refuse to create a registry that could not work."""
    remedy = f"Give the registry a database of its own in {REGISTRY_VARIABLE}"
    encoding = "UTF8" if database.is_sqlite else connection.scalar(text("SHOW server_encoding"))
    if encoding not in ("UTF8", "SQL_ASCII"):
        cause = f"the registry's database has the encoding {encoding}, which cannot store all text"
        raise UsageError(cause, f"{remedy}, created with ENCODING 'UTF8'.")
    inspector = inspect(connection)
    if taken := [name for name in Row.metadata.tables if inspector.has_table(name, inspector.default_schema_name)]:
        schema = ", or create a schema `registry` and add ?options=-csearch_path=registry to the URL"
        cause = f"the registry cannot be created, as its database already has a table named {', '.join(taken)}"
        raise UsageError(cause, f"{remedy}{'' if database.is_sqlite else schema}.")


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
