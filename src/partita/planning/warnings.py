"""What a run has to say about the state in which it leaves the partitions that it covers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from partita.core.partition import Day, Partition
from partita.core.request import Command
from partita.pipeline.spec import Table
from partita.pipeline.versions import edited_settings
from partita.planning.dependencies import Role, Standings
from partita.planning.planner import Planner
from partita.planning.rollback import Undo
from partita.planning.status import PartitionState, RebuildReason


@dataclass
class Findings:
    warnings: list[str] = field(default_factory=list)
    undelivered: dict[Partition, str] = field(default_factory=dict)
    """Absences that fail the run."""
    untouched: int = 0
    """Covered and published partitions that kept their build."""


def find(planner: Planner, scan_errors: frozenset[str] = frozenset()) -> Findings:
    """Every table must have been assessed. Of `unsurveyed` sources it is not known what is absent."""
    findings, scope = Findings(), planner.scope
    for name, table in planner.pipeline.tables.items():
        standings = planner.standings[name]
        covered = {day: standing for day, standing in standings.items() if scope.covers(name, day)}
        if table.source and name not in scan_errors:
            _find_absences(planner, table, covered, findings)
        findings.warnings += _asked_otherwise(planner, table, covered)
        findings.warnings += _left_alone(planner, table, covered)
        findings.warnings += _gaps(planner, table)
        if not table.hidden:
            if name in scope.tables:
                findings.warnings += _left_behind(planner, table, standings)
            findings.untouched += _count_untouched(planner, name, covered)
    return findings


def named(table: Table, days: list[Day]) -> str:
    dated = [day for day in days if day]
    return f"{table.shown_name} {Partition.describe(dated, most=12)}" if dated else table.shown_name


def _count_untouched(planner: Planner, name: str, covered: Standings) -> int:
    heads, replaced = planner.snapshot.tables[name].heads, planner.replaced[name]
    return sum(
        day not in replaced or ((before := replaced[day]) is not None and before.build == heads[day].build)
        for day, standing in covered.items()
        if standing.published and not standing.is_blocked
    )


def _find_absences(planner: Planner, table: Table, covered: Standings, findings: Findings) -> None:
    assert table.source is not None
    expected = f" at {table.source.path}" if table.source.path else ""
    late, unread, facts = [], [], planner.snapshot.tables[table.name]
    for day, standing in covered.items():
        partition, arguments = Partition(table.name, day), f"{table.name} {day or ''}".strip()
        if standing.sight.lost and standing.state is not PartitionState.SKIPPED:
            findings.warnings.append(
                f"{partition}: its delivery, or part of it, has vanished, so the published rows are kept. "
                f"Restore it, or take the loss with `partita accept {arguments} --reason ...`."
            )
        elif standing.sight.undelivered and standing.state in (PartitionState.MISSING, PartitionState.WAITING):
            is_unread = not planner.scope.reads_sources and day not in facts.newest
            if is_unread and planner.scope.requires_delivery(table.name, day):
                findings.undelivered[partition] = f"not loaded yet\n  `partita run --date {day}` reads its source."
            elif is_unread:
                unread.append(day)
            elif planner.scope.requires_delivery(table.name, day):
                findings.undelivered[partition] = (
                    f"no delivery{expected}\n  Deliver it and run again, give up on it with "
                    f"`partita skip {arguments} --reason ...`, or set `missing: skip` if gaps are normal."
                )
            else:
                late.append(day)
    if late:
        findings.warnings.append(f"{named(table, late)}: no delivery{expected}, so still missing.")
    if unread:
        findings.warnings.append(f"{named(table, unread)}: not loaded yet. `partita run` reads the source.")
    if table.source.capture and planner.scope.reads_sources and planner.scope.capture_day is None and covered:
        findings.warnings.append(
            f"{table.name} is not captured: it can only be read as it is now, and the pipeline's `end`, "
            f"{planner.pipeline.end}, has passed. Move or remove `end` to capture it."
        )


def _asked_otherwise(planner: Planner, table: Table, covered: Standings) -> Iterator[str]:
    if table.source and not table.source.path and not table.source.capture:
        newest = planner.snapshot.tables[table.name].newest
        edits = {day: edited_settings(newest[day].query, table.terms.query) for day in covered if day in newest}
        if days := [day for day in edits if edits[day]]:
            keys = " or ".join(f"`{key}`" for key in sorted({key for keys in edits.values() for key in keys}))
            command = "backfill" if table.dated else "run"
            yield f"{named(table, days)}: read with another {keys} than today's. `partita {command}` reads it again."


def _left_alone(planner: Planner, table: Table, covered: Standings) -> Iterator[str]:
    days: dict[str, list[Day]] = defaultdict(list)
    facts, picks_days = planner.snapshot.tables[table.name], planner.scope.picked is not None
    for day, standing in covered.items():
        if standing.state is PartitionState.HELD and not table.hidden:
            days[f"held by a rollback. `partita reprocess --select {table.name}+` overrides the hold."].append(day)
        elif picks_days and day and facts.has_skip(day, standing.recipe):
            days[f"skipped, so not built. `partita skip {table.name} DAY --undo --reason ...` ends that."].append(day)
        elif standing.state is PartitionState.WAITING and (awaited := standing.sight.waits_for):
            cause = "has failed" if standing.sight.behind_failure else "is missing"
            if (its := planner.standings[awaited.table].get(awaited.day)) and its.state is PartitionState.WAITING:
                cause = f"waits for something that {cause}"
            if awaited.table.removesuffix(".all") != table.name or table.reads_itself:
                days[f"waiting for {awaited.table.removesuffix('.all')}, which {cause}."].append(day)
    for what, some in days.items():
        yield f"{named(table, some)}: {what}"


def _gaps(planner: Planner, table: Table) -> Iterator[str]:
    standings = planner.standings[table.name]
    built = [day for day in planner.replaced[table.name] if day in standings and standings[day].published]
    for gaps in gaps_under(planner, table, built):
        yield f"{table.shown_name} is built without {gaps}, of which nothing is published."


def gaps_under(planner: Planner, table: Table, days: list[Day]) -> list[str]:
    """Each table with the missing days of it that these partitions read."""
    if table.source or (table.dated and not (table.model.lookback and table.model.allow_gaps)):
        return []
    inputs = planner.inputs(table)
    absent: dict[str, set[Day]] = defaultdict(set)
    for day in days:
        for read in inputs.reads(day):
            if read.role in (Role.EARLIER_DAYS, Role.ALL_DAYS):
                absent[read.table].update(inputs.gaps(read))
    return [named(planner.pipeline.tables[name], sorted(some, key=str)) for name, some in absent.items() if some]


def _left_behind(planner: Planner, table: Table, standings: Standings) -> Iterator[str]:
    if planner.scope.request.command is Command.ROLLBACK or not table.dated:
        return
    today = planner.snapshot.tables[table.name].version
    versions = Counter(standing.published.recipe.version for standing in standings.values() if standing.published)
    if versions.keys() - {today}:
        counts = ", ".join(f"{version}: {_days(count)}" for version, count in versions.items())
        verb = "would be" if planner.scope.request.dry_run else "is"
        mixed = "in mixed versions" if len(versions) > 1 else "in another version than today's"
        behind = {each.state for each in standings.values() if each.need is RebuildReason.CODE}
        advice = "`partita reprocess` restates what is stale."
        if behind and PartitionState.STALE not in behind:
            advice = f"The days left behind are {' or '.join(sorted(behind))}."
        yield f"{table.name} {verb} {mixed} ({counts}; today's is {today}). {advice}"
    if count := sum(
        standing.need is RebuildReason.LOOKUP and standing.state is PartitionState.STALE
        for standing in standings.values()
    ):
        yield f"{table.name} has {_days(count)} built from an older lookup table. `partita reprocess` restates them."


def _days(count: int) -> str:
    return "1 day" if count == 1 else f"{count:,} days"


def warn_of_rejected_code(planner: Planner, undo: Undo) -> Iterator[str]:
    for name, version in undo.rejected.items():
        table = planner.pipeline.tables[name]
        if undo.leaves_holds and not table.hidden and planner.snapshot.tables[name].version == version:
            yield (
                f"{name}: the pipeline still has the rejected code, {version}, which builds nothing more. "
                "Revert or fix it before the next run."
            )
