"""From moves to the diff, table by table."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import duckdb

from partita.core.changeset import Move
from partita.core.diff import Diff, DiffEntry, PartitionCounts, TableDiff, exact_total
from partita.core.errors import UsageError, suggest
from partita.core.partition import is_public
from partita.core.period import key_text
from partita.inspect.diff.code import table_change
from partita.inspect.diff.keyed import compare_by_key, key_problem
from partita.inspect.diff.multisets import compare_multisets
from partita.inspect.diff.sides import PARTITION, Pair, Sides
from partita.inspect.diff.sums import json_number, sums_of
from partita.inspect.diff.tally import Kind, Tally
from partita.pipeline.spec import Table
from partita.storage.session import DuckDBSession, open_reader
from partita.workspace.workspace import Workspace

# With Python and DuckDB's own overhead, the process then stays under 1 GB. What does not fit spills to disk.
_MEMORY_LIMIT = "512MB"
_MOST_THREADS = 4


def diff_of(workspace: Workspace, moves: Iterable[Move], sample_rows: int = 0) -> Diff:
    """Each table gets up to `sample_rows` samples. Raises if a table's `key` is not among its columns."""
    diff = Diff(tables=[], diff=[], changes=[])
    if not (by_table := _pairs_by_table(workspace, moves)):
        return diff
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with (
        # One thread adds floats in one order, so that equal columns have equal sums.
        open_reader(replace(workspace.context, threads=1), _MEMORY_LIMIT) as summing,
        open_reader(replace(workspace.context, threads=threads), _MEMORY_LIMIT) as comparing,
    ):
        for name, pairs in by_table.items():
            table = workspace.pipeline.tables.get(name)
            definitions = workspace.registry.definitions(name)
            if table:
                version = workspace.registry.labels([table])[name]
                definitions.setdefault(version, table.definition)
                _require_key(table, version, pairs)
            status = _status(workspace, name, pairs)
            change = table_change(name, pairs, definitions, is_added_or_removed=status != "changed")
            if differing := [pair for pair in pairs if pair.differs]:
                entries = list(_entries(name, differing, summing))
                key = table.diff_key if table else ()
                diff["diff"] += entries
                diff["tables"].append(_table_diff(status, entries, differing, key, comparing, sample_rows))
            if differing or change["code_diff"]:
                diff["changes"].append(change)
    return diff


def _pairs_by_table(workspace: Workspace, moves: Iterable[Move]) -> dict[str, list[Pair]]:
    """In the pipeline's order, and then the tables that are not in it."""
    tables: dict[str, list[Pair]] = {name: [] for name in workspace.pipeline.tables}
    for move in moves:
        if is_public(move.partition.table) and (pair := Pair.of(move)).builds:
            tables.setdefault(move.partition.table, []).append(pair)
    return {name: sorted(pairs, key=lambda pair: pair.period or ()) for name, pairs in tables.items() if pairs}


def _require_key(table: Table, version: str, pairs: Sequence[Pair]) -> None:
    """The key belongs to today's code. Rows from other code may lack it, and are then compared without."""
    schemas = {pair.after.file.columns for pair in pairs if pair.after and pair.after.version == version}
    names = {column.name.lower(): column.name for columns in schemas for column in columns}
    for column in table.diff_key if names else ():
        if column.lower() not in names and not (table.is_partitioned and column.lower() == PARTITION):
            cause = f"models.{table.name}.key: there is no column of {table.name} named {column}"
            raise UsageError(cause, suggest(column.lower(), names.values()), "pipeline.yaml")


def _status(workspace: Workspace, name: str, pairs: Sequence[Pair]) -> str:
    ids = {pair.after.id for pair in pairs if pair.after}
    if not ids:
        return "changed" if name in workspace.pipeline.tables else "removed"
    if any(pair.before for pair in pairs):
        return "changed"
    newest = max(ids)
    had_rows = any(build.id < newest and build.id not in ids for build in workspace.registry.ever_published(name))
    return "changed" if had_rows else "added"


def _entries(name: str, pairs: Sequence[Pair], session: DuckDBSession) -> Iterator[DiffEntry]:
    old = sums_of([pair.before for pair in pairs if pair.before], session)
    new = sums_of([pair.after for pair in pairs if pair.after], session)
    # Names match in any case, as when rows are compared. The newest spelling is shown.
    spelt = {column.lower(): column for side in (old, new) for sums in side.values() for column in sums}
    for period, before, after in pairs:
        was, now = ({spelt[each.lower()]: sum_ for each, sum_ in side.get(period, {}).items()} for side in (old, new))
        yield DiffEntry(
            table=name,
            partition=key_text(period),
            rows_before=before.file.rows if before else None,
            rows_after=after.file.rows if after else None,
            sums={column: [was.get(column), now.get(column)] for column in was | now},
        )


def _table_diff(
    status: str,
    entries: Sequence[DiffEntry],
    pairs: Sequence[Pair],
    key: Sequence[str],
    session: DuckDBSession,
    sample_rows: int,
) -> TableDiff:
    tally = _compare(pairs, key, session, sample_rows)
    compared = {pair.period: position for position, pair in enumerate(tally.sides.pairs)}
    return TableDiff(
        table=entries[0]["table"],
        status=status,
        partitions=[entry["partition"] for entry in entries],
        key=list(tally.key),
        added=tally.counts[Kind.ADDED].total(),
        removed=tally.counts[Kind.REMOVED].total(),
        changed=tally.counts[Kind.CHANGED].total(),
        moved=tally.moved,
        columns={name: tally.columns[name] for name in tally.sides.fields if tally.columns[name]},
        sums=_total_sums(entries),
        by_partition=[
            PartitionCounts(
                partition=key_text(period),
                added=tally.counts[Kind.ADDED][position],
                removed=tally.counts[Kind.REMOVED][position],
                changed=tally.counts[Kind.CHANGED][position],
            )
            for period, position in compared.items()
        ],
        not_compared=[key_text(pair.period) for pair in pairs if pair.period not in compared],
        notes=tally.notes,
        samples=tally.chosen_samples(),
    )


def _compare(pairs: Sequence[Pair], key: Sequence[str], session: DuckDBSession, sample_rows: int) -> Tally:
    """What cannot be compared is reported as such, and must not stop the run that replaces it."""
    intact = set(session.store.intact([key for pair in pairs for key in pair.keys]))
    sides = Sides(session, [pair for pair in pairs if intact.issuperset(pair.keys)])
    tally = Tally(sides, sample_rows)
    if len(sides.pairs) < len(pairs):
        tally.notes.append(
            "The counts leave out partitions whose files are damaged. `partita verify` lists such files."
        )
    if sides.is_one_table:
        old, new = (" and ".join(sorted(grains)) for grains in sides.grains)
        tally.notes.append(f"`every` changes from {old} to {new}, so rows are compared across partitions.")
    try:
        if key and sides.has_both and (problem := key_problem(sides, key)):
            tally.notes.append(f"{problem}, so whole rows are compared.")
        else:
            tally.key = key
        (compare_by_key if tally.key and sides.has_both else compare_multisets)(sides, tally)
    except (duckdb.OutOfMemoryException, duckdb.IOException):
        tally = Tally(Sides(session, []), 0)
        tally.notes.append("Comparing the rows needs a higher PARTITA_MEMORY_LIMIT, or more space in TMPDIR.")
    return tally


def _total_sums(entries: Sequence[DiffEntry]) -> dict[str, list[Any]]:
    columns = dict.fromkeys(column for entry in entries for column in entry["sums"])
    return {
        column: [
            json_number(exact_total(entry["sums"][column][side] for entry in entries if column in entry["sums"]))
            for side in (0, 1)
        ]
        for column in columns
    }
