"""A pipeline with its registry and store, opened for reading or, under the lock, for writing."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from partita.core.branch import Branch
from partita.core.errors import PartitaError, UsageError, explain_disk_fault
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.request import Command, Request
from partita.pipeline.loader import read_settings
from partita.pipeline.spec import PipelineSpec
from partita.registry.branch_writer import open_branch_writer
from partita.registry.branches import find_branch, require_branch
from partita.registry.code import newest_code_id
from partita.registry.lock import holding, store_lock
from partita.registry.reader import Registry, open_registry
from partita.registry.writer import Writer, open_writer
from partita.storage.durable import flush, make_folder
from partita.storage.session import ExecutionContext
from partita.storage.store import AREAS, Store, open_store
from partita.workspace.code import ChosenCode, CodeChooser
from partita.workspace.ownership import StoreOwnership
from partita.workspace.rename import Renames

_REBASING = (Command.RUN, Command.BACKFILL, Command.REPROCESS)


@dataclass(frozen=True)
class Workspace:
    location: Location
    code: ChosenCode
    registry: Registry
    store: Store
    now: datetime
    branch: Branch | None = None
    """The branch that is read, written or published. None on main, and for a branch that is being created."""

    @property
    def branch_id(self) -> str | None:
        return self.branch.id if self.branch else None

    @property
    def pipeline(self) -> PipelineSpec:
        return self.code.pipeline

    @property
    def context(self) -> ExecutionContext:
        return ExecutionContext(self.store, self.pipeline.timezone)

    @property
    def renames(self) -> Renames:
        return Renames(self.location, self.registry, self.store, self.code)

    @property
    def store_ownership(self) -> StoreOwnership:
        return StoreOwnership(self.store, self.location.home, self.registry)


@contextmanager
def open_workspace(
    location: Location, now: datetime | None = None, request: Request | None = None
) -> Iterator[Workspace]:
    """For reading. A `request` chooses the code that it would run."""
    with _disk_faults_explained(), open_registry(location, read_settings(location.folder).name) as registry:
        yield _workspace(location, registry, now, request, is_writing=False)


@contextmanager
def open_for_writing(
    location: Location,
    purpose: str,
    now: datetime | None = None,
    observer: Observer | None = None,
    request: Request | None = None,
    adopting: bool = False,
    frees_files: bool = False,
) -> Iterator[tuple[Workspace, Writer]]:
    """The folder is read once the lock is held, so a writer that has waited uses the newest code."""
    name, on_wait = read_settings(location.folder).name, (observer or Observer()).waiting
    with ExitStack() as stack:
        stack.enter_context(_disk_faults_explained())
        registry = stack.enter_context(open_registry(location, name))
        if frees_files:
            # Before main's lock, so that waiting for a branch holds up no run on main.
            stack.enter_context(
                holding(store_lock(registry.database, name, False), lambda: on_wait("a run on a branch"))
            )
        writer: Writer
        if location.branch:
            _require_main(registry)
            writer = stack.enter_context(open_branch_writer(registry, location.branch, on_wait))
        else:
            writer = stack.enter_context(open_writer(registry, purpose, on_wait))
        workspace = _workspace(location, registry, now, request, is_writing=True)
        if workspace.pipeline.name != name:
            raise PartitaError("the pipeline was renamed while this command waited", "Run the command again.")
        workspace.renames.require_open_periods()
        # A branch's diff shows the loss.
        if request and request.command in _REBASING and not location.branch:
            workspace.renames.require_captures_and_files(request)
        if not adopting:
            workspace.store_ownership.require()
            _prepare_store(workspace.store, writer, is_alone=frees_files)
        yield workspace, writer


def _require_main(registry: Registry) -> None:
    if not registry.number():
        remedy = "Run the pipeline first. In a second checkout, set PARTITA_STATE to production's .partita folder."
        raise UsageError(f"{registry.pipeline} has published nothing here, so there is nothing to branch from", remedy)


def _prepare_store(store: Store, writer: Writer, is_alone: bool) -> None:
    make_folder(store.folder)
    lock = store_lock(writer.registry.database, writer.registry.pipeline, shared=False)
    with writer.undisturbed(store.folder):
        # A run on a branch may be using the scratch folder.
        if writer.follows_crash and not is_alone and lock.try_to_take():
            store.clear_scratch()
            lock.release()
    if writer.follows_crash or not writer.registry.has_runs():
        # A killed run, or whoever made these folders, may have left names that a power cut would undo.
        inner = [path for area in AREAS for pattern in (area, f"{area}/*") for path in store.folder.glob(pattern)]
        for folder in (*inner, store.folder):
            flush(folder)
        for folder in store.folder.parents:
            with suppress(OSError):
                flush(folder)


def _workspace(
    location: Location, registry: Registry, now: datetime | None, request: Request | None, is_writing: bool
) -> Workspace:
    command = request.command if request else None
    with registry.database.reading():
        chooser = CodeChooser(location, registry, request)
        if location.branch:
            may_create = is_writing and command is Command.REPROCESS
            branch = (find_branch if may_create else require_branch)(registry, location.branch)
            code = chooser.for_branch(location.branch, branch, is_writing and command in _REBASING)
        else:
            # A publish that is retried finds its branch gone.
            branch = find_branch(registry, request.branch) if request and request.branch else None
            code = chooser.to_publish(branch) if branch else chooser.for_main()
        code = replace(code, newest_id=newest_code_id(registry))
    store = open_store(location.store_of(registry.pipeline), location.state_folder)
    return Workspace(location, code, registry, store, now or datetime.now(UTC), branch)


@contextmanager
def _disk_faults_explained() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise explain_disk_fault(error) from error
