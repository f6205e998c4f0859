"""What a reprocess changes: rows and sums by day, columns, and code."""

import difflib
import json
from collections.abc import Iterator, Sequence
from decimal import Decimal
from math import isfinite
from typing import Any

import duckdb

from partita.core.build import Build
from partita.core.outcome import DiffEntry, TableChange
from partita.core.period import PartitionKey, in_order, key_text
from partita.core.schema import Column, is_numeric
from partita.core.sql import identifier
from partita.pipeline.spec import Definition, Table
from partita.planning.state import State
from partita.storage.relations import select_files
from partita.storage.session import DuckDBSession, open_session
from partita.workspace.workspace import Workspace

Pair = tuple[Build | None, Build | None]


def diff_of(workspace: Workspace, state: State) -> tuple[list[DiffEntry], list[TableChange]]:
    entries: list[DiffEntry] = []
    changes = []
    with open_session(workspace.context) as session:
        for name, table in state.pipeline.public_tables.items():
            before, heads = state.base.tables[name], state.changes.table(name).heads
            if pairs := {period: (before.head(period).latest, head.latest) for period, head in heads.items()}:
                entries += _entries(name, {key: pair for key, pair in pairs.items() if _differs(pair)}, session)
                changes.append(_table_change(workspace, table, before.version, list(pairs.values())))
    return entries, [
        change for change in changes if change["code_diff"] or any(e["table"] == change["table"] for e in entries)
    ]


def _differs(pair: Pair) -> bool:
    before, after = pair
    return (before and before.file) != (after and after.file)


def _entries(name: str, pairs: dict[PartitionKey, Pair], session: DuckDBSession) -> Iterator[DiffEntry]:
    old = _sums([before for before, _ in pairs.values() if before], session)
    new = _sums([after for _, after in pairs.values() if after], session)
    for period in in_order(pairs):
        (before, after), was, now = pairs[period], old.get(period, {}), new.get(period, {})
        yield DiffEntry(
            table=name,
            partition=key_text(period),
            rows_before=before.file.rows if before else None,
            rows_after=after.file.rows if after else None,
            sums={column: [was.get(column), now.get(column)] for column in was | now},
        )


def _sums(builds: Sequence[Build], session: DuckDBSession) -> dict[PartitionKey, dict[str, Any]]:
    """A published file that is gone has no sums, and must not stop the run that replaces it."""
    sums: dict[PartitionKey, dict[str, Any]] = {}
    for columns in dict.fromkeys(build.file.columns for build in builds):
        numeric = tuple(column for column in columns if is_numeric(column.type))
        group = [build for build in builds if build.file.columns == columns]
        if not numeric:
            continue
        try:
            sums |= _sum_group(group, numeric, session)
        except duckdb.Error:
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
            column.name: _as_json(found[position][place]) if position in found else 0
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
        except duckdb.Error:
            sums[column.name] = None
    return {build.period: sums}


def _as_json(value: Decimal | float | None) -> object:
    """A JSON number where that loses nothing, else text."""
    if isinstance(value, Decimal):
        if value == value.to_integral_value():
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    return str(value) if isinstance(value, float) and not isfinite(value) else value


def _table_change(workspace: Workspace, table: Table, version: str, pairs: list[Pair]) -> TableChange:
    before = [build for build, _ in pairs if build]
    old = {column.name: column.type for build in before for column in build.file.columns}
    new = {column.name: column.type for _, build in pairs if build for column in build.file.columns}
    if not (old and new):
        old = new = {}
    versions = sorted({build.version for build in before}, key=lambda label: int(label[1:]))
    definitions = workspace.registry.definitions(table.name)
    return TableChange(
        table=table.name,
        versions_before=versions,
        version_after=version,
        columns_added=[name for name in new if name not in old],
        columns_removed=[name for name in old if name not in new],
        columns_retyped=[
            f"{name}: {old[name]} to {new[name]}" for name in old if new.get(name, old[name]) != old[name]
        ],
        code_diff="\n".join(
            line
            for label in versions
            if label != version
            for line in difflib.unified_diff(
                _lines(definitions[label]), _lines(table.definition), label, version, lineterm="", n=2
            )
        ),
    )


def _lines(definition: Definition) -> list[str]:
    code = definition.code
    if definition.language == "python":
        code = "\n".join(f"# {module}\n{text}" for module, text in json.loads(code).items())
    settings = []
    for key, value in json.loads(definition.settings).items():
        nested = {f"{key}.{name}": each for name, each in value.items()} if isinstance(value, dict) else {key: value}
        settings += [f"{name}: {json.dumps(each, ensure_ascii=False)}" for name, each in nested.items()]
    # Last and far apart, so that unchanged settings do not show as the context of a change in the code.
    return [*code.strip().splitlines(), *([""] * 2 if code else []), *settings]
