"""The warm processes of `partita serve`: one for each run, and always one waiting."""

import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path

from partita.flows.service.server import with_variables
from partita.flows.service.worker import wait_for_run

_CONTEXT = multiprocessing.get_context("forkserver")


class WorkerProcess:
    def __init__(self, folder: Path) -> None:
        self.channel, theirs = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(target=wait_for_run, args=(theirs, folder))
        self.process.start()
        theirs.close()

    def end(self, grace_seconds: float = 0) -> None:
        """A run may be killed at any moment: it publishes in one transaction, and its lock dies with it."""
        self.process.join(grace_seconds)
        if self.process.pid and self.process.exitcode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
        self.channel.close()


class WorkerPool:
    """Creating this starts to load the libraries in the background, with the environment as it is now."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._spare: WorkerProcess | None = None
        self._closed = False
        _CONTEXT.set_forkserver_preload(["partita.flows.service.preload"])
        # Or a file in the current folder could stand in for a library of the same name.
        with with_variables({"PYTHONSAFEPATH": "1"}):
            forkserver.ensure_running()

    def prepare(self) -> None:
        with self._lock:
            if self._spare is None and not self._closed:
                self._spare = WorkerProcess(self._folder)

    def wait_until_ready(self) -> None:
        self.prepare()
        assert self._spare
        self._spare.channel.poll(None)

    def take(self) -> WorkerProcess:
        with self._lock:
            spare, self._spare = self._spare, None
        if spare and spare.process.is_alive():
            return spare
        return WorkerProcess(self._folder)

    def close(self) -> None:
        """The two helper processes of `multiprocessing` end by themselves, as soon as this process has."""
        with self._lock:
            self._closed = True
            if self._spare:
                self._spare.end()
