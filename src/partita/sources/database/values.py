"""Values that a driver gives in a form which the declared type cannot be read from.

A column that is declared as text, or not at all, keeps the database's own form."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import sqlalchemy as sa

from partita.core.schema import is_numeric
from partita.pipeline.settings import SourceSettings
from partita.sources.database.connections import Answer
from partita.sources.remote.answers import declared_types
from partita.sources.remote.staging import Fetch

_Conversion = Callable[[Any], Any]
_MYSQL_BIT = 16
# By the OIDs of PostgreSQL's catalog.
_MONEY, _MONEY_ARRAY, _TEXT_ARRAY = 790, 791, 1009
_BIT, _VARBIT = 1560, 1562
_FIRST_USER_TYPE = 16384


def as_declared(answer: Answer, connection: sa.Connection, source: SourceSettings, singles: Collection[str]) -> Fetch:
    finder = {"postgresql": _for_postgres, "mysql": _for_mysql, "mariadb": _for_mysql}.get(connection.dialect.name)
    conversions = {
        answer.names.index(name): conversion
        for name, type_ in declared_types(source, answer.names).items()
        if finder and (conversion := finder(connection, answer.codes[name], type_))
    }
    conversions |= dict.fromkeys(map(answer.names.index, singles), _shortest_single)

    def converted(row: Iterable[Any]) -> list[Any]:
        values = list(row)
        for position, convert in conversions.items():
            if values[position] is not None:
                values[position] = convert(values[position])
        return values

    def fetch(count: int) -> Sequence[Iterable[Any]]:
        return list(map(converted, answer.fetch(count)))

    return fetch if conversions else answer.fetch


def _shortest_single(number: float) -> float:
    """19.99, as PostgreSQL sends a `real`, and not 19.989999771118164."""
    return float(str(np.float32(number)))


def _for_mysql(connection: sa.Connection, code: Any, declared: str) -> _Conversion | None:
    if code == _MYSQL_BIT and (declared == "BOOLEAN" or is_numeric(declared)):
        return lambda bits: int.from_bytes(bits) if isinstance(bits, bytes) else bits
    return None


def _for_postgres(connection: sa.Connection, oid: int, declared: str) -> _Conversion | None:
    if oid in (_MONEY, _MONEY_ARRAY) and is_numeric(declared.rstrip("[]")):
        places = connection.execute(sa.text("SELECT scale(0::money::numeric)")).scalar_one()
        return lambda money: _amounts(money, places)
    if oid in (_BIT, _VARBIT) and is_numeric(declared):
        return lambda bits: int(bits or "0", 2)
    if oid >= _FIRST_USER_TYPE and (declared == "JSON" or declared.endswith("]")):
        is_array = sa.text("SELECT typcategory = 'A' FROM pg_catalog.pg_type WHERE oid = :oid")
        if connection.execute(is_array, {"oid": oid}).scalar():
            from psycopg import adapt, pq

            loader = adapt.Transformer(connection.connection.driver_connection).get_loader(_TEXT_ARRAY, pq.Format.TEXT)
            return lambda text: loader.load(text.encode()) if isinstance(text, str) else text
    return None


def _amounts(money: Any, places: int) -> Any:
    """Whatever the server's `lc_monetary`, the digits are all there, and a debt has a minus or brackets."""
    if not isinstance(money, str):
        return money and [_amounts(member, places) for member in money]
    amount = Decimal(re.sub(r"[^0-9]", "", money)).scaleb(-places)
    return -amount if "-" in money or "(" in money else amount
