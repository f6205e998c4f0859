"""What the parts of one run share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from partita.core.build import Build, Fingerprint
from partita.core.observer import Observer
from partita.core.snapshot import Failure, Stage
from partita.engine.executor import Executor
from partita.engine.log import RunLog
from partita.pipeline.spec import Table
from partita.planning.scope import Scope
from partita.registry.writer import Writer
from partita.workspace.workspace import Workspace

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    id: str
    scope: Scope
    workspace: Workspace
    writer: Writer
    executor: Executor
    observer: Observer
    log: RunLog
    branch_id: str | None = None
    """Set if what the run fetches belongs to a branch."""

    def failure(
        self, table: Table, fingerprint: Fingerprint, stage: Stage, error: str, build: Build | None = None
    ) -> Failure:
        return Failure(fingerprint, stage, error, self.scope.request.command, self.id, table.suite.digest, build)

    def with_progress(self, step: str, chunks: Iterator[Sequence[T]], total: int) -> Iterator[Sequence[T]]:
        done = 0
        if total:
            self.observer.progress(step, done, total)
        for results in chunks:
            yield results
            done += len(results)
            self.observer.progress(step, done, total)
