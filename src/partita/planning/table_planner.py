"""Decides whether a partition is current, stale, failed and so on. Every kind of table shares this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from partita.core.build import Digests, Fingerprint
from partita.core.checks import WITH_REPLACED
from partita.core.digest import digest_of
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import Failure, Head, Stage
from partita.pipeline.spec import Table
from partita.planning.dependencies import dependency_on
from partita.planning.overrides import is_accepted_failure, is_skipped
from partita.planning.reads import Read, first_wait, wait_for
from partita.planning.scope import Scope
from partita.planning.status import (
    LEFT_FOR_REPROCESS,
    InputState,
    PartitionState,
    PartitionStatus,
    RebuildReason,
    Statuses,
    strongest,
)

if TYPE_CHECKING:
    from partita.planning.state import State

WHILE_WAITING: Digests = (("(waiting)", ""),)
"""Ends the inputs of a hold that lasts only while its partition waits. A skip ends the wait, and changes no input."""


class TablePlanner(ABC):
    """One table in one state. `source_planner.py` and `model_planner.py` have the kinds."""

    def __init__(self, table: Table, state: "State") -> None:
        self.table = table
        self.state = state
        self.snapshot = state.table(table.name)
        self.calendar = state.calendar[table.name]

    @abstractmethod
    def extra_periods(self) -> Collection[Period]:
        """Those that it has outside the calendar."""

    @abstractmethod
    def input_reader(self, earlier: Statuses) -> Callable[[PartitionKey], InputState]:
        """`earlier` grows as the table is walked, for a model that reads itself."""

    @abstractmethod
    def why_outdated(self, period: PartitionKey, built_from: Fingerprint, wanted: Fingerprint) -> RebuildReason:
        """Which part of a published partition's fingerprint is no longer today's. Some part is."""

    @property
    def is_sequential(self) -> bool:
        """Whether each partition must be built and gated before the next is planned."""
        return False

    def upserted_periods(self) -> Collection[Period]:
        """Those in which an upsert with a `date_column`, here or upstream, may have rows."""
        return ()

    def hold_for(self, rejected: Fingerprint, wanted: Fingerprint) -> Fingerprint:
        """A model's rejected inputs are being undone too, so its hold is on the inputs that it is left with."""
        return wanted._replace(version=rejected.version)

    def is_held(self, period: PartitionKey, head: Head, wanted: Fingerprint) -> bool:
        return head.hold == wanted

    def to_fetch(self, scope: Scope) -> list[PartitionKey]:
        return []

    def warnings(self, scope: Scope) -> Iterator[str]:
        """Those that only this kind of table has."""
        return iter(())

    def undelivered(self, scope: Scope) -> dict[PartitionKey, str]:
        """The absences that fail the run, each with its error."""
        return {}

    def suite_digest(self, period: PartitionKey, inputs: InputState) -> str:
        """That of the checks which the partition is due. A month that `start` or `end` cuts is never whole."""
        if not self.table.suite.digest:
            return self.table.suite.digest_for(False, self._also_checked)
        calendar = self.calendar
        is_cut = (
            period is not None
            and calendar.spans(period)
            and (period.first_day < calendar.start or period.last_day > (calendar.end or period.last_day))
        )
        return self.table.suite.digest_for(inputs.is_partial or is_cut, inputs.checked_against + self._also_checked)

    @cached_property
    def _also_checked(self) -> str:
        """What its readers change about its checks. A feed's `key` is checked once another model reads it."""
        pipeline = self.state.pipeline
        if self.table.source and self.table.source.key and pipeline.is_feed(self.table):
            return "+feed"
        return WITH_REPLACED if self.table.suite.digest and pipeline.shows_replaced_rows(self.table) else ""

    def is_checked(self, period: PartitionKey, inputs: InputState) -> bool:
        """Whether the published rows have passed today's checks."""
        snapshot = self.snapshot
        passed = snapshot.head(period).suite
        # An atomic run that they have stopped leaves their head as it was.
        if snapshot.has_failing_rows(period) and snapshot.failures[period].suite == passed:
            return False
        suite = self.table.suite
        # Release 0.1.0 filed every verdict under the suite's own digest.
        is_whole = passed == suite.digest_for(False, inputs.checked_against + self._also_checked)
        is_whole = is_whole or (passed == suite.digest and not self._also_checked)
        return is_whole or passed == self.suite_digest(period, inputs)

    def is_tested_though_stale(self, own_reason: RebuildReason | None) -> bool:
        """Old periods may lag behind a lookup for good, and data tests hold for the whole table."""
        return own_reason is RebuildReason.LOOKUP and bool(self.table.suite.data_tests)

    def keeps_failing_rows(self, period: PartitionKey, own_reason: RebuildReason | None) -> bool:
        """Whether its published rows have failed, and no plain run will replace them. Each run tests them again."""
        snapshot = self.snapshot
        if not (self.table.suite.data_tests and snapshot.has_failing_rows(period)):
            return False
        return own_reason in LEFT_FOR_REPROCESS or snapshot.is_closed(period) or snapshot.head(period).hold is not None

    def periods(self) -> list[PartitionKey]:
        if not self.table.is_partitioned:
            return [None]
        heads, calendar = self.snapshot.heads, self.calendar.periods
        kept = (key for key in heads.keys() - calendar if key and (heads[key].latest or heads[key].hold))
        outside = (*kept, *self.extra_periods(), *self.state.periods_read_by_dependants[self.table.name])
        # Sorting takes one pass over what is in order already.
        return [*sorted((*self.calendar.in_order, *set(filter(self.table.has_period, outside)) - calendar))]

    @cached_property
    def old_periods(self) -> list[Period]:
        """What is published in another grain than today's. One `reprocess` must replace it all, or rows count twice."""
        outside = self.snapshot.heads.keys() - self.calendar.periods if self.table.is_partitioned else ()
        return sorted(
            key for key in outside if key and self.snapshot.head(key).latest and not self.table.has_period(key)
        )

    @cached_property
    def built_with(self) -> set[tuple[str, object]]:
        """The versions and lookups behind what is published."""
        return {(build.version, build.fingerprint.lookups) for build in self.snapshot.published().values()}

    @cached_property
    def _is_model_in_old_form(self) -> bool:
        """Its rows of another `every` or `kind` must go, even if there are none to replace them."""
        shapes = {period is not None for period in self.snapshot.published()}
        return not self.table.source and bool(self.old_periods or shapes - {self.table.is_partitioned})

    def walk(self, known: dict[PartitionKey, PartitionStatus]) -> Iterator[tuple[PartitionKey, PartitionStatus]]:
        """Takes what it can from `known`, and adds the rest to it."""
        read_inputs, read_checked = self.input_reader(known), self.check_reader()
        for period in self.periods():
            if period not in known:
                inputs = read_inputs(period)
                if period and not self.calendar.is_over(period):
                    inputs = inputs._replace(is_partial=True)
                if self.table.suite.tables:
                    inputs = self._with_checks(period, inputs, read_checked(period))
                known[period] = self._status(period, inputs)
            yield period, known[period]

    def unaffected(self, known: Statuses, changed: Collection[PartitionKey]) -> dict[PartitionKey, PartitionStatus]:
        """The statuses that still hold once these partitions of the table have changed."""
        if not self.is_sequential:
            return {period: status for period, status in known.items() if period not in changed}
        if None in changed or not changed:
            return {}
        first = min(filter(None, changed))
        return {period: status for period, status in known.items() if period and period < first}

    def check_reader(self) -> Callable[[PartitionKey], list[Read]]:
        """For what a partition's checks see of other tables."""
        tables = [self.state.pipeline.tables[name] for name in self.table.suite.tables]
        readers = [dependency_on(each, self.table).reader(self.state) for each in tables]
        return lambda period: [read(period) for read in readers]

    def _with_checks(self, period: PartitionKey, inputs: InputState, reads: list[Read]) -> InputState:
        if followed := [read.digest for read in reads if not (period and read.dependency.is_lookup)]:
            inputs = inputs._replace(checked_against=digest_of(followed)[:16])
        # A whole month is not compared with some of its days.
        needed = [
            read for read in reads if not read.builds or (read.dependency.is_own_period and not inputs.is_partial)
        ]
        absent = [(read.table, read.gaps[0]) for read in needed if read.gaps]
        waits = [wait_for(name, period, self.state.statuses(name)) for name, period in absent]
        return inputs._replace(wait=first_wait([*filter(None, [inputs.wait]), *waits])) if waits else inputs

    def _status(self, period: PartitionKey, inputs: InputState) -> PartitionStatus:
        wanted = Fingerprint(self.snapshot.version, inputs.delivery_digest, inputs.inputs, inputs.lookups)
        head = self.snapshot.head(period)
        own_reason = self._own_reason(period, head, wanted, inputs)
        skipped = is_skipped(self.snapshot, period, wanted)
        failure = None if skipped else self._failure(period, wanted, inputs, own_reason)
        outdated = None if own_reason is RebuildReason.UNCHECKED else own_reason
        if self.snapshot.is_closed(period):
            has_new_rows = inputs.reads and not (skipped or inputs.wait)
            arrival = (
                RebuildReason.SOURCE if inputs.delivery_digest else RebuildReason.UPSTREAM if has_new_rows else None
            )
            waiting = strongest(arrival if own_reason is RebuildReason.MISSING else outdated, inputs.behind_close)
            failure = failure if self.keeps_failing_rows(period, own_reason) else None
            state = PartitionState.CLOSED
            return PartitionStatus(state, waiting, own_reason, wanted, head.latest, False, failure, inputs)
        reason = None
        if inputs.wait and head.hold and head.hold.inputs[-1:] == WHILE_WAITING:
            head = head._replace(hold=head.hold._replace(inputs=head.hold.inputs[:-1]))
        # Where today's code and inputs would give just what was restored, only an input's hold is left to show.
        shows_hold = outdated or (inputs.has_held_input and not inputs.has_no_data)
        if skipped and head.latest is None:
            # Before its hold, or its readers would wait for ever for a day that is given up.
            state = PartitionState.SKIPPED
        elif (head.hold or head.also_rejected or self.snapshot.is_withheld(period, Stage.HOLD, wanted.delivery)) and (
            (shows_hold and self.is_held(period, head, wanted)) or self._holds_folders_code(head, wanted)
        ):
            state = PartitionState.HELD
        elif failure:
            state = PartitionState.FAILED
        elif skipped or (inputs.has_no_data and head.latest is None):
            state = PartitionState.SKIPPED
        elif inputs.is_awaited or (inputs.wait and not inputs.has_no_data):
            state = PartitionState.WAITING
        elif head.latest is None and (inputs.is_undelivered or not self.old_periods):
            state = PartitionState.MISSING
        elif reason := strongest(outdated, inputs.inherited):
            state = PartitionState.STALE
        elif own_reason:
            state = PartitionState.UNCHECKED
        else:
            state = PartitionState.PARTIAL if inputs.is_partial else PartitionState.CURRENT
        is_ready = not skipped and (inputs.has_no_data or not (inputs.wait or inputs.is_undelivered))
        return PartitionStatus(state, reason, own_reason, wanted, head.latest, is_ready, failure, inputs)

    def _holds_folders_code(self, head: Head, wanted: Fingerprint) -> bool:
        """The published code runs in place of a rejected version, but the hold shows until the folder drops that."""
        rejected = self.snapshot.rejected_version
        return rejected is not None and head.hold == wanted._replace(version=rejected)

    def _own_reason(
        self, period: PartitionKey, head: Head, wanted: Fingerprint, inputs: InputState
    ) -> RebuildReason | None:
        if head.latest is None and inputs.has_no_data:
            return RebuildReason.CODE if self._is_model_in_old_form else None
        if head.latest is None:
            return RebuildReason.CODE if self.old_periods else RebuildReason.MISSING
        if head.latest.fingerprint == wanted:
            return None if self.is_checked(period, inputs) else RebuildReason.UNCHECKED
        return self.why_outdated(period, head.latest.fingerprint, wanted)

    def _failure(
        self, period: PartitionKey, wanted: Fingerprint, inputs: InputState, own_reason: RebuildReason | None
    ) -> Failure | None:
        """The last failure counts only while the same try would be made again."""
        failure = self.snapshot.failures.get(period)
        if failure is None or not failure.stage.is_fault:
            return None
        if failure.fingerprint != wanted and not self.keeps_failing_rows(period, own_reason):
            return None
        is_outdated = failure.suite != self.suite_digest(period, inputs) or is_accepted_failure(self.snapshot, failure)
        return None if failure.stage is Stage.GATE and is_outdated else failure
