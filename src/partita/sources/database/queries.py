"""The SQL that is sent to a source's database."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import sqlalchemy as sa

from partita.core.period import PartitionKey, Period
from partita.pipeline.settings import SourceSettings

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
      | \b[eE]'(?:[^'\\]|\\.)*' | '[^']*' | "[^"]*" | `[^`]*` | (?P<tag>\$\w*\$).*?(?P=tag)
      | :: | (?P<bound>:(?:start|end)\b) | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_MYSQL_TOKEN = re.compile(
    r"""(?P<comment>(?:--(?=\s)|\#)[^\n]*|/\*.*?\*/)
      | '(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*" | `[^`]*` | (?P<bound>:(?:start|end)\b) | \w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|([^.]+)')
_MOST_SPANS = 50
OFFSET_MARGIN_DAYS = 2
"""How far the date written in a text can be from its day in another zone: offsets span 26 hours."""

Span = tuple[date, date]
"""A first and a last day."""


@dataclass(frozen=True)
class Statement:
    sql: str
    """As `sqlalchemy.text` takes it: a colon that starts no parameter is escaped."""
    values: dict[str, Any] = field(default_factory=dict)

    def where(self, condition: "Statement | None") -> "Statement":
        if condition is None:
            return self
        return Statement(
            f"SELECT * FROM ({self.sql}\n) delivered WHERE {condition.sql}", self.values | condition.values
        )


class Query:
    """A source's `table` or `query`, for one kind of database."""

    def __init__(self, source: SourceSettings, dialect: sa.Dialect, timezone: str) -> None:
        self._dialect, self._timezone = dialect, timezone
        text = source.query or f"SELECT * FROM {self._table_name(source.table or '')}"
        self.is_mysql = dialect.name in ("mysql", "mariadb")
        tokens = (_MYSQL_TOKEN if self.is_mysql else _TOKEN).finditer(text)
        self._tokens = [token for token in tokens if not token["comment"]]
        while self._tokens and self._tokens[-1][0] == ";":
            self._tokens.pop()
        self.text = text[: self._tokens[-1].end() if self._tokens else 0]
        """Without what follows the statement: a parser takes a comment after a semicolon for a second one."""
        self.is_bounded = any(token["bound"] for token in self._tokens)
        self.is_sqlite = dialect.name == "sqlite"
        self.is_select = bool(self._tokens) and self._tokens[0][0].lower() in ("select", "with", "(", "table")
        self.is_grouped = any(token[0].lower() == "group" for token in self._tokens)
        """If so, a row of another day may sum a part of that day, and match none of its rows."""
        self.is_postgres = dialect.name == "postgresql"
        self.can_narrow = self.is_sqlite or self.is_postgres
        """Whether any query can be put in a subquery and filtered."""

    def statement(self, first: PartitionKey = None, last: PartitionKey = None) -> Statement:
        pieces, position = [], 0
        for token in self._tokens:
            if token["bound"]:
                # The space keeps SQLAlchemy from misreading `:start::date`.
                pieces += [_escaped(self.text[position : token.start()]), f" {token[0]} "]
                position = token.end()
        sql = "".join(pieces) + _escaped(self.text[position:])
        if first is None or last is None:
            return Statement(sql)
        start, end = first.bounds(self._timezone)[0], last.bounds(self._timezone)[1]
        # SQLite compares text, and a bare date sorts just before every way of writing that day's times.
        return Statement(
            sql,
            {"start": str(start.date()), "end": str(end.date())} if self.is_sqlite else {"start": start, "end": end},
        )

    def within(self, column: str, type_: str | None, spans: Sequence[Span]) -> Statement | None:
        """A condition that spares the transfer of rows that are surely outside these days. It lets through every
        row whose date is NULL or not plainly readable."""
        name = self.column_name(column)
        if self.is_sqlite:
            return self._text_within(name, spans)
        if type_ not in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
            return None
        ranges, values = [f"{name} IS NULL"], {}
        for number, (first_day, last_day) in enumerate(spans):
            values[f"from_{number}"] = Period(first_day).bounds(self._timezone)[0]
            values[f"to_{number}"] = Period(last_day).bounds(self._timezone)[1]
            ranges.append(f"{name} >= :from_{number} AND {name} < :to_{number}")
        return Statement(" OR ".join(ranges), values)

    def _text_within(self, name: str, spans: Sequence[Span]) -> Statement:
        written = f"substr({name}, 1, 10)"
        # The modifier makes SQLite turn 30 February into a day of March.
        ranges, values = [f"{written} IS NULL", f"date({written}, '+0 days') IS NOT {written}"], {}
        for number, (first_day, last_day) in enumerate(spans):
            values[f"from_{number}"] = str(first_day - timedelta(OFFSET_MARGIN_DAYS))
            values[f"to_{number}"] = str(last_day + timedelta(OFFSET_MARGIN_DAYS))
            ranges.append(f"{written} BETWEEN :from_{number} AND :to_{number}")
        return Statement(" OR ".join(ranges), values)

    def _table_name(self, table: str) -> str:
        return ".".join(self._quoted(bare or quoted.replace('""', '"')) for quoted, bare in _NAME_PART.findall(table))

    def column_name(self, column: str) -> str:
        return f"delivered.{self.alias(column)}"

    def alias(self, column: str) -> str:
        return _escaped(self._quoted(column))

    def _quoted(self, name: str) -> str:
        preparer = self._dialect.identifier_preparer
        quoted = preparer.quote_identifier(name)
        # `text` will double a percent sign again.
        return quoted.replace("%%", "%") if self._dialect.paramstyle in ("format", "pyformat") else quoted


def spans_of(periods: Sequence[Period]) -> list[Span]:
    """The days of sorted periods as unbroken spans, or as one span if there would be many."""
    spans: list[Span] = []
    for period in periods:
        joins = spans and (period.first_day - spans[-1][1]).days <= 1
        spans.append((spans.pop()[0] if joins else period.first_day, period.last_day))
    return spans if len(spans) <= _MOST_SPANS else [(spans[0][0], spans[-1][1])]


def _escaped(text: str) -> str:
    return text.replace(":", "\\:")
