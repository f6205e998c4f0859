"""A diff in words and figures, short enough to read for any number of partitions. Every format shows these."""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from partita.core.diff import Diff, DiffEntry, TableChange, TableDiff
from partita.core.grain import Grain
from partita.core.outcome import Outcome
from partita.core.period import Period
from partita.reports.diff.sums import Measure, measures_of
from partita.reports.text import count, grouped, periods_of, unit_of

_MOST_PERIODS = 31
_MOST_MEASURES = 4
_LARGEST_PARTITIONS = 5
_ROLLUPS = (Grain.DAY, Grain.MONTH, Grain.YEAR)

Grid = list[list[str]]
"""A header, then rows with numbers in all columns but the first."""


class Section(NamedTuple):
    """One table."""

    table: str
    title: str
    rows: TableDiff | None
    """None if only the code changes."""
    facts: list[str]
    grids: list[Grid]
    remarks: list[str]
    code_diff: str


def sections_of(diff: Diff | Outcome, in_full: bool = False) -> Iterator[Section]:
    entries = grouped(diff.get("diff", ()), lambda entry: entry["table"])
    tables = {table["table"]: table for table in diff.get("tables", ())}
    for change in diff.get("changes", ()):
        name = change["table"]
        partitions, rows = entries.get(name, []), tables.get(name)
        grids, remarks = _figures(partitions, in_full) if partitions else ([], [])
        facts = [*(_row_facts(rows) if rows else ()), *_column_facts(change)]
        yield Section(name, _title(change, partitions, rows), rows, facts, grids, remarks, change["code_diff"].rstrip())


def headline(diff: Diff | Outcome) -> str:
    if not (tables := diff.get("tables")):
        return "No rows change."
    added = sum(table["added"] for table in tables)
    removed = sum(table["removed"] for table in tables)
    changed = sum(table["changed"] for table in tables)
    partly = " Some partitions could not be compared." if any(table["not_compared"] for table in tables) else ""
    rows = f"{count(added, 'row')} added, {removed:,} removed, {changed:,} changed"
    return f"{count(len(tables), 'table')} {'changes' if len(tables) == 1 else 'change'}: {rows}.{partly}"


def _title(change: TableChange, entries: Sequence[DiffEntry], rows: TableDiff | None) -> str:
    table = change["table"]
    if (before := change["versions_before"]) and before != [change["version_after"]]:
        table += f" ({', '.join(before)} -> {change['version_after']})"
    if not entries:
        return f"{table}: the same rows"
    if rows and rows["status"] != "changed":
        return f"{table}: the table is {rows['status']}"
    if entries[0]["partition"] is None:
        return f"{table}: the whole table changes"
    if len(_grains(entries)) > 1:
        old = [each for each in entries if each["rows_before"] is not None]
        new = [each for each in entries if each["rows_after"] is not None]
        return f"{table}: from {count(len(old), _unit(old))} to {count(len(new), _unit(new))}"
    return f"{table}: {count(len(entries), _unit(entries))} {'changes' if len(entries) == 1 else 'change'}"


def _unit(entries: Sequence[DiffEntry]) -> str:
    return unit_of(entry["partition"] for entry in entries)


def _grains(entries: Sequence[DiffEntry]) -> list[Grain]:
    """Finest first. There are two after a change of `every`."""
    found = {period.grain for period in periods_of(entries)}
    return [grain for grain in Grain if grain in found]


def _row_facts(rows: TableDiff) -> Iterator[str]:
    if rows["by_partition"]:
        counts = f"Rows: {rows['added']:,} added, {rows['removed']:,} removed"
        moved = f" ({rows['moved']:,} to another {unit_of(rows['partitions'][-1:])})" if rows["moved"] else ""
        if rows["key"]:
            yield f"{counts}, {rows['changed']:,} changed{moved}, by key ({', '.join(rows['key'])})"
        else:
            yield f"{counts}, with no key" if rows["added"] and rows["removed"] and not rows["notes"] else counts
    if rows["columns"]:
        yield f"Values changed: {', '.join(f'{name} {number:,}' for name, number in rows['columns'].items())}"
    if rows["not_compared"]:
        yield f"Not compared: {count(len(rows['not_compared']), unit_of(rows['not_compared'][-1:]))}"
    yield from rows["notes"]


def _figures(entries: Sequence[DiffEntry], in_full: bool) -> tuple[list[Grid], list[str]]:
    rows, *sums = measures_of(entries)
    grids, remarks = [], []
    label = entries[0]["partition"] or ""
    if len(entries) > 1:
        moved = [measure for measure in sums if any(measure.of([entry]).differs for entry in entries)]
        telling = [measure for measure in moved if not measure.is_identifier] or moved
        shown = [rows, *sums] if in_full else [rows, *telling][:_MOST_MEASURES]
        grids = _by_period(entries, shown, in_full)
        if len(grids) != 1 or len(shown) <= len(telling):
            remarks.append(f"--full-diff shows every {_unit(entries)} and column.")
        label = f"all {count(len(entries), _unit(entries))}"
    grids.append([[label, "before", "after", "change", ""], *(_total(measure, entries) for measure in [rows, *sums])])
    return grids, remarks


def _by_period(entries: Sequence[DiffEntry], measures: Sequence[Measure], in_full: bool) -> list[Grid]:
    """Each partition if they are few. Else days, months or years, and then the partitions that change most."""
    unit, grains = _unit(entries), _grains(entries)
    if len(grains) > 1:
        return _across_grains(entries, grains, measures, in_full)
    if in_full or len(entries) <= _MOST_PERIODS:
        return [_grid(unit, _each_alone(entries), measures)]
    rollups = {grain: grouped(entries, _labeller(grain)) for grain in _ROLLUPS}
    rollup = next((grain for grain, periods in rollups.items() if len(periods) <= _MOST_PERIODS), Grain.YEAR)
    counted = {f"{period} ({count(len(some), unit)})": some for period, some in rollups[rollup].items()}
    largest = sorted(entries, key=lambda entry: _weight(entry, measures), reverse=True)[:_LARGEST_PARTITIONS]
    return [_grid(rollup, counted, measures), _grid("largest changes", _each_alone(largest), measures)]


def _across_grains(
    entries: Sequence[DiffEntry], grains: Sequence[Grain], measures: Sequence[Measure], in_full: bool
) -> list[Grid]:
    """By periods that hold whole partitions of both sides. Weeks and months have none."""
    coarsest = grains[-1]
    for rollup in (coarsest, *filter(coarsest.is_finer_than, _ROLLUPS)):
        periods = grouped(entries, _labeller(rollup))
        if all(map(rollup.nests_with, grains)) and (in_full or len(periods) <= _MOST_PERIODS):
            return [_grid(rollup, periods, measures)]
    return [_grid("partition", _each_alone(entries), measures)] if in_full else []


def _each_alone(entries: Sequence[DiffEntry]) -> dict[str, list[DiffEntry]]:
    return {entry["partition"] or "whole": [entry] for entry in entries}


def _labeller(grain: Grain) -> Callable[[DiffEntry], str]:
    return lambda entry: str(Period.on(Period.parse(key).first_day, grain)) if (key := entry["partition"]) else "whole"


def _grid(title: str, periods: dict[str, list[DiffEntry]], measures: Sequence[Measure]) -> Grid:
    rows = [[name, *(measure.show_pair(measure.of(days)) for measure in measures)] for name, days in periods.items()]
    return [[title, *(measure.title for measure in measures)], *rows]


def _weight(day: DiffEntry, measures: Sequence[Measure]) -> Decimal:
    """The greatest share by which one of the day's figures moves."""
    pairs = [pair for measure in measures if (pair := measure.of([day])).differs and pair.change.is_finite()]
    return max((abs(pair.change) / abs(pair.before or Decimal(1)) for pair in pairs), default=Decimal(0))


def _total(measure: Measure, days: Sequence[DiffEntry]) -> list[str]:
    pair = measure.of(days)
    return [measure.title, measure.show(pair.before), measure.show(pair.after), *measure.show_change(pair)]


def _column_facts(change: TableChange) -> Iterator[str]:
    for verb, columns in (
        ("added", change["columns_added"]),
        ("removed", change["columns_removed"]),
        ("retyped", change["columns_retyped"]),
    ):
        if columns:
            yield f"Columns {verb}: {', '.join(columns)}"
