"""Keep a source's deliveries as raw. Turning them into typed rows is `read`'s job."""

from importlib import import_module

from partita.core.build import Failed
from partita.core.delivery import Delivery
from partita.jobs import FetchJob

# By the key that says where a source comes from. Each module loads its own libraries, so they are imported on use.
_FETCHERS = {
    "path": ("files.fetch", "fetch_files"),
    "database": ("database.fetch", "fetch_database"),
    "url": ("http.fetch", "fetch_http"),
    "python": ("python", "fetch_python"),
    "dlt": ("dlt.fetch", "fetch_dlt"),
}


def fetch_deliveries(job: FetchJob) -> list[Delivery | Failed]:
    """One result for each of `job.periods`, in order."""
    module, function = next(fetcher for key, fetcher in _FETCHERS.items() if getattr(job.table.source, key))
    return list(getattr(import_module(f"partita.sources.{module}"), function)(job))
