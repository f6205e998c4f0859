"""Imported once by the process from which `partita serve` forks its runs, so that each starts with all this loaded.

Nothing here may start a thread or open a connection: a fork would copy neither.
"""

import atexit
import gc
import os
import pkgutil
from contextlib import suppress
from importlib import import_module

_PACKAGES = (
    *("engine", "expectations", "inspect", "pipeline", "planning", "registry", "sources", "targets", "transforms"),
    "workspace",
)
_MODULES = (
    *(
        f"partita.flows.{name}"
        for name in ("run", "backfill", "reprocess", "publish", "rollback", "in_process", "service.worker")
    ),
    "partita.reports.outcome_markdown",
    "partita.tasks.prefect_tasks",
    # These would be imported on first use.
    "anyio._backends._asyncio",
    "encodings.utf_8_sig",
    "fastapi.encoders",
    "prefect.utilities.visualization",
    "prefect.task_engine",
)


def _load_modules() -> None:
    import_module("partita.expectations.gate").warm_up()
    import_module("partita.expectations.adapter").built_in_expectations()
    names = list(_MODULES)
    for package in _PACKAGES:
        found = pkgutil.walk_packages(import_module(f"partita.{package}").__path__, f"partita.{package}.")
        # Only a fetch imports dlt, which turns its telemetry off first.
        names += [module.name for module in found if not module.name.startswith("partita.sources.dlt.")]
    for name in names:
        # This only saves time: a run that needs what is missing here imports it, and reports the fault.
        with suppress(ImportError):
            import_module(name)


os.setpgid(0, 0)  # Ctrl-C is for the service, which then stops this process.
os.environ.pop("PYTHONSAFEPATH", None)  # It has done its job, and is not meant for scripts that users' code starts.
gc.disable()
_load_modules()
# Frozen objects are never scanned, so a run neither spends time on them nor copies their pages.
gc.freeze()
gc.enable()
# Unloading the modules would keep this process for a second after the service has ended.
atexit.register(os._exit, 0)
