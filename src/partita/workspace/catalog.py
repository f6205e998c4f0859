"""From the registry's heads to the catalog that queries and targets read."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from partita.core.build import Build
from partita.core.checks import CheckResult
from partita.core.period import PartitionKey, in_order
from partita.core.snapshot import Head, Snapshot
from partita.pipeline.spec import Table
from partita.registry import provenance
from partita.targets.catalog import TABLE, Catalog
from partita.workspace.workspace import Workspace

Heads = Mapping[PartitionKey, Head]


def read_catalog(workspace: Workspace, as_of: int | None = None) -> Catalog:
    """On a branch, what the branch shows."""
    branch = workspace.branch if workspace.location.branch and as_of is None else None
    number, heads = workspace.registry.heads(branch.base if branch else as_of)
    for name, changes in branch.changes.tables.items() if branch else ():
        heads[name].update(changes.heads)
    return _catalog(workspace, number, heads)


def catalog_of(workspace: Workspace, snapshot: Snapshot) -> Catalog:
    return _catalog(workspace, snapshot.number, {name: table.heads for name, table in snapshot.tables.items()})


def _catalog(workspace: Workspace, number: int, heads: Mapping[str, Heads]) -> Catalog:
    registry, tables = workspace.registry, workspace.pipeline.public_tables
    by_build = {head.build.id: head for name in tables for head in heads[name].values() if head.build}

    def checks(builds: Sequence[Build]) -> dict[int, list[CheckResult]]:
        latest = {(by_build[each.id].latest or each if each.id in by_build else each).id: each.id for each in builds}
        return {latest[id_]: results for id_, results in registry.checks(latest).items()}

    return Catalog(
        workspace.pipeline.name,
        number,
        tables={name: _published(heads[name]) for name in tables},
        keys=dict(_unique_keys(workspace, heads)),
        suites={id_: head.suite for id_, head in by_build.items()},
        checks=checks,
        ever_published=registry.ever_published,
        published_at=lambda table, number: _published(registry.heads(number)[1][table]),
        publisher=partial(provenance.publisher, registry),
        has_runs=partial(provenance.has_runs, registry),
        close_times=partial(provenance.close_times, registry),
        descriptions={name: texts for name, table in tables.items() if (texts := _descriptions(table))},
    )


def _descriptions(table: Table) -> dict[str, str]:
    """Without NUL, which YAML can escape and no target can store."""
    texts = {TABLE: table.description, **table.column_descriptions}
    return {name: text for name, written in texts.items() if (text := written.replace("\0", ""))}


def _published(heads: Heads) -> list[Build]:
    """The builds that wrote the files, with the counts of those that last verified them."""
    return [
        build if latest is build else build._replace(rows_in=latest.rows_in, rows_dropped=latest.rows_dropped)
        for build, latest, *_ in map(heads.__getitem__, in_order(heads))
        if build and latest
    ]


def _unique_keys(workspace: Workspace, heads: Mapping[str, Heads]) -> Iterable[tuple[str, tuple[str, ...]]]:
    for name, table in workspace.pipeline.public_tables.items():
        head = heads[name].get(None) if table.unique_key else None
        # Until new code has been built, the published rows may have another key.
        if head and head.latest and head.latest.version == workspace.registry.labels([table])[name]:
            yield name, table.unique_key
