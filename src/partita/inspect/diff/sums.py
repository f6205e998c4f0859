"""The sum of each numeric column, by partition."""

from collections.abc import Sequence
from decimal import Decimal
from math import isfinite
from typing import Any

import duckdb

from partita.core.build import Build
from partita.core.period import PartitionKey
from partita.core.schema import Column, is_numeric
from partita.core.sql import identifier
from partita.storage.relations import select_files
from partita.storage.session import DuckDBSession
from partita.storage.store import DamagedError


def sums_of(builds: Sequence[Build], session: DuckDBSession) -> dict[PartitionKey, dict[str, Any]]:
    """A published file that is gone has no sums, and must not stop the run that replaces it."""
    sums: dict[PartitionKey, dict[str, Any]] = {}
    for columns in dict.fromkeys(build.file.columns for build in builds):
        numeric = tuple(column for column in columns if is_numeric(column.type))
        group = [build for build in builds if build.file.columns == columns]
        if not numeric:
            continue
        try:
            sums |= _sum_group(group, numeric, session)
        except (duckdb.Error, DamagedError):
            for build in group:
                sums |= _sum_alone(build, numeric, session)
    return sums


def _sum_group(
    builds: Sequence[Build], numeric: tuple[Column, ...], session: DuckDBSession
) -> dict[PartitionKey, dict[str, Any]]:
    labels = {Column("_partition", "INTEGER"): range(len(builds))}
    rows = select_files(session.store, [build.file for build in builds], numeric, labels)
    totals = ", ".join(f"sum({identifier(column.name)})" for column in numeric)
    found = {
        row[0]: row[1:]
        for row in session.db.execute(f"SELECT _partition, {totals} FROM ({rows}) GROUP BY 1").fetchall()
    }
    return {
        build.period: {
            column.name: json_number(found[position][place]) if position in found else 0
            for place, column in enumerate(numeric)
        }
        for position, build in enumerate(builds)
    }


def _sum_alone(build: Build, numeric: tuple[Column, ...], session: DuckDBSession) -> dict[PartitionKey, dict[str, Any]]:
    """A column that cannot be summed, as it overflows or its file is damaged, has no sum."""
    sums: dict[str, Any] = {}
    for column in numeric:
        try:
            sums |= _sum_group([build], (column,), session)[build.period]
        except (duckdb.Error, DamagedError):
            sums[column.name] = None
    return {build.period: sums}


def json_number(value: Decimal | float | None) -> object:
    """A JSON number where that loses nothing, else text."""
    if isinstance(value, Decimal) and not value.is_finite():
        return str(float(value))
    if isinstance(value, Decimal):
        if value == value.to_integral_value():
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    return str(value) if isinstance(value, float) and not isfinite(value) else value
