"""What a waiting run process can do before it knows its request. It writes nothing, and keeps nothing open."""

import gc
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb

from partita.core.location import Location
from partita.pipeline.loader import read_settings
from partita.registry.connection import registry_url
from partita.registry.reader import open_registry
from partita.storage.instances import borrow
from partita.storage.store import open_store
from partita.tasks.pools import worker_count


def warm_up(folder: Path) -> None:
    """The run meets any fault here again, and reports it."""
    with suppress(Exception):
        location, settings = Location(folder), read_settings(folder)
        duckdb.sqltype("DECIMAL(12, 2)")  # Starts the instance that reads the names of types.
        store = open_store(location.store_of(settings.name), location.state_folder)
        with ExitStack() as stack:
            # A lone job has every core, and jobs side by side have one each.
            for threads in (1, 1, worker_count()):
                db = stack.enter_context(borrow(store.folder, store.scratch_folder, settings.timezone, threads))
                db.sql("SELECT 1 AS one").to_arrow_table()
        url = registry_url(location)
        if url.get_backend_name() != "sqlite" or Path(str(url.database)).exists():
            with open_registry(location, settings.name) as registry:
                registry.snapshot({})
    # The snapshot lasts as long as the run, so the collector need not walk it.
    gc.freeze()
