"""The rows of `status`, kept so that it need not plan every partition while nothing has changed.

Planning is a pure function of the code, the calendar, the registry and the sources' files. The rows are saved under a
digest of all four, and the files are looked at anew each time.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from partita.core.digest import digest_of
from partita.core.period import Period, in_order
from partita.core.redaction import redactor
from partita.core.request import Command, Request
from partita.core.snapshot import Scan
from partita.inspect.status import StatusRow, status_rows
from partita.planning.calendar import Calendar, TableCalendar
from partita.planning.state import State
from partita.storage.cache_file import load_cached, save_cached
from partita.workspace.scan import scan_files
from partita.workspace.state import read_state, scope_for
from partita.workspace.workspace import Workspace

_PACKAGE = Path(__file__).parents[1]


def read_status(workspace: Workspace) -> list[StatusRow]:
    """With secrets masked."""
    if workspace.location.branch:
        return _masked(status_rows(read_state(workspace)))
    scope = scope_for(workspace, Request(Command.RUN, workspace.now))
    stamp = workspace.registry.stamp()
    labels = workspace.registry.labels(workspace.pipeline.tables.values())
    saved = load_cached(_file(workspace), _key(workspace, stamp, labels, scope.calendar))
    if saved and _has_same_files(workspace, scope.calendar, saved["scans"]):
        return _unpacked(saved["rows"])
    state = read_state(workspace, scope)
    rows = _masked(status_rows(state))
    if stamp == workspace.registry.stamp():
        _save(workspace, stamp, state, rows)
    return rows


def save_status(workspace: Workspace, committed: State) -> None:
    """For a writer, which has planned everything anyway. `committed` is what it has just put in the registry."""
    tables = committed.snapshot.tables
    has_every_scan = all(tables[name].scan.deliveries is not None for name in _watched(workspace))
    if has_every_scan and not workspace.branch and committed.is_as_read_anew():
        _save(workspace, workspace.registry.stamp(), committed, _masked(status_rows(committed)))


def _save(workspace: Workspace, stamp: str | None, state: State, rows: Sequence[StatusRow]) -> None:
    if stamp is None:
        return
    scans = {
        name: [_scan_digest(state.table(name).scan), _periods_outside(state, name)] for name in _watched(workspace)
    }
    labels = {name: table.version for name, table in state.snapshot.tables.items()}
    key = _key(workspace, stamp, labels, state.calendar)
    save_cached(_file(workspace), key, {"scans": scans, "rows": _packed(rows)})


def _file(workspace: Workspace) -> Path:
    return workspace.location.cache_folder / "status"


def _key(workspace: Workspace, stamp: str | None, labels: Mapping[str, str], calendar: Calendar) -> str:
    pipeline = workspace.pipeline
    own_code = [file for name in ("core", "planning", "inspect") for file in sorted((_PACKAGE / name).glob("*.py"))]
    facts = [
        [os.stat(file).st_mtime_ns for file in own_code],
        (stamp, sorted(workspace.code.rejected.items()), pipeline.start, _calendar_facts(calendar.days)),
        *((labels[name], table, _calendar_facts(calendar[name])) for name, table in pipeline.tables.items()),
    ]
    return digest_of(map(ascii, facts))


def _calendar_facts(calendar: TableCalendar) -> object:
    """The clock matters only through these periods, and naming a period only if it is not over."""
    named = sorted(period for period in calendar.named if not calendar.is_over(period))
    timeless = replace(calendar, moment=datetime.min, named=frozenset())
    return timeless, named, calendar.current, calendar.last, calendar.last_due


def _watched(workspace: Workspace) -> list[str]:
    tables = workspace.pipeline.tables
    return [name for name, table in tables.items() if table.source and table.source.is_watched]


def _periods_outside(state: State, name: str) -> list[str]:
    outside = state.statuses(name).keys() - state.calendar[name].periods
    return [str(period) for period in outside if period]


def _has_same_files(workspace: Workspace, calendar: Calendar, scans: Mapping[str, Any]) -> bool:
    for name, (digest, outside) in scans.items():
        table = workspace.pipeline.tables[name]
        periods = sorted(calendar[name].periods.union(map(Period.parse, outside)))
        if _scan_digest(scan_files(workspace, table, periods if table.is_partitioned else [None])) != digest:
            return False
    return True


def _scan_digest(scan: Scan) -> str:
    found = scan.deliveries or {}
    delivered = [found[period] for period in in_order(found) if found[period].digest]
    return digest_of(
        [ascii(scan.error), *(f"{each.period} {each.digest} {[*map(tuple, each.parts)]!a}" for each in delivered)]
    )


def _masked(rows: list[StatusRow]) -> list[StatusRow]:
    mask = redactor()
    for row in rows:
        if "detail" in row:
            row["detail"] = mask(row["detail"])
    return rows


def _packed(rows: Sequence[StatusRow]) -> list[Any]:
    """Neighbours mostly differ in nothing but their period and count."""
    runs = groupby(rows, lambda row: dict(row, partition=None, rows=None))
    return [[shared, [(row["partition"], row["rows"]) for row in some]] for shared, some in runs]


def _unpacked(packed: Sequence[Any]) -> list[StatusRow]:
    return [shared | {"partition": key, "rows": rows} for shared, some in packed for key, rows in some]
