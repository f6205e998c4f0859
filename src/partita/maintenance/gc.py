"""`gc`: frees the builds and deliveries that nothing needs any more."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from partita.core import limits
from partita.core.delivery import StoredDelivery
from partita.core.errors import PartitaError, UsageError
from partita.core.location import Location
from partita.core.observer import Observer
from partita.core.outcome import Cleanup
from partita.core.snapshot import TableSnapshot
from partita.engine.executor import LocalExecutor
from partita.engine.load import load_targets
from partita.engine.log import RunLog
from partita.registry.branches import read_branches
from partita.registry.provenance import known_keys
from partita.registry.retention import mark_collected, read_retention
from partita.registry.writer import Writer
from partita.storage.store import Store, raw_key
from partita.targets.catalog import Catalog
from partita.workspace.catalog import read_catalog
from partita.workspace.home import require_home
from partita.workspace.removed_tables import leftovers_of
from partita.workspace.targets import require_targets
from partita.workspace.workspace import Workspace, open_for_writing

DEFAULT_KEEP_DAYS = 30


def collect(
    location: Location,
    keep_days: int = DEFAULT_KEEP_DAYS,
    dry_run: bool = False,
    now: datetime | None = None,
    observer: Observer | None = None,
) -> Cleanup:
    """What was published at any time in the last `keep_days` is kept, so those runs can still be rolled back."""
    if not 0 <= keep_days <= limits.RANGE_DAYS:
        raise UsageError(f"--keep-days is {keep_days}", f"Give a number from 0 to {limits.RANGE_DAYS:,}.")
    with open_for_writing(replace(location, branch=None), "gc", now, observer, frees_files=True) as (workspace, writer):
        store, log = workspace.context.store, RunLog()
        sizes = dict(store.sizes())
        if sizes and not workspace.registry.has_runs():
            raise PartitaError(
                "the store has files, but the registry knows no run of this pipeline, so all would be freed",
                "Check PARTITA_REGISTRY_URL and PARTITA_STORE, or restore the registry from a backup.",
            )
        catalog = read_catalog(workspace)
        workspace.store_ownership.require(to_free=True)
        require_targets(workspace, catalog)
        require_home(workspace)
        if not dry_run:
            # A target that is behind may still read, or have yet to copy, builds that are no longer published.
            load_targets(workspace, writer, catalog, LocalExecutor(), log)
        warnings = [f"All that was ever published is kept: {each['error']}" for each in log.errors]
        since, viewed = workspace.now - timedelta(keep_days), _read_by_leftovers(workspace, catalog)
        branches = read_branches(workspace.registry)
        idle = [branch for branch in branches if branch.updated_at < since]
        live = [branch for branch in branches if branch not in idle]
        retention = read_retention(writer, None if warnings else since, viewed | _unpublished_raw(workspace), live)
        # An unknown file may be another registry's, whatever the marks say.
        young = {key for key, moment in store.written_at() if moment > since.timestamp()}
        unneeded = sorted(sizes.keys() - retention.needed - (young - known_keys(workspace.registry)))
        if not dry_run:
            # The registry first: a crash then leaves orphans, never a row that promises a file.
            for branch in idle:
                writer.remove_branch(branch)
            mark_collected(writer, retention.expired)
            _free(store, unneeded, writer)
            shown = (build for builds in catalog.tables.values() for build in builds)
            store.trim_cache(viewed.union(key for build in shown for key in build.file.keys))
        raw = sum(key.startswith("raw/") for key in unneeded)
        return Cleanup(
            dry_run=dry_run,
            keep_days=keep_days,
            builds=len(unneeded) - raw,
            raw=raw,
            bytes=sum(sizes[key] for key in unneeded),
            kept=len(sizes) - len(unneeded),
            branches=[branch.name for branch in idle],
            warnings=warnings,
        )


def _read_by_leftovers(workspace: Workspace, catalog: Catalog) -> set[str]:
    """Only a `duckdb` target reads from the store."""
    targets = [target for target in workspace.pipeline.targets if target.type == "duckdb"]
    leftovers = [each for target in targets for each in leftovers_of(workspace, catalog, target)]
    return {key for each in leftovers for build in each.builds for key in (build.file.key, *build.file.keys)}


def _unpublished_raw(workspace: Workspace) -> set[str]:
    tables = workspace.registry.snapshot(workspace.pipeline.tables).tables.values()
    return {raw_key(part.sha256) for table in tables for each in _unpublished(table) for part in each.parts}


def _unpublished(table: TableSnapshot) -> Iterator[StoredDelivery]:
    # A hold knows the rejected rows in another file only by comparing it with these.
    for period, head in table.heads.items():
        yield from filter(None, (table.deliveries.by_digest.get((period, each)) for each in head.rejected_deliveries))
    # A closed period's newest delivery may be only what was left of its correction.
    for late in filter(None, map(table.deliveries.by_id.get, table.late_deliveries)):
        published = table.published_delivery(late.period)
        if published is None or published.id < late.id:
            yield late


def _free(store: Store, keys: Sequence[str], writer: Writer) -> None:
    with writer.undisturbed(store.folder):
        for key in keys:
            # A successor may publish these very bytes again, which have this very key.
            if not writer.holds_lock():
                raise PartitaError(
                    "gc lost its connection to the registry, and with it the writer's lock",
                    "It has freed nothing since. Run the command again.",
                )
            store.delete(key)
        if writer.holds_lock():
            store.clear_scratch()
