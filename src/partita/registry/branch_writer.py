"""Writing to a branch, under a lock of its own. It only adds rows, but for the branch's one."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy import Connection, insert, update

from partita.core.branch import Branch
from partita.core.errors import PartitaError
from partita.registry import rows
from partita.registry.branches import branch_values, find_branch
from partita.registry.lock import holding, store_lock, writer_lock
from partita.registry.reader import Registry
from partita.registry.writer import Writer


@contextmanager
def open_branch_writer(registry: Registry, branch: str, on_wait: Callable[[str], None]) -> Iterator["BranchWriter"]:
    lock = writer_lock(registry.database, registry.pipeline, branch)
    with (
        holding(lock, lambda: on_wait(f"another run on {branch}")),
        holding(store_lock(registry.database, registry.pipeline, shared=True), lambda: on_wait("gc")),
    ):
        writer = BranchWriter(registry, lock, branch, on_wait)
        writer.branch = branch
        writer.take_over()
        yield writer


class BranchWriter(Writer):
    def take_over(self) -> None:
        with self._fenced() as connection:
            self._mark_crashes(connection)

    def undisturbed(self, store_folder: Path) -> AbstractContextManager[None]:
        return nullcontext()

    @contextmanager
    def _fenced(self) -> Iterator[Connection]:
        """It takes turns with main's transactions, and leaves main's fence as it is."""
        take_turn = update(rows.PIPELINE).filter_by(name=self._pipeline).values(number=rows.PIPELINE.c.number)
        with self.registry.database.writing() as connection:
            connection.execute(take_turn)
            yield connection

    def save(self, branch: Branch, before: Branch | None) -> None:
        """Compare and swap."""
        with self._fenced() as connection:
            now = find_branch(self.registry, branch.name)
            if (now and (now.id, now.run_id)) != (before and (before.id, before.run_id)) or not self.holds_lock():
                cause = f"the branch {branch.name} was published, dropped or taken over while this run worked on it"
                raise PartitaError(cause, "Run the command again. Its builds are reused.")
            if before:
                own = update(rows.BRANCH).filter_by(pipeline=self._pipeline, name=branch.name)
                connection.execute(own.values(branch_values(branch)))
            else:
                connection.execute(insert(rows.BRANCH).values(pipeline=self._pipeline, **branch_values(branch)))
