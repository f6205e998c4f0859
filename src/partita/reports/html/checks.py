"""Each check's record over a table's partitions."""

from dataclasses import dataclass, field

from partita.core.checks import CheckResult
from partita.reports.html.values import Cell, TableView


@dataclass
class Record:
    result: CheckResult
    """The newest that did not pass; else the first."""
    passed: int = 0
    on_no_rows: int = 0
    """Passes that prove nothing, as the partition was empty."""
    failed: list[Cell] = field(default_factory=list)


def records_of(view: TableView) -> list[Record]:
    """From each partition's newest verdict, a blocked build's included."""
    records: dict[tuple[int, str, str | None, str], Record] = {}
    for cell in view.cells:
        for position, result in enumerate(cell.blocked_checks or cell.checks):
            # `expected` may differ from day to day, so it cannot tell one check from another.
            key = position, result.check, result.column, result.severity
            record = records.get(key) or records.setdefault(key, Record(result))
            if result.passed:
                record.passed += 1
                record.on_no_rows += result.rows == 0
            else:
                record.result = result
                record.failed.append(cell)
    return list(records.values())
