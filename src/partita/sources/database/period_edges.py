"""Whether a query's own bounds give the whole of a period, told from the rows of rewritten queries."""

import sqlalchemy as sa

from partita.core.errors import PartitaError, is_transient
from partita.core.period import Period
from partita.sources.database import connections, date_keys
from partita.sources.database.bounds import (
    respelled,
    widened,
    with_exact_end,
    with_own_start,
)
from partita.sources.database.reader import Reader
from partita.sources.remote.answers import Rows


def check_forms(reader: Reader, period: Period) -> None:
    for name, query in date_keys.sample_queries(reader.query.text, reader.dialect).items():
        statement = reader.other(query).statement(period, period)
        try:
            with connections.run(reader.connection, statement, reader.zone, reader.source) as answer:
                values = [value for (value,) in answer.fetch(date_keys.SAMPLE_ROWS)]
            date_keys.check_form(name, values, reader.dialect)
        except sa.exc.StatementError as error:
            if is_transient(connections.explain(error)):
                raise


def read_whole(reader: Reader, period: Period) -> Rows:
    """`month = :start` gives a whole month, and `day = :start` only its first day. The rows tell them apart."""
    rows, query = reader.read(reader.query.statement(period, period)), reader.query.text
    dates = [name for name, type_ in rows.types().items() if type_ == "DATE"]
    found = widened(query, reader.dialect, period.grain, dates)
    if found and _differs(reader, rows, found[1], period):
        value, unit = found[0], "instant" if period.first_day == period.last_day else "day"
        raise PartitaError(
            f"`{value} = :start` gives only the first {unit} of the {period.grain}, and there are later rows",
            f"Write `{value} >= :start and {value} < :end`. "
            f"If only the first {unit} is meant, write `{value} between :start and :start`.",
        )
    found = with_exact_end(query, reader.dialect, period.grain)
    if found and _differs(reader, rows, found[1], period):
        cause = f"the query's end for {found[0]} is not quite that of the {period.grain}, and rows lie in between"
        raise PartitaError(cause, f"Write `{found[0]} >= :start and {found[0]} < :end`.")
    found = with_own_start(query, reader.dialect, period.grain)
    if found and _differs(reader, rows, found[1], period):
        value, grain = found[0], period.grain
        raise PartitaError(
            f"a row whose {value} is the start of its {grain} would be filed under the {grain} before",
            f"Write `{value} >= :start and {value} < :end`. "
            f"If {value} marks the end of what a row measures, write `not {value} <= :start and {value} <= :end`.",
        )
    return rows


def _differs(reader: Reader, rows: Rows, rewritten: str, period: Period) -> bool:
    def sums(query: str) -> list[int | None]:
        return reader.read(reader.other(query).statement(period, period)).sums()

    try:
        if (other := sums(rewritten)) == rows.sums():
            return False
        own = sums(unchanged := respelled(reader.query.text, reader.dialect))
        # A column such as `now()` differs in any two answers.
        return other[0] != own[0] or (other != own and sums(unchanged) == own)
    except sa.exc.StatementError as error:
        if is_transient(connections.explain(error)):
            raise
        return False  # The rewritten query is not the user's fault.
