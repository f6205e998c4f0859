"""Send a source's statements, and stage each answer with its exact values."""

from typing import NamedTuple

import sqlalchemy as sa

from partita.core.errors import PartitaError, is_transient
from partita.core.sql import identifier
from partita.jobs import FetchJob
from partita.pipeline.settings import SourceSettings
from partita.sources.database import connections, mysql
from partita.sources.database.queries import Query, Statement
from partita.sources.database.values import as_declared
from partita.sources.remote.answers import Rows, declared_types, delivered_name, with_comma
from partita.sources.remote.staging import stage_rows
from partita.storage.session import DuckDBSession

INSTANT = "TIMESTAMP WITH TIME ZONE"


def location_of(source: SourceSettings) -> str:
    return f"table {source.table}" if source.table else "query"


class Found(NamedTuple):
    name: str
    type: str | None


class Reader:
    def __init__(
        self, job: FetchJob, source: SourceSettings, connection: sa.Connection, session: DuckDBSession
    ) -> None:
        self.source, self.connection, self.zone = source, connection, job.context.timezone
        self._job, self._session = job, session
        self.query = Query(source, connection.dialect, self.zone)
        self.dialect = "sqlite" if self.query.is_sqlite else "mysql" if self.query.is_mysql else "postgres"
        self.blanked: list[str] = []
        """Columns that are read as NULL, in answers that are only compared."""
        self.clock = mysql.Clock(connection, self.zone) if self.query.is_mysql and self._computes() else None

    def read(self, statement: Statement, extra_seconds: float = 0) -> Rows:
        source = self.source.model_copy(update={"timeout_seconds": self.source.timeout_seconds + extra_seconds})
        exact = mysql.Exact(statement, {})
        if self.query.is_mysql and self.query.is_select:
            shown_in = self.clock.default if self.clock and not self.query.is_bounded else None
            exact = mysql.exact(self.connection, self.query, statement, self._wants_instant, shown_in)
        with connections.run(self.connection, exact.statement, self.zone, source) as answer:
            if self.query.is_mysql and not self.query.is_select:
                self._refuse_inexact(answer)
            names = answer.names
            fetch = as_declared(answer, self.connection, source, exact.singles)
            staged = stage_rows(self._session, names, fetch, answer.types | exact.types, with_comma(source, names))
        blanks = ", ".join(f"CASE WHEN false THEN {name} END AS {name}" for name in map(identifier, self.blanked))
        select = f"SELECT * REPLACE ({blanks}) FROM ({staged.select})" if blanks else staged.select
        return Rows(self._session, select, names, location_of(self.source), source, staged.printed)

    def find(self, declared: str) -> Found:
        """A column's name and type in the database, at the cost of no scan."""
        columns = self.columns()
        name = delivered_name(self.source, declared, list(columns), location_of(self.source))
        return Found(name, columns[name])

    def columns(self) -> dict[str, str | None]:
        probe = self.query.statement(self._job.periods[0], self._job.periods[0]).where(Statement("1 = 0"))
        with connections.run(self.connection, probe, self.zone, self.source) as answer:
            return {name: answer.types.get(name) for name in answer.names}

    def other(self, query: str) -> Query:
        source = self.source.model_copy(update={"query": query})
        return Query(source, self.connection.dialect, self.zone)

    def is_valid(self, query: str) -> bool:
        statement = self.other(query).statement()
        try:
            with connections.run(self.connection, statement, self.zone, self.source):
                return True
        except sa.exc.StatementError as error:
            if is_transient(connections.explain(error)):
                raise
            return False

    def _computes(self) -> bool:
        """A stored table has the same values in any zone. A query or a view may take the day of a TIMESTAMP."""
        schema, _, name = (self.source.table or "").replace('"', "").rpartition(".")
        return not name or name in sa.inspect(self.connection).get_view_names(schema or None)

    def _wants_instant(self, name: str) -> bool:
        """A MySQL TIMESTAMP that is declared with no zone is read as the server shows it."""
        return declared_types(self.source, [name]).get(name, INSTANT) == INSTANT

    def _refuse_inexact(self, answer: connections.Answer) -> None:
        for name, type_ in declared_types(self.source, answer.names).items():
            if type_ == INSTANT and answer.codes[name] == mysql.TIMESTAMP:
                remedy = "Read it with a SELECT, or have it returned as text with its offset."
                raise PartitaError(f"{name} is a TIMESTAMP, which this statement gives without its zone", remedy)
            if name in mysql.rounded_floats(answer.description):
                remedy = "Read it with a SELECT, or have it returned as a DOUBLE or DECIMAL."
                raise PartitaError(f"{name} is a FLOAT, which this statement rounds to six digits", remedy)
