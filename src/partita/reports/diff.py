"""What a reprocess changes, short enough to read for any number of days."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from partita.core.outcome import DiffEntry, Outcome, TableChange
from partita.reports.sums import Measure, measures_of
from partita.reports.text import aligned, count, grouped, indented

_MOST_PERIODS = 31
_MOST_MEASURES = 4
_LARGEST_DAYS = 5
_PERIODS = {"day": len("2026-01-10"), "month": len("2026-01"), "year": len("2026")}


class TableDiff(NamedTuple):
    title: str
    grids: list[list[list[str]]]
    """Each has a header, and numbers in all columns but the first."""
    remarks: list[str]
    code_diff: str


def diff_lines(outcome: Outcome, in_full: bool = False) -> Iterator[str]:
    for table in table_diffs(outcome, in_full):
        yield table.title
        for grid in table.grids:
            yield from indented(aligned(grid, right=range(1, len(grid[0]))))
            yield ""
        yield from indented(table.remarks)
        if table.code_diff:
            yield from indented([table.code_diff], "    ")
        if table.remarks or table.code_diff:
            yield ""


def table_diffs(outcome: Outcome, in_full: bool = False) -> Iterator[TableDiff]:
    entries = grouped(outcome.get("diff", ()), lambda entry: entry["table"])
    changes = {change["table"]: change for change in outcome.get("changes", ())}
    for table in dict.fromkeys([*changes, *entries]):
        change, days = changes.get(table), entries.get(table, [])
        grids, remarks = _figures(days, in_full) if days else ([], [])
        remarks += _column_remarks(change) if change else ()
        yield TableDiff(_title(table, change, days), grids, remarks, change["code_diff"].rstrip() if change else "")


def _title(table: str, change: TableChange | None, days: Sequence[DiffEntry]) -> str:
    if change and (before := change["versions_before"]) and before != [change["version_after"]]:
        table += f" ({', '.join(before)} -> {change['version_after']})"
    if not days:
        return f"{table}: the same rows"
    if days[0]["partition"] is None:
        return f"{table}: the whole table changes"
    return f"{table}: {count(len(days), 'day')} {'changes' if len(days) == 1 else 'change'}"


def _figures(days: Sequence[DiffEntry], in_full: bool) -> tuple[list[list[list[str]]], list[str]]:
    rows, *sums = measures_of(days)
    moved = [measure for measure in sums if any(measure.of([day]).differs for day in days)]
    grids, remarks = [], []
    if len(days) > 1:
        telling = [measure for measure in moved if not measure.is_identifier] or moved
        shown = [rows, *sums] if in_full else [rows, *telling][:_MOST_MEASURES]
        grids = _by_period(days, shown, in_full)
        if len(grids) > 1 or len(shown) <= len(telling):
            remarks.append("--full-diff shows every day and column.")
    label = f"all {len(days):,} days" if len(days) > 1 else days[0]["partition"] or ""
    grids.append([[label, "before", "after", "change", ""], *(_total(measure, days) for measure in [rows, *sums])])
    if not moved and not any(rows.of([day]).differs for day in days):
        remarks.append("Row counts and sums stay as they are: other values or the columns change.")
    return grids, remarks


def _by_period(days: Sequence[DiffEntry], measures: Sequence[Measure], in_full: bool) -> list[list[list[str]]]:
    """Days if they are few. Else months or years, and then the days that change most."""
    fitting = (unit for unit in _PERIODS if in_full or len(_periods(days, unit)) <= _MOST_PERIODS)
    periods = _periods(days, unit := next(fitting, "year"))
    if unit == "day":
        return [_grid(unit, periods, measures)]
    counted = {f"{period} ({count(len(some), 'day')})": some for period, some in periods.items()}
    largest = sorted(days, key=lambda day: _weight(day, measures), reverse=True)[:_LARGEST_DAYS]
    by_day = {day["partition"] or "whole": [day] for day in largest}
    return [_grid(unit, counted, measures), _grid("largest changes", by_day, measures)]


def _periods(days: Sequence[DiffEntry], unit: str) -> dict[str, list[DiffEntry]]:
    return grouped(days, lambda day: (day["partition"] or "")[: _PERIODS[unit]] or "whole")


def _grid(title: str, periods: dict[str, list[DiffEntry]], measures: Sequence[Measure]) -> list[list[str]]:
    rows = [[name, *(measure.show_pair(measure.of(days)) for measure in measures)] for name, days in periods.items()]
    return [[title, *(measure.title for measure in measures)], *rows]


def _weight(day: DiffEntry, measures: Sequence[Measure]) -> Decimal:
    """The greatest share by which one of the day's figures moves."""
    pairs = [pair for measure in measures if (pair := measure.of([day])).differs and pair.change.is_finite()]
    return max((abs(pair.change) / abs(pair.before or Decimal(1)) for pair in pairs), default=Decimal(0))


def _total(measure: Measure, days: Sequence[DiffEntry]) -> list[str]:
    pair = measure.of(days)
    return [measure.title, measure.show(pair.before), measure.show(pair.after), *measure.show_change(pair)]


def _column_remarks(change: TableChange) -> Iterator[str]:
    for verb, columns in (
        ("added", change["columns_added"]),
        ("removed", change["columns_removed"]),
        ("retyped", change["columns_retyped"]),
    ):
        if columns:
            yield f"Columns {verb}: {', '.join(columns)}"
