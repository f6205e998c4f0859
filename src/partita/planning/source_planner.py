"""Planning for sources, whose input is a delivery: what to fetch, and what to say of absent data."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from partita.core.build import Fingerprint
from partita.core.partition import Partition, describe_partitions
from partita.core.period import PartitionKey, Period, in_order, periods_between
from partita.core.request import Command
from partita.core.snapshot import Failure, Head, Stage
from partita.pipeline.date_fields import replace_fields
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.pipeline.versions import edited_settings
from partita.planning.deliveries import DeliveryReader, given_up, is_recorded
from partita.planning.late_periods import LatePeriods
from partita.planning.overrides import is_skipped
from partita.planning.rejected_captures import rejections_before
from partita.planning.scope import Scope
from partita.planning.status import InputState, PartitionState, RebuildReason, Statuses
from partita.planning.table_planner import TablePlanner
from partita.planning.usual_files import describe_absent_files


class SourcePlanner(TablePlanner):
    @property
    def source(self) -> SourceSettings:
        assert self.table.source is not None
        return self.table.source

    def extra_periods(self) -> Collection[Period]:
        """Those that were named before they were over, and those that replace old ones outside the calendar."""
        grain, zone = self.calendar.grain, self.calendar.zone
        kept = (old for old in self.old_periods if not self.calendar.spans(old))
        replacing = (new for old in kept for new in periods_between(old.first_day, old.last_day, grain, zone))
        fetched = filter(None, self.snapshot.deliveries.newest.keys() - self.calendar.periods)
        named = [period for period in fetched if period > self.calendar.last and self.calendar.spans(period)]
        return [*named, *(new for new in replacing if not self.calendar.spans(new) and self.source.spans(new))]

    def input_reader(self, earlier: Statuses) -> Callable[[PartitionKey], InputState]:
        return DeliveryReader(self.source, self.snapshot, self.calendar).read

    def why_outdated(self, period: PartitionKey, built_from: Fingerprint, wanted: Fingerprint) -> RebuildReason:
        """Moving its own `start` or `end` past published periods is an edit, which `reprocess` shows and publishes."""
        is_edit = built_from.data == wanted.data or not self.source.spans(period)
        return RebuildReason.CODE if is_edit else RebuildReason.SOURCE

    def _failure(
        self, period: PartitionKey, wanted: Fingerprint, inputs: InputState, own_reason: RebuildReason | None
    ) -> Failure | None:
        """A capture that got no answer is never asked for again, and a later one stands in for it."""
        failure = super()._failure(period, wanted, inputs, own_reason)
        if not (period and failure and failure.stage is Stage.FETCH and self.source.capture):
            return failure
        is_overtaken = any(each and each > period for each in self.snapshot.deliveries.newest)
        return None if is_overtaken and period != self.snapshot.scan.unfinished else failure

    def hold_for(self, rejected: Fingerprint, wanted: Fingerprint) -> Fingerprint:
        return rejected

    def is_held(self, period: PartitionKey, head: Head, wanted: Fingerprint) -> bool:
        """A rejected delivery stays rejected, whatever becomes of the code that reads it."""
        if self.snapshot.is_withheld(period, Stage.HOLD, wanted.delivery):
            # A snapshot that is held for an earlier one goes free with it.
            if period and self.source.capture == "snapshot" and not head.rejected_deliveries:
                return bool(rejections_before(self.table, self.state, period))
            return True
        is_loss_rejected = head.hold and head.latest and not (head.hold.delivery or wanted.delivery)
        return head.hold == wanted or wanted.delivery in head.rejected_deliveries or bool(is_loss_rejected)

    def to_fetch(self, scope: Scope) -> list[PartitionKey]:
        if self.table.name not in scope.sources:
            return []
        covered = [key for key in self.periods() if scope.covers(self.table.name, key) and self.source.spans(key)]
        if self.source.is_watched:
            return self._changed_files(scope, covered)
        if self.source.capture:
            return self._due_captures(scope, covered)
        if not self.table.is_partitioned or (scope.names_periods and len(covered) < 2):
            return covered
        late = LatePeriods(self.table, self.snapshot, self.calendar)
        periods = sorted(filter(None, covered))
        reopened = late.before_gaps(sorted(filter(self.source.spans, filter(None, self.periods()))), set(periods))
        if scope.names_periods:
            # Once the gap is filled, no run would know of the outage. The next one builds what these answers change.
            return in_order({*covered, *(each for each in reopened if not late.is_spared(each))})
        due = (each for each in periods if each >= late.first or each in reopened or self._is_unanswered(each))
        return [period for period in due if not late.is_spared(period)]

    def _is_unanswered(self, period: Period) -> bool:
        stored, failure = self.snapshot.deliveries.newest.get(period), self.snapshot.failures.get(period)
        if stored is None or stored.early or (failure and failure.stage is Stage.FETCH):
            return True
        # Under another `date_column` or `timezone`, its rows may belong to the days that are read anyway.
        is_cut_otherwise = stored.settings.cut != self.table.fetch_settings.cut
        return is_cut_otherwise or (period == self.calendar.last_due and not stored.digest)

    def _changed_files(self, scope: Scope, covered: list[PartitionKey]) -> list[PartitionKey]:
        if (scanned := self.snapshot.scan.deliveries) is None:
            return []
        read, changed = self.input_reader({}), []
        newest, is_covered = self.snapshot.deliveries.newest, set(covered)
        lost: list[PartitionKey] = []
        for period in self.periods():
            stored, found = newest.get(period), scanned.get(period)
            published = self.snapshot.head(period).latest
            if (found.digest if found else "") != (stored.digest if stored else ""):
                inputs = read(period)
                if inputs.has_vanished and stored and stored.digest == inputs.delivery_digest:
                    lost.append(period)
                elif period in is_covered:
                    changed.append(period)
            elif found and found.digest and stored and period in is_covered:
                # A named day that is about to be built is fetched too, which restores its raw files if they are gone.
                is_due = scope.names_periods and not (published and published.version == self.snapshot.version)
                if is_due or not is_recorded(self.table, found, stored):
                    changed.append(period)
        # Lost rows may have moved into a new delivery, which `reprocess` could publish without a look at the files.
        return lost + changed if changed else []

    def _due_captures(self, scope: Scope, covered: list[PartitionKey]) -> list[PartitionKey]:
        newest, period = self.snapshot.deliveries.newest, self.calendar.capture_period
        due: list[PartitionKey] = [self.snapshot.scan.unfinished] if self.snapshot.scan.unfinished else []
        if period is None or period in due or period not in covered or any(each and each > period for each in newest):
            return due
        if self.source.cursor and not self._takes_changes(period):
            return due
        is_captured = period in newest and newest[period].digest != "" and period not in self.snapshot.failures
        is_done = is_captured and self.source.capture == "snapshot" and not scope.names_periods
        return due if is_done else [*due, period]

    def _takes_changes(self, period: Period) -> bool:
        """If not, they wait for the next: they would not be published, or would bring back rolled-back rows."""
        captured, head = self.snapshot.deliveries.newest.get(period), self.snapshot.head(period)
        is_rejected = captured and captured.digest in head.rejected_deliveries
        return not (is_rejected or self.snapshot.is_closed(period) or period in given_up(self.source, self.snapshot))

    def undelivered(self, scope: Scope) -> dict[PartitionKey, str]:
        if self.snapshot.scan.error:
            return {}
        errors = {}
        for period in self._absent(scope):
            if not scope.requires_delivery(self.table.name, period):
                continue
            if self._is_unread(scope, period):
                errors[period] = f"not loaded yet\n  `partita run --date {period}` reads its source."
            else:
                errors[period] = (
                    f"no delivery{self._where([period])}\n  Deliver it and run again, give up on it with `partita skip "
                    f"{Partition(self.table.name, period).arguments} --reason ...`, "
                    "or set `missing: skip` if gaps are normal."
                )
        return errors

    def warnings(self, scope: Scope) -> Iterator[str]:
        name, calendar = self.table.name, self.calendar
        covered = scope.covered(name, self.state.statuses(name))
        if not self.snapshot.scan.error:
            yield from self._absence_warnings(scope, covered)
        if self.source.capture and name in scope.sources and calendar.capture_period is None and covered:
            yield (
                f"{name} is not captured: it can only be read as it is now, and its `end`, "
                f"{calendar.end}, has passed. Move or remove `end` to capture it."
            )
        if name in scope.sources and any(key is None or calendar.spans(key) for key in covered):
            yield from self._path_warnings()
        yield from self._kept_delivery_warnings(scope)
        if self.snapshot.scan.rows_outside:
            yield describe_rows_outside(name, self.snapshot.scan.rows_outside)
        if unread := self.snapshot.scan.after_end:
            yield (
                f"{describe_partitions(name, unread)}: delivered after the source's `end`, {self.source.end}, "
                "so not read. Move or remove `end`, or take the files away."
            )
        if self.source.has_location and not (self.source.path or self.source.capture):
            yield from self._edit_warnings(covered)
            if self.table.is_partitioned and name in scope.sources and not (scope.names_periods or self.source.cursor):
                yield from self._unasked_warnings(scope, covered)

    def _path_warnings(self) -> Iterator[str]:
        name, scan = self.table.name, self.snapshot.scan
        if links := scan.broken_links:
            others = f", one of {len(links):,}" if len(links) > 1 else ""
            yield f"{name}: {links[0]} is a link to nothing{others}. Restore what it points to, or remove it."
        # Otherwise each absent delivery is reported.
        elif scan.absent_folder and self.source.missing == "skip":
            yield (
                f"{name}: {scan.absent_folder} does not exist, so there is no delivery. "
                "Check `path` and what is mounted there, or create the folder."
            )

    def _unasked_warnings(self, scope: Scope, covered: Statuses) -> Iterator[str]:
        failed = {key for key, status in covered.items() if status.state is PartitionState.FAILED}
        held = {
            key
            for key, status in covered.items()
            if status.state is PartitionState.HELD and status.has_other_delivery
            if not is_skipped(self.snapshot, key, status.wanted)
        }
        # Naming the source would also let in the held days that it has not corrected.
        for what, some, select in (("failed on", failed, f" --select {self.table.name}+"), ("held with", held, "")):
            if some and (periods := in_order(list(some.difference(self.to_fetch(scope))))):
                yield (
                    f"{describe_partitions(self.table.name, periods)}: {what} the answer that was kept, and a plain "
                    "run does not ask again. If the source has corrected it and still has all the rows, "
                    f"`partita backfill --start {periods[0]} --end {periods[-1]}{select}` reads it."
                )

    def _kept_delivery_warnings(self, scope: Scope) -> Iterator[str]:
        name, before = self.table.name, self.state.base.tables[self.table.name]
        if periods := in_order([each.period for each in scope.superseded if each.table == name]):
            yield (
                f"{describe_partitions(name, periods)}: not built, as the source's files have changed since this "
                "delivery was kept. `partita run` reads them. If all were cleared away, "
                f"`partita reprocess {f'--date {periods[0]}' if periods[0] else f'--select {name}+'}` builds it."
            )
        heads = self.state.changes.table(name).heads if scope.request.command is not Command.ROLLBACK else {}
        built = {period: head.latest.fingerprint.delivery for period, head in heads.items() if head.latest}
        if periods := in_order([key for key, each in built.items() if each in before.head(key).rejected_deliveries]):
            yield f"{describe_partitions(name, periods)}: built from a delivery that a rollback had rejected."
        if absent := describe_absent_files(self.table, self.snapshot, built, self.calendar.zone):
            yield f"{absent} If it comes, the next run adds it."

    def _absence_warnings(self, scope: Scope, covered: Statuses) -> Iterator[str]:
        name = self.table.name
        for period, status in covered.items():
            if status.inputs.has_vanished and status.state is not PartitionState.SKIPPED:
                partition = Partition(name, period)
                yield (
                    f"{partition}: its delivery, or part of it, has vanished, so the published rows are kept. "
                    f"Restore it, or take the loss with `partita accept {partition.arguments} --reason ...`."
                )
        absent = [period for period in self._absent(scope) if not scope.requires_delivery(name, period)]
        if late := [period for period in absent if not self._is_unread(scope, period)]:
            yield f"{describe_partitions(name, late)}: no delivery{self._where(late)}, so still missing."
        if unread := [period for period in absent if self._is_unread(scope, period)]:
            yield f"{describe_partitions(name, unread)}: not loaded yet. `partita run` reads the source."

    def _edit_warnings(self, covered: Statuses) -> Iterator[str]:
        newest, today = self.snapshot.deliveries.newest, self.table.fetch_settings.query
        edits = {key: edited_settings(newest[key].settings.query, today) for key in covered if key in newest}
        if periods := [period for period in edits if edits[period]]:
            keys = " or ".join(f"`{key}`" for key in sorted({key for keys in edits.values() for key in keys}))
            command = "backfill" if self.table.is_partitioned else "run"
            subject = describe_partitions(self.table.name, periods)
            yield f"{subject}: read with another {keys} than today's. `partita {command}` reads it again."

    def _absent(self, scope: Scope) -> list[PartitionKey]:
        return [
            period
            for period, status in self.state.statuses(self.table.name).items()
            if status.inputs.is_undelivered
            and not status.inputs.is_awaited
            and status.state in (PartitionState.MISSING, PartitionState.WAITING)
            and scope.covers(self.table.name, period)
        ]

    def _is_unread(self, scope: Scope, period: PartitionKey) -> bool:
        return self.table.name not in scope.sources and period not in self.snapshot.deliveries.newest

    def _where(self, periods: Sequence[PartitionKey]) -> str:
        path = expected_path(self.table, periods[0], self.calendar.zone) if len(periods) == 1 else self.source.path
        return f" at {path}" if path else ""


def expected_path(table: Table, period: PartitionKey, zone: str) -> str | None:
    """Where a source's file is looked for. Variables stay as they are written, since one may hold a secret."""
    if not (table.source and table.source.path):
        return None
    return replace_fields(table.source.path, lambda field: "".join(field.render([period], zone)))


def describe_rows_outside(source: str, rows: Mapping[Any, int]) -> str:
    """`rows` has a count for each period, oldest first."""
    counts, total = [f"{number:,} on {period}" for period, number in rows.items()], sum(rows.values())
    shown = ", ".join([*counts[:3], "...", *counts[-3:]] if len(counts) > 6 else counts)
    return (
        f"{source}: no partition has the {total:,} row{'s' * (total != 1)} dated outside the pipeline's days "
        f"({shown}). If they belong, correct their dates, or move `start` or `end`."
    )
