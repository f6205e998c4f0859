"""The process of a Prefect server that partita starts: Prefect's own application, on a socket that it is handed.

It prints a line once it is ready, and stops when its standard input closes, so it never outlives its parent.
"""

import gc
import os
import socket
import sys
import threading
import time

import uvicorn
from filelock import FileLock

from partita.flows.service.busy_retries import RetryWhenBusy
from partita.flows.service.origin_check import RefuseOtherSites

_STOP_TIMEOUT_SECONDS = 8


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        from prefect.settings import get_current_settings

        # Servers that start together would each try to create the database.
        with FileLock(get_current_settings().home / "partita-server.lock"):
            await super().startup(sockets)
        gc.freeze()
        gc.enable()
        if self.started:
            print("ready", flush=True)


def _application() -> RefuseOtherSites:
    from prefect.settings import get_current_settings

    from partita.tasks.prefect_adapter import server_application

    origins = get_current_settings().server.api.cors_allowed_origins.split(",")
    return RefuseOtherSites(RetryWhenBusy(server_application()), origins)


def _stop_with_parent(server: _Server) -> None:
    os.read(sys.stdin.fileno(), 1)
    server.should_exit = True
    time.sleep(_STOP_TIMEOUT_SECONDS)
    os._exit(1)


def main(descriptor: int) -> None:
    gc.disable()
    config = uvicorn.Config(
        _application,
        factory=True,
        lifespan="on",
        log_level="error",
        timeout_keep_alive=30,
        timeout_graceful_shutdown=1,
    )
    server = _Server(config)
    threading.Thread(target=_stop_with_parent, args=(server,), daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    # The database is closed; unloading the modules would take another second.
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
