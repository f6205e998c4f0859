"""Reaching the database, and reporting its faults without its password."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from partita.core.errors import PartitaError, TransientError, UsageError
from partita.core.redaction import redact
from partita.pipeline.environment import expand, expand_url

_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(?P<rest>(?P<authority>[^/]*)(?P<database>[^?]*).*)", re.DOTALL)
_DEFAULTS = {"connect_timeout": 10, "application_name": "partita", "keepalives_idle": 60}
_TRANSIENT_STATES = ("08", "40", "53300", "55P03", "57P")
# libpq gives no SQLSTATE for a failure to connect.
_LASTING_REFUSAL = re.compile(r"authentication failed|no password supplied|does not exist|pg_hba\.conf|invalid ")
_REMEDIES = {
    "0A000": "Drop what depends on the column, run again, and create it anew.",
    "2BP01": "Drop what depends on it, run again, and create it anew.",
    "23": "Change or drop that constraint, or correct the data, and run again.",
    "42501": "Grant that right to the target's role, and run again.",
    "55P03": "End the long transaction that holds the table, and run again.",
}


class Database:
    """One open transaction."""

    def __init__(self, connection: psycopg.Connection[Any], schema: str) -> None:
        self.connection, self.schema = connection, schema

    def name(self, relation: str) -> sql.Identifier:
        return sql.Identifier(self.schema, relation)

    def run(self, template: str, *parts: object) -> psycopg.Cursor[Any]:
        """Fill each `{}` with a composed part, or with any other value as a literal.

        Nothing is bound as a parameter, as psycopg would then take a `%` in a name for a placeholder.
        """
        return self.connection.execute(sql.SQL(template).format(*parts))

    def value(self, template: str, *parts: object) -> Any:
        [(value,)] = self.run(template, *parts).fetchall()
        return value


def listed(parts: Iterable[sql.Composable], separator: str = ", ") -> sql.Composed:
    return sql.SQL(separator).join(parts)


@contextmanager
def transaction(template: str, schema: str) -> Iterator[Database]:
    """Commits at the end, and rolls back on any error."""
    options = _options(template)
    try:
        # No prepared statements and no session state, so that a pooler in transaction mode works.
        with psycopg.connect(**options, prepare_threshold=None) as connection:
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            yield Database(connection, schema)
    except psycopg.Error as error:
        raise _explained(error, f"postgres target {schema}") from None


def _options(template: str) -> dict[str, Any]:
    # A variable may hold the password encoded, or as it is for a source.
    for url in (expand(template), expand_url(template)):
        match = _URL.fullmatch(url.strip())
        # libpq would take the tail of a password with a bare @ or / for a host or port, and print it.
        if match and match["authority"].count("@") <= 1 and "@" not in match["database"]:
            with suppress(psycopg.ProgrammingError, UnicodeError):
                return _DEFAULTS | conninfo_to_dict(f"postgresql://{match['rest']}") | {"client_encoding": "UTF8"}
    raise UsageError(
        "the postgres target's `database` is not a valid URL",
        "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with @, / and % in the password as %40, %2F and %25.",
        "pipeline.yaml",
    ) from None


def _explained(error: psycopg.Error, where: str) -> PartitaError:
    state, facts = error.sqlstate, error.diag
    if state is None:
        cause = " ".join(str(error).split())
        transient = isinstance(error, psycopg.OperationalError) and not _LASTING_REFUSAL.search(cause)
        remedy = "Check that the server is up and that `database` is right, then run again."
    else:
        details = (facts.message_primary, facts.message_detail, facts.context)
        cause = redact("; ".join(" ".join(text.split()) for text in details if text))[:600]
        transient = state.startswith(_TRANSIENT_STATES)
        remedy = _REMEDIES.get(state) or _REMEDIES.get(state[:2], "The next run tries the load again.")
    return (TransientError if transient else PartitaError)(cause, remedy, where)
