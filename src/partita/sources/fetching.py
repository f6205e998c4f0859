"""Keep a source's deliveries as raw. Turning them into typed rows is `reading`'s job."""

from importlib import import_module

from partita.jobs import FetchJob
from partita.records import Delivery, Failed

# By the key that says where a source comes from. Each module loads its own libraries, so they are imported on use.
_FETCHERS = {
    "path": ("files", "fetch_files"),
    "database": ("remote.database", "fetch_database"),
    "url": ("remote.http", "fetch_http"),
    "python": ("remote.python", "fetch_python"),
}


def fetch_deliveries(job: FetchJob) -> list[Delivery | Failed]:
    """One result for each of `job.days`, in order."""
    module, function = next(fetcher for key, fetcher in _FETCHERS.items() if getattr(job.table.source, key))
    return list(getattr(import_module(f"partita.sources.{module}"), function)(job))
