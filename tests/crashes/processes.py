"""Commands in processes of their own, which stop at a chosen point so that a test can kill or overtake them.

A point is a stage ("fetch orders", "build lines", "publish", "load duckdb") or what is about to happen in it:
"rename PATH", "remove PATH", "read PATH", "registry SQL", "commit" and "target SQL"."""

import multiprocessing
import os
import re
import signal
import sys
import time
import traceback
import uuid
from contextlib import suppress
from dataclasses import dataclass

import psycopg
from sqlalchemy import Engine, event

from partita.core.errors import PartitaError
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.request import Command
from partita.engine import steps
from partita.maintenance.gc import collect
from tests.support.project import Project

PATIENCE_SECONDS = 120
"""Only a test that would hang waits this long."""
_PRELOADED = [
    *(__name__, "pytest", "pandas", "pyarrow.csv", "alembic.command", "sqlalchemy.dialects.postgresql"),
    *("sqlalchemy.dialects.sqlite", "partita.engine.build_job", "partita.inspect.diff", "partita.sources.files.fetch"),
    *("partita.sources.read", "partita.transforms.kinds", "partita.targets.duckdb_views"),
    *("partita.targets.parquet.target", "partita.targets.postgres.target"),
]
_STAGES_BY_STATEMENT = {
    r"UPDATE pipeline SET writer=\S+, holder": "plan",
    "UPDATE pipeline SET number": "publish",
    "UPDATE build SET collected": "free",
}


@dataclass
class Ending:
    outcome: dict | None = None
    refusal: str = ""
    bug: str = ""

    @property
    def errors(self):
        """All that the command would print as an error."""
        assert not self.bug, self.bug
        return [self.refusal] if self.refusal else [entry["error"] for entry in self.outcome.get("failed", ())]


class Process:
    """`command` is a method of `Project`, or "gc". It stops once it has met each of the patterns `stop_at` in turn.

    The option `on` names a branch to work on.
    """

    def __init__(self, folder, command, *arguments, stop_at=(), **options):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self.run_id, self.stages, self.ending = str(uuid.uuid4()), [], None
        self._pipe, theirs = context.Pipe()
        variables = {name: value for name, value in os.environ.items() if name.startswith("PARTITA_")}
        call = folder, command, arguments, options, self.run_id
        self._process = context.Process(target=_main, args=(theirs, variables, stop_at, call), daemon=True)
        self._process.start()
        self.pid = self._process.pid
        theirs.close()

    def stopped(self):
        self._until("stopped")
        return self

    def waiting(self):
        """Returns for whom it waits."""
        return self._until("waiting")

    def resume(self, stop_at=()):
        self._pipe.send(stop_at)
        return self

    def finish(self):
        self._until("ended")
        self._process.join(PATIENCE_SECONDS)
        return self.ending

    def succeed(self):
        assert self.finish().errors == []
        return self.ending.outcome

    def kill(self):
        """Returns whether the signal came before the command had ended."""
        if self._process.is_alive():
            self._process.kill()
        self._process.join(PATIENCE_SECONDS)
        with suppress(EOFError, ConnectionError):
            while True:
                self._receive()
        return self.ending is None and self._process.exitcode == -signal.SIGKILL

    def _until(self, wanted):
        while True:
            kind, value = self._receive()
            if kind == wanted:
                return value
            assert kind not in ("ended", "stopped"), f"not {wanted} but {kind}: {value}"

    def _receive(self):
        assert self._pipe.poll(PATIENCE_SECONDS), f"no sign of life after {self.stages[-1:]}"
        kind, value = self._pipe.recv()
        if kind == "stage":
            self.stages.append(value)
        elif kind == "ended":
            self.ending = value
        return kind, value


class _Probe(Observer):
    """In the child. It only watches and waits: nothing that the engine does is replaced."""

    def __init__(self, pipe, stop_at):
        self._pipe, self._stop_at = pipe, list(stop_at)

    def waiting(self, holder):
        self._pipe.send(("waiting", holder))

    def stage(self, name):
        self._pipe.send(("stage", (name, time.process_time())))
        self.point(name)

    def point(self, text):
        if self._stop_at and re.match(self._stop_at[0], text):
            del self._stop_at[0]
            if not self._stop_at:
                self._pipe.send(("stopped", text))
                self._stop_at = list(self._pipe.recv())

    def install(self):
        sys.addaudithook(self._on_file)
        event.listen(Engine, "before_cursor_execute", lambda _, __, sql, *rest: self._on_statement(sql))
        event.listen(Engine, "commit", lambda _: self.point("commit"))
        for name in ("fetch", "build", "gate"):
            _before(steps, name, lambda job, name=name: self.stage(f"{name} {job.table.name}"))
        _before(steps, "load", lambda job: self.stage(f"load {job.target.type}"))
        _before(psycopg.Connection, "execute", lambda _, sql, *rest, **more: self._on_target(sql))
        _before(psycopg.Connection, "__exit__", lambda *_: self.point("target COMMIT"))

    def _on_file(self, name, arguments):
        if name == "os.rename":
            self.point(f"rename {arguments[1]}")
        elif name == "os.remove":
            self.point(f"remove {arguments[0]}")
        elif name == "open":
            self.point(f"read {arguments[0]}")

    def _on_statement(self, sql):
        for pattern, stage in _STAGES_BY_STATEMENT.items():
            if re.match(pattern, sql):
                self.stage(stage)
        self.point(f"registry {sql.strip()}")

    def _on_target(self, sql):
        self.point(f"target {sql if isinstance(sql, str) else sql.as_string()}")


def _before(owner, name, watcher):
    original = getattr(owner, name)

    def watched(*arguments, **options):
        watcher(*arguments, **options)
        return original(*arguments, **options)

    setattr(owner, name, watched)


def _main(pipe, variables, stop_at, call):
    for name in [name for name in os.environ if name.startswith("PARTITA_")]:
        del os.environ[name]
    os.environ.update(variables)
    probe = _Probe(pipe, stop_at)
    probe.install()
    probe.stage("start")
    try:
        ending = Ending(outcome=_carry_out(probe, *call))
    except PartitaError as error:
        ending = Ending(refusal=str(error))
    except Exception:
        ending = Ending(bug=traceback.format_exc())
    pipe.send(("stage", ("end", time.process_time())))
    pipe.send(("ended", ending))


def _carry_out(probe, folder, command, arguments, options, run_id):
    if command == "gc":
        return collect(Location(folder), keep_days=0, observer=probe)
    if command == "status":
        return Project(folder).status()
    if command == "rollback":
        return Project(folder).execute(Command.ROLLBACK, run_id=run_id, observer=probe, undo_run_id=arguments[0])
    return getattr(Project(folder).on(options.pop("on", None)), command)(
        *arguments, run_id=run_id, observer=probe, **options
    )
