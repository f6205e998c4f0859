"""The partitions as compact JSON, which `static/data.js` unpacks. What repeats is stored once, and named by number."""

from collections.abc import Callable, Hashable, Sequence
from datetime import date
from functools import cache, lru_cache
from typing import Any

from partita.core.checks import CheckResult
from partita.core.delivery import Part
from partita.core.grain import Grain
from partita.core.partition import describe_partitions
from partita.core.period import Period, key_text
from partita.core.redaction import redact, redactor
from partita.inspect.causes import Cause
from partita.inspect.gaps import Gap
from partita.reports.history import closure_line, decision_line
from partita.reports.html.commands import branch_option
from partita.reports.html.values import FLAGS, STATES, Cell, Overview, TableView
from partita.reports.status import REASONS, is_warning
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
    packer = _Packer(overview)
    tables = [
        redact(_table(overview, view)) | {"cells": [packer.cell(cell) for cell in view.cells]}
        for view in overview.tables
    ]
    words = {"states": STATES, "flags": FLAGS, "reasons": REASONS, "branchOption": branch_option(overview.branch)}
    # A cell holds only numbers and its period's key, so all other text is in the pool.
    return {**words, "tables": tables, "pool": _shown(tuple(packer.pool), redactor())}


def _table(overview: Overview, view: TableView) -> dict[str, object]:
    zone = overview.pipeline.timezone
    closures = [each for each in overview.history["closures"] if view.name in each["tables"]]
    return {
        "name": view.name,
        "source": view.table.source is not None,
        "grain": view.table.grain,
        "version": view.version,
        "inputs": view.inputs,
        "readers": overview.readers[view.name],
        "closes": [
            (_day(date.fromisoformat(each["day"])), printable(closure_line(each | {"tables": [view.name]}, zone)))
            for each in closures
            if each["action"] == "close"
        ],
    }


class _Packer:
    def __init__(self, overview: Overview) -> None:
        self.pool = _Pool()
        self._overview = overview
        self._causes = cache(lambda causes: tuple(self.pool[_cause(cause)] for cause in causes))

    def cell(self, cell: Cell) -> list[object]:
        row, build, pool = cell.row, cell.build, self.pool
        packed = [
            _period(row["partition"]),
            pool[row["state"], row["reason"], row["version"], row["verified_by"], cell.flags],
            pool[self._problem(cell)],
        ]
        if build:
            published = cell.status.published or build
            packed += [pool[build.run_id], build.file.rows, published.rows_in, round(build.seconds * 1000)]
            packed += [pool[_files(cell.files), self._overview.rejections_of(published), published.incomplete]]
            packed += _checks(cell.checks, pool)
        return packed

    def _problem(self, cell: Cell) -> Hashable:
        failure, zone = cell.status.failure, self._overview.pipeline.timezone
        blocked = failure.build if failure and failure.build != cell.status.published else None
        return (
            # The gaps say the same, with links.
            None if cell.gaps and is_warning(cell.row) else cell.row.get("detail"),
            failure and failure.run_id,
            blocked and (blocked.file.rows, blocked.rows_in, self._overview.rejections_of(blocked)),
            _checks(cell.blocked_checks, self.pool),
            _files(cell.new_files),
            tuple([decision_line(decision, zone) for decision in cell.decisions]),
            self._causes(cell.causes),
            tuple([_gap(gap) for gap in cell.gaps]),
            cell.blocker and tuple(cell.blocker.to_json().values()),
            cell.expected_path,
            cell.is_undelivered,
        )


def _cause(cause: Cause) -> Hashable:
    return cause.table, key_text(cause.period), cause.text, cause.code_diff


def _gap(gap: Gap) -> Hashable:
    return gap.table, str(gap.periods[0]), describe_partitions(gap.table, gap.periods), gap.is_skipped


def _day(day: date) -> int:
    return (day - _EPOCH).days


@lru_cache(maxsize=2**16)
def _period(key: str | None) -> object:
    """A day as its number, and any other period as its key with the numbers of its first and last day."""
    if key is None:
        return None
    period = Period.parse(key)
    first, last = _day(period.first_day), _day(period.last_day)
    return first if period.grain is Grain.DAY else [key, first, last]


def _checks(results: Sequence[CheckResult], pool: _Pool) -> tuple[int, ...]:
    """The rows that they saw, then a rule and a finding for each."""
    numbers = [results[0].rows] if results else []
    for each in results:
        numbers.append(pool[each.check, each.column, each.severity, each.expected])
        rows = tuple(map(str, each.failing_rows)) if each.failing_rows else ()
        numbers.append(pool[each.passed, each.blocks, each.observed, each.examples, rows])
    return tuple(numbers)


def _files(parts: Sequence[Part]) -> Hashable:
    return len(parts), *((part.location, part.size, part.sha256[:_DIGEST_SHOWN]) for part in parts[:_FILES_SHOWN])


def _shown(value: object, mask: Callable[[str], str]) -> object:
    if isinstance(value, tuple):
        return [_shown(each, mask) for each in value]
    return printable(mask(value)) if isinstance(value, str) else value
