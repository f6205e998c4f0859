"""A pipeline with its registry and store, opened for reading or, under the lock, for writing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from partita.core.errors import PartitaError, explain_disk_fault
from partita.core.location import Location
from partita.core.observer import Observer
from partita.pipeline.loader import load_pipeline, read_settings
from partita.pipeline.spec import PipelineSpec
from partita.registry.reader import Registry, open_registry
from partita.registry.writer import Writer, open_writer
from partita.storage.durable import flush, make_folder
from partita.storage.session import ExecutionContext
from partita.storage.store import AREAS, Store, open_store
from partita.workspace.ownership import StoreOwnership


@dataclass(frozen=True)
class Workspace:
    location: Location
    pipeline: PipelineSpec
    registry: Registry
    context: ExecutionContext
    now: datetime

    @property
    def store_ownership(self) -> StoreOwnership:
        return StoreOwnership(self.context.store, self.pipeline.folder, self.registry)


@contextmanager
def open_workspace(location: Location, now: datetime | None = None) -> Iterator[Workspace]:
    pipeline = load_pipeline(location.folder)
    with _disk_faults_explained(), open_registry(location, pipeline.name) as registry:
        yield _workspace(location, pipeline, registry, now)


@contextmanager
def open_for_writing(
    location: Location,
    purpose: str,
    now: datetime | None = None,
    observer: Observer | None = None,
    adopting: bool = False,
) -> Iterator[tuple[Workspace, Writer]]:
    """The folder is read once the lock is held, so a writer that has waited uses the newest code."""
    name = read_settings(location.folder).name
    with (
        _disk_faults_explained(),
        open_registry(location, name) as registry,
        open_writer(registry, purpose, (observer or Observer()).waiting) as writer,
    ):
        pipeline = load_pipeline(location.folder)
        if pipeline.name != name:
            raise PartitaError("the pipeline was renamed while this command waited", "Run the command again.")
        workspace = _workspace(location, pipeline, registry, now)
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


def _workspace(location: Location, pipeline: PipelineSpec, registry: Registry, now: datetime | None) -> Workspace:
    store = open_store(location.store_of(pipeline.name), location.state_folder)
    return Workspace(location, pipeline, registry, ExecutionContext(store, pipeline.timezone), now or datetime.now(UTC))


@contextmanager
def _disk_faults_explained() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise explain_disk_fault(error) from error
