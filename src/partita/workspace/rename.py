"""What a pipeline or a source would lose with a new name, which starts a new history and replaces the old rows."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from itertools import product
from typing import NamedTuple

from partita.core.build import Build
from partita.core.code import PROTECTION
from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.partition import Partition, describe_all
from partita.core.period import PartitionKey, in_order
from partita.core.request import Command, Request
from partita.core.snapshot import Scan, Stage, TableSnapshot
from partita.pipeline.spec import Table
from partita.planning.deliveries import DeliveryReader
from partita.planning.published_code import code_in
from partita.planning.scope import Scope, scope_of
from partita.planning.state import State
from partita.registry.provenance import newest_keys
from partita.registry.reader import Registry
from partita.sources.files.scan import scan_source
from partita.storage.store import Store
from partita.workspace.closed import closed_removals
from partita.workspace.code import ChosenCode, CodeChooser

_RESTORE_NAME = "Nothing was changed. A new name builds everything anew. Restore `name: {}` in pipeline.yaml"
_CutBuilds = Callable[[Table, TableSnapshot, Sequence[Build]], list[Build]]


class _Renamed(NamedTuple):
    """A source that takes the place of one with a history, under a new name of its own or of the pipeline."""

    old: str
    history: TableSnapshot
    new: Table
    cause: str
    remedy: str

    def refuse(self, what: str, lost: Sequence[PartitionKey], or_else: str = "") -> None:
        if lost:
            partitions = describe_all([Partition(self.old, period) for period in lost])
            raise PartitaError(f"{self.cause} has {what}: {partitions}", self.remedy + or_else)


class Renames:
    """Refuses a new name whose tables would lack what cannot be read again, or take what a rollback rejected."""

    def __init__(self, location: Location, registry: Registry, store: Store, code: ChosenCode) -> None:
        self._location, self._registry, self._store, self._code = location, registry, store, code

    def require_open_periods(self) -> None:
        for former in self._former_pipelines():
            if closed := closed_removals(former, former.heads()[1].keys()):
                raise PartitaError(
                    f"this pipeline was named {former.pipeline}, and has closed periods: {describe_all(closed)}",
                    f"{_RESTORE_NAME.format(former.pipeline)}, and `partita reopen` them before you rename it.",
                )

    def require_captures_and_files(self, request: Request) -> None:
        for each in self._sources():
            if each.new.source and each.new.source.capture:
                each.refuse("captures that cannot be made again", in_order(each.history.published()))
            else:
                each.refuse("rows whose files are gone", self._cleared_away(each, request))
                each.refuse("deliveries that a rollback holds", self._held(each), " Or correct those deliveries first.")

    def require_answers(self, fetched: State, scope: Scope, cut_builds: _CutBuilds) -> None:
        """Only its rows show that a source has dropped its past, unless whole files are gone."""
        for each in self._sources():
            new, now = each.new, fetched.table(each.new.name)
            assert new.source is not None
            kept = {
                period: old.digest
                for period, build in each.history.published().items()
                if build.file.rows and (old := each.history.deliveries.behind(build))
                if old.settings == new.fetch_settings
            }
            if new.source.path and kept and now.scan.deliveries is None:
                now = replace(now, scan=self._scan(new, in_order(kept)) or Scan())
            if new.source.path and not (new.source.date_column and _has_known_files(each, now.scan)):
                continue
            changed = {key for key, found in now.delivered.items() if key in kept and found.digest != kept[key]}
            # What the old name would have made of today's deliveries.
            answers = each.history.deliveries.plus(now.deliveries.newest.values())
            history = replace(each.history, scan=now.scan, deliveries=answers)
            read = DeliveryReader(new.source, history, fetched.calendar[new.name]).read
            builds = [
                build for key, build in now.published().items() if changed and (key in changed or key not in kept)
            ]
            cut = {build.period for build in cut_builds(new, history, builds)}
            lost = [key for key in changed if key in cut or not now.delivered[key].digest or read(key).has_vanished]
            each.refuse("rows that its source no longer gives", in_order(lost))
            if new.name in scope.tables and not (scope.request.dry_run or scope.request.command is Command.CHECK):
                _require_asked(each, changed if new.source.path else kept, fetched)

    def _former_pipelines(self) -> list[Registry]:
        """Any other name in a folder's own registry. In a shared one, its builds must be in this store."""
        others = [] if self._registry.number() else self._registry.other_pipelines()
        is_shared = bool(self._location.registry_url)
        return [each for each in others if not is_shared or any(map(self._store.exists, newest_keys(each)))]

    def _sources(self) -> Iterator[_Renamed]:
        tables, published = self._code.pipeline.tables, code_in(self._code.published)
        new = {name: each for name, each in tables.items() if each.source and name not in published}
        for former in self._former_pipelines():
            cause = f"this pipeline was named {former.pipeline}, and"
            remedy = f"{_RESTORE_NAME.format(former.pipeline)}, or move .partita aside to start without them."
            for name, history in former.snapshot(new).tables.items():
                if name in new:
                    yield _Renamed(name, history, new[name], cause, remedy)
        if not (new and (gone := published.keys() - tables.keys() - {PROTECTION})):
            return
        before = CodeChooser(self._location, self._registry, None).reading(self._code.published, gone).tables
        for old, table in product((before[name] for name in sorted(gone)), new.values()):
            if _takes_place(table, old):
                yield _Renamed(
                    old.name,
                    self._registry.snapshot({old.name: old}).tables[old.name],
                    table,
                    f"{table.name} seems to be a new name for {old.name}, which",
                    f"Nothing was changed. Restore the name. To start again without them, keep {old.name} beside "
                    f"{table.name} for one run.",
                )

    def _cleared_away(self, renamed: _Renamed, request: Request) -> list[PartitionKey]:
        """The periods that would count as vanished had the name stayed. None do if these are other files altogether."""
        pipeline, new, history = self._code.pipeline, renamed.new, renamed.history
        periods = in_order(history.published())
        if not (new.source and new.source.path and periods and (scan := self._scan(new, periods))):
            return []
        if not _has_known_files(renamed, scan):
            return []
        reader = DeliveryReader(new.source, replace(history, scan=scan), scope_of(pipeline, request).calendar[new.name])
        return [
            period for period in periods if reader.read(period).has_vanished or reader.outlasting_correction(period)
        ]

    def _held(self, renamed: _Renamed) -> list[PartitionKey]:
        """A database, API or function is taken to give its last answer again, if it is asked the same."""
        new, history = renamed.new, renamed.history
        periods = in_order([period for period, head in history.heads.items() if head.rejected_deliveries])
        if periods and new.source and new.source.path:
            found = (self._scan(new, periods) or Scan()).deliveries or {}
            digests = {period: each.digest for period, each in found.items()}
        else:
            answers = history.deliveries.newest
            digests = {period: each.digest for period, each in answers.items() if each.settings == new.fetch_settings}
        return [
            period
            for period in periods
            if (digest := digests.get(period))
            and (digest in history.head(period).rejected_deliveries or history.is_withheld(period, Stage.HOLD, digest))
        ]

    def _scan(self, source: Table, periods: Sequence[PartitionKey]) -> Scan | None:
        folder, zone = self._code.pipeline.folder, self._code.pipeline.timezone
        try:
            return scan_source(source, folder, zone, self._location.cache_folder, periods)
        except PartitaError:
            # The run reports that, and reads nothing.
            return None


def _has_known_files(renamed: _Renamed, scan: Scan) -> bool:
    assert renamed.new.source and renamed.new.source.path
    known = [part for each in renamed.history.deliveries.newest.values() for part in each.parts]
    found = {part.sha256 for each in (scan.deliveries or {}).values() for part in each.parts}
    pattern = re.sub(r"\$?\{[^}]*\}|\*\*/", "*", renamed.new.source.path.removeprefix("./"))
    return any(part.sha256 in found or fnmatch(part.location, pattern) for part in known)


def _require_asked(renamed: _Renamed, periods: Collection[PartitionKey], fetched: State) -> None:
    """Once the new name is published, no run compares it with the old."""
    now, calendar = fetched.table(renamed.new.name), fetched.calendar[renamed.new.name]
    assert renamed.new.source is not None
    due = (each for each in periods if each in calendar.periods and renamed.new.source.spans(each))
    if unasked := in_order([each for each in due if each not in now.deliveries.newest]):
        errors = (f" The last try failed: {now.failures[each].error}" for each in unasked if each in now.failures)
        remedy = "Nothing was changed. Start with a plain `partita run`, which reads them." + next(errors, "")
        renamed._replace(remedy=remedy).refuse("rows that its source has yet to give again", unasked)


def _takes_place(new: Table, old: Table) -> bool:
    if not (new.source and old.source and (new.source.capture, new.grain) == (old.source.capture, old.grain)):
        return False
    return old.source.columns.keys() <= new.source.columns.keys()
