"""The partitions as compact JSON, which `static/data.js` unpacks. What repeats is stored once, and named by number."""

from collections.abc import Hashable, Sequence
from datetime import date
from typing import Any

from partita.core.checks import CheckResult
from partita.core.delivery import Part
from partita.core.grain import Grain
from partita.core.period import Period
from partita.reports.history import decision_line
from partita.reports.html.values import STATES, Cell, Overview
from partita.reports.status import REASONS
from partita.reports.text import printable

_EPOCH = date(1970, 1, 1)
_FILES_SHOWN = 10
_DIGEST_SHOWN = 12


class _Pool(dict[Hashable, int]):
    """Numbers each value in the order in which it is first asked for."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]


def pack(overview: Overview) -> dict[str, Any]:
    pool, zone = _Pool(), overview.pipeline.timezone
    tables = [
        {
            "name": view.name,
            "source": view.table.source is not None,
            "grain": view.table.grain,
            "version": view.version,
            "inputs": view.inputs,
            "cells": [_cell(cell, pool, zone) for cell in view.cells],
        }
        for view in overview.tables
    ]
    return {"states": STATES, "reasons": REASONS, "tables": tables, "pool": _printable(tuple(pool))}


def _cell(cell: Cell, pool: _Pool, zone: str) -> list[object]:
    row, build = cell.row, cell.build
    failure = cell.status.failure
    problem = (
        row.get("detail"),
        failure and failure.run_id,
        _checks(cell.blocked_checks, pool),
        _files(cell.new_files),
        tuple(decision_line(decision, zone) for decision in cell.decisions),
    )
    packed = [
        _period(row["partition"]),
        pool[row["state"], row["reason"], row["version"], row["verified_by"], cell.is_flagged],
        pool[problem],
    ]
    if build:
        published = cell.status.published or build
        packed += [
            pool[build.run_id],
            build.file.rows,
            published.rows_in,
            published.rows_dropped,
            round(build.seconds * 1000),
        ]
        packed += [pool[_files(cell.files)], *_checks(cell.checks, pool)]
    return packed


def _period(key: str | None) -> object:
    """A day as its number, and any other period as its key with the numbers of its first and last day."""
    if key is None:
        return None
    period = Period.parse(key)
    first, last = ((day - _EPOCH).days for day in (period.first_day, period.last_day))
    return first if period.grain is Grain.DAY else [key, first, last]


def _checks(results: Sequence[CheckResult], pool: _Pool) -> tuple[int, ...]:
    """The rows that they saw, then a rule and a finding for each."""
    numbers = [results[0].rows] if results else []
    for each in results:
        numbers.append(pool[each.check, each.column, each.severity, each.expected])
        numbers.append(pool[each.passed, each.blocks, each.observed, each.examples])
    return tuple(numbers)


def _files(parts: Sequence[Part]) -> Hashable:
    return len(parts), *((part.location, part.size, part.sha256[:_DIGEST_SHOWN]) for part in parts[:_FILES_SHOWN])


def _printable(value: object) -> object:
    if isinstance(value, tuple):
        return [_printable(each) for each in value]
    return printable(value) if isinstance(value, str) else value
