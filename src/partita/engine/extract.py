"""Building a source: from a stored delivery to typed rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from partita.core.build import Build, BuildFile
from partita.core.checks import HAS_NO_COPIES, HAS_ROWS, IS_NOT_CUT_SHORT, CheckResult
from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.core.snapshot import Head, Stage
from partita.engine.builder import Builder, new_builds
from partita.engine.executor import LIGHT_WORK_PER_JOB, chunks
from partita.engine.first_capture import refuse_recaptured_rows
from partita.engine.log import RunLog
from partita.engine.mark_clashes import refuse_mark_clashes
from partita.engine.moved_rows import refuse_moved_rows
from partita.engine.overwritten_files import with_only_late_rows
from partita.engine.repeated_rows import RepeatedRows
from partita.engine.resent_files import ResentFiles
from partita.engine.shifted_periods import refuse_shifted_periods, require_same_sorting
from partita.engine.vanished_corrections import refuse_redated_corrections
from partita.engine.waiting_answers import refuse_outdated_answers
from partita.engine.withheld import withheld_builds
from partita.jobs import BuildSpec
from partita.pipeline.settings import SourceSettings
from partita.planning.scope import Scope
from partita.planning.status import PartitionStatus
from partita.transforms.date_joins import is_only_looked_up

_COPIES_NAMED = 10


class SourceBuilder(Builder):
    @property
    def source(self) -> SourceSettings:
        assert self.table.source is not None
        return self.table.source

    def spec(self, period: PartitionKey, status: PartitionStatus, incremental: bool) -> BuildSpec:
        stored = status.inputs.delivery
        assert stored is not None
        require_same_sorting(self.table, stored, status.published)
        return BuildSpec(period, stored.as_delivery(), published=status.published and status.published.file)

    def spec_to_reproduce(self, build: Build, status: PartitionStatus) -> BuildSpec | None:
        stored = self.state.table(self.table.name).deliveries.behind(build)
        if stored is None or build.version != status.wanted.version:
            return None
        return BuildSpec(build.period, stored.as_delivery(), published=build.file)

    def complete(self, build: Build, status: PartitionStatus) -> Build:
        stored = status.inputs.delivery
        return build._replace(incomplete=build.rows_dropped > 0, delivery_id=stored.id if stored else None)

    @property
    def obstacle(self) -> str:
        if self.source.has_location:
            return ""
        return (
            "this folder does not say where the source is\n  Pull the pipeline.yaml that has it, then run this again."
        )

    def chunks(self, specs: Sequence[BuildSpec], workers: int) -> list[tuple[BuildSpec, ...]]:
        # A file that holds many periods is parsed once for each job.
        shares_files = self.source.date_column and not self.source.database
        return chunks(specs, 1, LIGHT_WORK_PER_JOB) if shares_files else chunks(specs, workers)

    def report(self, build: Build, log: RunLog) -> None:
        super().report(build, log)
        if build.source.rejects:
            partition = Partition(self.table.name, build.period)
            log.warnings.append(
                f"{partition}: {build.rows_dropped:,} of {build.rows_in:,} rows were rejected, "
                f"such as {self._first_rejected(build.source.rejects)}. "
                f"`partita explain {partition.arguments}` shows them."
            )

    def _first_rejected(self, rejects: BuildFile) -> str:
        import pyarrow.parquet as pq

        with pq.ParquetFile(self.context.store.local(rejects.key)) as file:
            [first] = next(file.iter_batches(1, columns=["file", "line", "reason"])).to_pylist()
        return f"{first['file']}:{first['line']}: {first['reason']}"

    def built_in_checks(self, builds: Sequence[Build]) -> dict[PartitionKey, list[CheckResult]]:
        """Being checks lets an empty, doubled or shortened delivery be accepted."""
        resent = self._resent_files.copies(builds) if self._resent_files else {}
        repeated = self._repeated_rows.copies(builds) if self._repeated_rows else {}
        resent = repeated | {period: copies for period, copies in resent.items() if copies}
        snapshot = self.state.table(self.table.name)
        late = with_only_late_rows(self.table, snapshot, builds, self.context)
        return {
            build.period: self._failed_checks(build, resent.get(build.period, []), build.period in late)
            for build in builds
        }

    def _failed_checks(self, build: Build, resent: Sequence[tuple[str, str]], is_late: bool) -> list[CheckResult]:
        failed, rows, rejected = [], build.file.rows, build.rows_dropped
        if rows == 0 and (rejected or not self.source.allow_empty):
            observed = f"all {rejected:,} rows were rejected" if rejected else "the delivery is empty"
            failed.append((HAS_ROWS, "at least 1 row, or `allow_empty: true`", observed))
        if copies := [*build.source.copies, *resent]:
            pairs = [f"{copy} has the same rows as {original}" for copy, original in copies]
            more = [f"and {len(pairs) - _COPIES_NAMED:,} more"] if len(pairs) > _COPIES_NAMED else []
            expected = (
                f"new rows each {self.source.every}, a `date_column`, or `allow_duplicates: true`" if resent else ""
            )
            failed.append((HAS_NO_COPIES, expected, "; ".join(pairs[:_COPIES_NAMED] + more)))
        elif later := self._captured_again(build):
            expected = "rows that no other capture has"
            failed.append(
                (HAS_NO_COPIES, expected, f"the capture of {later} was made without it, and has its rows too")
            )
        if cut := self._files_cut_short(build):
            observed = f"{', '.join(cut)} is only the start of the published file, and may still be being copied"
            failed.append((IS_NOT_CUT_SHORT, "", observed))
        elif is_late:
            expected = f"all the {self.source.every}'s rows, or each delivery in a file of its own, with * in `path`"
            observed = "the file seems to have only late rows of it, which would replace the published ones"
            failed.append((IS_NOT_CUT_SHORT, expected, observed))
        return [CheckResult(check, None, "critical", False, True, rows, wanted, seen) for check, wanted, seen in failed]

    @property
    def _may_repeat(self) -> bool:
        return self.source.allow_duplicates or self.state.pipeline.is_feed(self.table)

    @property
    def _counts_repeats(self) -> bool:
        """Whether a delivery alone gives its rows their period, and a reader would count them again."""
        is_list = self.state.pipeline.is_daily_list(self.table)
        return not (self.source.date_column or self.source.capture or self._may_repeat or is_list)

    @cached_property
    def _resent_files(self) -> ResentFiles | None:
        if not (self.source.is_watched and self._counts_repeats):
            return None
        return ResentFiles(self.table, self.state.table(self.table.name), self.context)

    @cached_property
    def _repeated_rows(self) -> RepeatedRows | None:
        if not self._counts_repeats or is_only_looked_up(self.table, self.state.pipeline.tables):
            return None
        has_new_ids = self._resent_files.has_new_ids if self._resent_files else None
        return RepeatedRows(self.table, self.state.table(self.table.name), self.context, has_new_ids)

    def _captured_again(self, build: Build) -> PartitionKey:
        """As it was skipped, outside the source's days or only on a branch when a later period was captured."""
        snapshot, period = self.state.table(self.table.name), build.period
        old = snapshot.head(period).latest
        is_published = old and old.fingerprint.delivery == build.fingerprint.delivery
        if self.source.capture != "changes" or not period or is_published or self._may_repeat:
            return None
        later = (each for key, each in snapshot.deliveries.newest.items() if key and key > period)
        return next((each.period for each in later if each.was_captured_without(period)), None)

    def _files_cut_short(self, build: Build) -> list[str]:
        snapshot = self.state.table(self.table.name)
        old = snapshot.head(build.period).latest
        if not (self.source.path and old and 0 < build.file.rows < old.file.rows):
            return []
        from partita.sources.files.partial_files import is_start_of

        before, now = snapshot.deliveries.behind(old), snapshot.deliveries.behind(build)
        earlier = {part.location: part for part in before.parts} if before else {}
        parts = now.parts if now else ()
        return [part.location for part in parts if is_start_of(part, earlier.get(part.location), self.context.store)]

    def withheld(self, builds: Sequence[Build], scope: Scope) -> dict[PartitionKey, Stage]:
        found = withheld_builds(self.table, self.state, builds, scope, self.context)
        return {build.period: stage for build, stage in found}

    def refusals(self, heads: Mapping[PartitionKey, Head]) -> dict[PartitionKey, str]:
        if not self.table.is_partitioned:
            return {}
        snapshot = self.state.table(self.table.name)
        clashes = refuse_mark_clashes(snapshot, heads)
        if self.source.capture:
            return clashes | refuse_recaptured_rows(self.table, self.state, heads, self.context)
        passed = {period: build for period, build in new_builds(snapshot, heads).items() if period not in clashes}
        withdrawn = {period for period, head in heads.items() if head.latest is None}
        before = self.state.statuses(self.table.name)
        is_feed, folder = self.state.pipeline.is_feed(self.table), self.state.pipeline.folder
        moves = refuse_moved_rows(self.table, snapshot, before, passed, withdrawn, is_feed, folder, self.context)
        if not self._may_repeat:
            moves |= refuse_redated_corrections(self.table, snapshot, heads, self.context)
            moves |= refuse_outdated_answers(self.table, self.state, passed, self.context)
        return clashes | moves | refuse_shifted_periods(self.table, snapshot, passed, self.context)
