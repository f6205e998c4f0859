"""A Dask scheduler and worker processes on loopback, started as a user would start them."""

import os
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from partita.tasks import TELEMETRY_OFF
from tests.support.postgres import free_port
from tests.support.prefect_server import BIN, wait_for

LOOPBACK_ONLY = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class DaskCluster:
    """Its processes get `variables` and no others, each in an empty folder of its own."""

    def __init__(self, folder, forbidden, variables):
        self.folder, self.port, self.workers = folder, free_port(), {}
        self.address = f"tcp://127.0.0.1:{self.port}"
        self._numbers, self._processes = count(1), []
        self._variables = TELEMETRY_OFF | variables | {"TEST_FORBIDDEN_FOLDER": forbidden, "TEST_TRAP": folder / "trap"}

    def __enter__(self):
        from distributed import Client

        # A task is given up once it has killed two workers, not four.
        patience = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": 1}
        self._start("scheduler", ["scheduler", "--port", self.port], patience)
        try:
            self._client = Client(self.address, timeout=120, set_as_default=False)
        except BaseException:
            self._stop_all()
            raise
        return self

    def __exit__(self, *error):
        try:
            self._client.close()
        finally:
            self._stop_all()

    def _stop_all(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, name, words, variables):
        home = self.folder / name
        home.mkdir()
        variables = {"PATH": os.defpath, "HOME": home, "TMPDIR": home} | self._variables | variables
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [str(word) for word in (BIN / "dask", *words, *LOOPBACK_ONLY)],
                env={key: str(value) for key, value in variables.items()},
                cwd=home,
                stdout=log,
                stderr=log,
            )
        self._processes.append(process)
        return process

    def add_worker(self, **variables):
        name, preload = f"w{next(self._numbers)}", Path(__file__).with_name("dask_preload.py")
        words = ["worker", self.address, "--name", name, "--nthreads", 1, "--no-nanny", "--preload", preload]
        self.workers[name] = self._start(name, words, variables)
        return name

    def kill(self, name):
        process = self.workers.pop(name)
        process.kill()
        process.wait()

    def scale(self, wanted):
        """Returns the workers' names, once the scheduler knows of these and no others."""
        for name in [name for name, process in self.workers.items() if process.poll() is not None]:
            self.kill(name)
        while len(self.workers) > wanted:
            self.kill(next(reversed(self.workers)))
        while len(self.workers) < wanted:
            self.add_worker()
        wait_for(lambda: self._registered() == set(self.workers))
        return set(self.workers)

    def _registered(self):
        identity = self._client.sync(self._client.scheduler.identity, n_workers=-1)
        return {worker["name"] for worker in identity["workers"].values()}

    def has_tasks(self):
        return bool(self._client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))

    def set_trap(self, key):
        """The first worker to put a file whose path holds `key` into its store stops there for good."""
        (self.folder / "trap").write_text(key)

    def caught(self, command):
        """The name of the worker in the trap, once there is one."""

        def look():
            assert command.poll() is None, command.communicate()
            return [name for name, worker in self.workers.items() if (self.folder / f"caught-{worker.pid}").exists()]

        return wait_for(look)[0]


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.destination)) as far, suppress(OSError):
            while not self.server.is_cut:
                for end in select.select([self.request, far], [], [], 0.1)[0]:
                    if not (data := end.recv(2**20)):
                        return
                    self.server.traffic.setdefault(end, bytearray()).extend(data)
                    (far if end is self.request else self.request).sendall(data)


@contextmanager
def relay_to(cluster):
    """A second `address` for the scheduler, which keeps its `traffic`, and passes no more once it `is_cut`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as relay:
        relay.destination, relay.traffic, relay.is_cut = cluster.port, {}, False
        relay.address = f"tcp://127.0.0.1:{relay.server_address[1]}"
        threading.Thread(target=relay.serve_forever).start()
        try:
            yield relay
        finally:
            relay.is_cut = True
            relay.shutdown()
