"""What each run changed, table by table."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from partita.core.diff import Diff, DiffEntry
from partita.registry.history import PastRun
from partita.reports.diff.sections import Section, sections_of
from partita.reports.html.values import Overview
from partita.reports.text import count, extent, grouped


class RunDiff(NamedTuple):
    remark: str
    """Why readers did not get these changes, if they did not."""
    lines: Sequence[tuple[str, str]]
    """Each table with its periods and row counts."""
    sections: Sequence[Section]
    """Of the row diff, if the run made one."""


def diff_of_run(overview: Overview, run: PastRun) -> RunDiff | None:
    stored = overview.diffs.get((run["run_id"], run["started_at"]))
    if not (run["published"] or (stored and (stored["diff"] or stored["changes"]))):
        return None
    partial = {(each["table"], each["partition"]) for each in run["published"] if "partial" in each}
    entries = stored["diff"] if stored and not run["published"] else _published(overview, run)
    lines = [
        (name, f"{extent(some)}{' (partial)' * is_partial}: {_row_counts(some)}")
        for (name, is_partial), some in grouped(
            entries, lambda each: (each["table"], (each["table"], each["partition"]) in partial)
        ).items()
    ]
    # Python may hold a credential in plain text.
    quotable = {view.name for view in overview.tables if not view.has_python}
    return RunDiff(_remark(run), lines, list(_sections(stored, quotable)) if stored else [])


def _published(overview: Overview, run: PastRun) -> list[DiffEntry]:
    before = overview.replaced_rows.get(run["run_id"], {})
    return [
        DiffEntry(
            table=each["table"],
            partition=each["partition"],
            rows_before=before.get((each["table"], each["partition"])),
            rows_after=each["rows"],
            sums={},
        )
        for each in run["published"]
    ]


def _row_counts(entries: Sequence[DiffEntry]) -> str:
    before = [each["rows_before"] for each in entries if each["rows_before"] is not None]
    after = [each["rows_after"] for each in entries if each["rows_after"] is not None]
    if not before:
        return f"{count(sum(after), 'row')}, new"
    if not after:
        return f"{count(sum(before), 'row')}, withdrawn"
    return f"{count(sum(before), 'row')} before, {sum(after):,} after"


def _sections(diff: Diff, quotable: Collection[str]) -> Iterator[Section]:
    for section in sections_of(diff):
        yield section if section.table in quotable else section._replace(code_diff="")


def _remark(run: PastRun) -> str:
    if run["options"].get("dry_run"):
        return "A dry run: none of this was applied."
    if run["branch"]:
        return f"The branch {run['branch']} against main: none of this was applied to main."
    if run["failed"] and run["options"].get("atomic") and not (run["published"] or run["verified"]):
        return "Held back: none of this was applied."
    return ""
