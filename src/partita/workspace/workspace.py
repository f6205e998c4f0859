"""A pipeline with its registry and store, opened for reading or, under the lock, for writing."""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from pathlib import Path

from partita.core.errors import PartitaError, UsageError, explain_disk_fault
from partita.core.partition import Day, Partition
from partita.core.records import Delivery
from partita.core.request import Command, Request
from partita.engine.executor import Observer
from partita.jobs import ExecutionContext
from partita.pipeline.loader import load_pipeline, read_settings
from partita.pipeline.spec import PipelineSpec, Table
from partita.planning.planner import Planner
from partita.planning.selection import Scope, scope_of, with_windows
from partita.registry.reader import Registry, open_registry
from partita.registry.writer import Writer, open_writer
from partita.sources.files.partial_files import has_been_finished
from partita.sources.files.scan import scan_source
from partita.storage.durable import flush, make_folder
from partita.storage.opening import open_store
from partita.storage.store import AREAS, Store
from partita.workspace.ownership import StoreOwnership

STATE_FOLDER = ".partita"


@dataclass(frozen=True)
class Workspace:
    pipeline: PipelineSpec
    registry: Registry
    context: ExecutionContext
    now: datetime
    scan_errors: dict[str, str] = field(default_factory=dict)
    """Why a source's files could not be looked at. Its kept deliveries stand in for them."""
    rows_outside: dict[str, dict[date, int]] = field(default_factory=dict)
    """By source and day, how many rows its files have on days that are not the pipeline's."""
    writer: Writer | None = None

    @property
    def state_folder(self) -> Path:
        return self.pipeline.folder / STATE_FOLDER

    @property
    def store_ownership(self) -> StoreOwnership:
        return StoreOwnership(self.context.store, self.pipeline.folder, self.registry)

    def planner(self, scope: Scope | None = None) -> Planner:
        """For a plain `run`, unless told otherwise. Looks at the files if the request reads sources."""
        scope = scope or scope_of(self.pipeline, Request(Command.RUN, self.now))
        snapshot = self.registry.snapshot(self.pipeline.tables)
        planner = Planner(self.pipeline, snapshot, with_windows(scope, self.pipeline, snapshot))
        for table in self.pipeline.tables.values():
            if not (scope.reads_sources and table.name in scope.tables and table.source and table.source.path):
                continue
            facts = snapshot.tables[table.name]
            if table.source.is_watched:
                self._survey(planner, table)
            elif day := max(facts.newest, key=str, default=None):
                with suppress(PartitaError):
                    if has_been_finished(table.source, self.pipeline.folder, facts.newest[day].parts):
                        facts.unfinished = day
        return planner

    def has_new_last_day(self, scope: Scope) -> bool:
        """Whether a run surely has something to fetch, told without reading the history."""
        day = scope.last_day
        if not scope.reads_sources or day < self.pipeline.start:
            return False
        for name, table in self.pipeline.tables.items():
            is_due = table.source and table.source.is_watched and table.dated and scope.covers(name, day)
            if is_due and not self.registry.has_delivery(name, day):
                with suppress(PartitaError):
                    if self._deliveries(table, day, day):
                        return True
        return False

    def _deliveries(
        self, table: Table, first_day: date, last_day: date, rows_outside: Counter[date] | None = None
    ) -> dict[Day, Delivery]:
        cache = self.state_folder / "cache"
        return scan_source(table, self.pipeline.folder, self.context, cache, first_day, last_day, rows_outside)

    def _survey(self, planner: Planner, table: Table) -> None:
        days: Collection[date] = [day for day in planner.days(table) if day] or [self.pipeline.start]
        rows = Counter[date]()
        try:
            seen = self._deliveries(table, min(days), max(days), rows)
        except UsageError:
            raise
        except PartitaError as error:
            self.scan_errors[table.name] = str(error)
        else:
            planner.snapshot.tables[table.name].seen = seen
            # Today's rows are only waiting for the day to end.
            last = min(self.pipeline.end or date.max, Partition.shift(planner.scope.last_complete_day, 1))
            if outside := {day: rows[day] for day in sorted(+rows) if not self.pipeline.start <= day <= last}:
                self.rows_outside[table.name] = outside


@contextmanager
def open_workspace(folder: Path, now: datetime | None = None) -> Iterator[Workspace]:
    pipeline = load_pipeline(folder)
    with _disk_faults_explained(), open_registry(pipeline.folder / STATE_FOLDER, pipeline.name) as registry:
        yield _workspace(pipeline, registry, now)


@contextmanager
def open_for_writing(
    folder: Path, purpose: str, now: datetime | None = None, observer: Observer | None = None, adopting: bool = False
) -> Iterator[tuple[Workspace, Writer]]:
    """The folder is read once the lock is held, so a writer that has waited uses the newest code."""
    name = read_settings(folder).name
    with (
        _disk_faults_explained(),
        open_registry(folder.absolute() / STATE_FOLDER, name) as registry,
        open_writer(registry, purpose, (observer or Observer()).waiting) as writer,
    ):
        pipeline = load_pipeline(folder)
        if pipeline.name != name:
            raise PartitaError("the pipeline was renamed while this command waited", "Run the command again.")
        workspace = replace(_workspace(pipeline, registry, now), writer=writer)
        if not adopting:
            workspace.store_ownership.require()
            _prepare_store(workspace.context.store, writer)
        yield workspace, writer


def _prepare_store(store: Store, writer: Writer) -> None:
    make_folder(store.folder)
    with writer.undisturbed(store.folder):
        if writer.follows_crash:
            shutil.rmtree(store.scratch_folder, ignore_errors=True)
    if writer.follows_crash or not writer.registry.has_runs():
        # A killed run, or whoever made these folders, may have left names that a power cut would undo.
        inner = [path for area in AREAS for pattern in (area, f"{area}/*") for path in store.folder.glob(pattern)]
        for folder in (*inner, store.folder):
            flush(folder)
        for folder in store.folder.parents:
            with suppress(OSError):
                flush(folder)


def _workspace(pipeline: PipelineSpec, registry: Registry, now: datetime | None) -> Workspace:
    return Workspace(
        pipeline, registry, ExecutionContext(_store(pipeline), pipeline.timezone), now or datetime.now(UTC)
    )


def _store(pipeline: PipelineSpec) -> Store:
    state = pipeline.folder / STATE_FOLDER
    if not (shared := os.environ.get("PARTITA_STORE")):
        return open_store(str(state / "store"), state)
    location = shared.rstrip("/") if "://" in shared else pipeline.folder / Path(shared).expanduser()
    return open_store(f"{location}/{pipeline.name}", state)


@contextmanager
def _disk_faults_explained() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise explain_disk_fault(error) from error
