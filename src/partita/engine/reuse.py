"""Finds earlier builds with the fingerprint that is wanted, whichever run made them."""

from collections.abc import Mapping

from partita.core.build import Build
from partita.core.partition import Partition
from partita.core.period import PartitionKey
from partita.core.request import Command
from partita.engine.build_job import has_published_rows
from partita.engine.context import Run
from partita.pipeline.spec import Table
from partita.planning.status import PartitionStatus
from partita.storage.relations import scan_file
from partita.storage.session import open_session


def reusable_builds(
    table: Table, statuses: Mapping[PartitionKey, PartitionStatus], run: Run
) -> dict[PartitionKey, Build]:
    """For each partition the one that was reviewed, or else the newest, if all its files are intact."""
    workspace, store = run.workspace, run.workspace.store
    found = workspace.registry.find_builds(table.name, {period: each.wanted for period, each in statuses.items()})
    for period, status in statuses.items() if run.scope.reviewed else ():
        head = run.scope.reviewed.get(Partition(table.name, period))
        if head and head.latest and head.latest.fingerprint == status.wanted:
            found[period] = head.latest
    intact = _staying(statuses, run)
    intact.update(store.intact({key for build in found.values() for key in build.keys} - intact))
    builds = {period: build for period, build in found.items() if intact.issuperset(build.keys)}
    # A build that is newer than the published one was compared with it when it was made.
    older = [
        (build, published.file)
        for period, build in builds.items()
        if (published := statuses[period].published) and build.id < published.id and build.file != published.file
    ]
    if older:
        with open_session(workspace.context) as session:
            for build, file in older:
                if has_published_rows(table, file, build.file, scan_file(store, build.file), session):
                    builds[build.period] = build._replace(file=file)
    return builds


def _staying(statuses: Mapping[PartitionKey, PartitionStatus], run: Run) -> set[str]:
    """A publish need not hash the files that main serves already, unless it is repairing them."""
    if run.scope.request.command is not Command.PUBLISH or run.scope.damaged:
        return set()
    return {key for status in statuses.values() if status.published for key in status.published.keys}
