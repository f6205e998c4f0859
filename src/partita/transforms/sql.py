"""SQL models. One text serves every period, with its parameters in session variables."""

import re
from collections.abc import Sequence

import duckdb

from partita.core.build import Build
from partita.core.schema import Column, Columns
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.spec import PARAMETERS, SqlCode, Table
from partita.storage.periods import parameter_values
from partita.storage.session import DuckDBSession
from partita.transforms.failures import explain_sql_error
from partita.transforms.inputs import InputViews
from partita.transforms.output import write_output
from partita.transforms.short_windows import refuse_short_windows

_PIVOT = re.compile(rb"pivot(_wider)?\b", re.IGNORECASE)
_PARAMETER = re.compile(rf"\$({'|'.join(PARAMETERS)})\b".encode(), re.IGNORECASE)


class SqlModel:
    def __init__(self, table: Table, code: SqlCode, specs: Sequence[BuildSpec], session: DuckDBSession) -> None:
        self._table, self._code, self._session = table, code, session
        self._views = InputViews(session, specs, code.names_partition)
        self._text = _with_variables(code.text)
        self._variables = {match[1].decode().lower() for match in _find_tokens(code.text, _PARAMETER)}
        self._pivots = has_pivot(code.text)

    def build(self, spec: BuildSpec) -> Build:
        refuse_short_windows(spec.doubtful_windows, self._session)
        try:
            return write_output(self._table, spec, self._run, self._session)
        except duckdb.Error as error:
            raise (explain_sql_error(self._code, error) or error) from None

    def _run(self, spec: BuildSpec) -> tuple[str, Columns]:
        self._views.show(spec)
        if spec.period and self._variables:
            values = parameter_values(spec.period, self._session.timezone)
            for name in self._variables:
                self._session.db.execute(f"SET VARIABLE {identifier(name)} = {literal(values[name])}")
        text = _with_variables(spec.sql) if spec.sql else self._text
        if self._pivots:
            return self._run_pivot(text)
        return text, self._describe(text) if spec.sql else self._columns(spec)

    def _columns(self, spec: BuildSpec) -> Columns:
        known, inputs = self._session.model_columns, ((seen.table, seen.grain, seen.columns) for seen in spec.inputs)
        if (key := (self._text, *inputs)) not in known:
            known[key] = self._describe(self._text)
        return known[key]

    def _describe(self, select: str) -> Columns:
        """The columns with any repeated name intact, which a subquery would rename."""
        return tuple(Column(*row[:2]) for row in self._session.db.execute(f"DESCRIBE {select}").fetchall())

    def _run_pivot(self, text: str) -> tuple[str, Columns]:
        """A PIVOT's columns follow each period's data. COPY would not count its rows."""
        self._session.db.execute(f"CREATE OR REPLACE TEMP TABLE _partita_pivot AS {text}")
        names = self._session.db.sql(text).columns
        stored = self._describe("_partita_pivot")
        return "FROM _partita_pivot", tuple(Column(name, type_) for name, (_, type_) in zip(names, stored, strict=True))


def has_pivot(text: str) -> bool:
    return bool(_find_tokens(text, _PIVOT))


def _with_variables(text: str) -> str:
    """Left as a parameter, `$date` would be refused in GROUP BY, ORDER BY and PIVOT."""
    encoded = text.encode()
    for match in reversed(_find_tokens(text, _PARAMETER)):
        encoded = encoded[: match.start()] + b"getvariable('%b')" % match[1].lower() + encoded[match.end() :]
    return encoded.decode()


def _find_tokens(text: str, pattern: re.Pattern[bytes]) -> list[re.Match[bytes]]:
    """Matches outside strings, quoted names and comments. DuckDB's offsets count bytes."""
    encoded = text.encode()
    return [match for offset, _ in duckdb.tokenize(text) if (match := pattern.match(encoded, offset))]
