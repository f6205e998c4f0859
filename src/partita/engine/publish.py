"""From a run's staged heads to the catalog, and from the catalog to the targets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from partita.core.errors import PartitaError, TransientError
from partita.core.partition import Day, Partition
from partita.core.records import CheckResult
from partita.engine.executor import Executor, LoadJob
from partita.engine.ledger import Ledger
from partita.pipeline.loader import load_pipeline
from partita.pipeline.settings import TargetSettings
from partita.planning.facts import NOTHING, Build, Head, Snapshot, Stage
from partita.planning.planner import Planner
from partita.registry import provenance
from partita.registry.writer import Change
from partita.targets.catalog import Catalog, PublishedBuild
from partita.targets.kinds import open_target
from partita.workspace.ownership import foreign_targets
from partita.workspace.removed_tables import leftover_warnings
from partita.workspace.workspace import Workspace

_LOAD_TRIES = 3


def changes_of(planner: Planner) -> Iterator[Change]:
    for name in planner.pipeline.tables:
        heads = planner.snapshot.tables[name].heads
        for day, before in sorted(planner.replaced[name].items(), key=lambda item: str(item[0])):
            if action := _action(before or NOTHING, heads[day]):
                yield Change(Partition(name, day), action, heads[day])


def _action(before: Head, after: Head) -> str | None:
    if after.build != before.build:
        return "published" if after.build else "withdrawn"
    if after.proof != before.proof:
        return "verified"
    return "checked" if after != before else None


def read_catalog(workspace: Workspace, as_of: int | None = None) -> Catalog:
    return _catalog(workspace, *workspace.registry.heads(as_of))


def catalog_of(workspace: Workspace, snapshot: Snapshot) -> Catalog:
    return _catalog(workspace, snapshot.number, {name: facts.heads for name, facts in snapshot.tables.items()})


def _catalog(workspace: Workspace, number: int, heads: Mapping[str, Mapping[Day, Head]]) -> Catalog:
    visible = [table for table in workspace.pipeline.tables.values() if not table.hidden]
    tables: dict[str, list[PublishedBuild]] = {}
    proofs: dict[int, int] = {}
    for table in visible:
        published = [(head.build, head.proof, head.suite) for head in heads[table.name].values()]
        tables[table.name] = [_published(build, suite) for build, _, suite in published if build]
        tables[table.name].sort(key=lambda build: build.day or workspace.pipeline.start)
        proofs |= {build.id: proof.id for build, proof, _ in published if build and proof and proof is not build}

    def checks(builds: Sequence[PublishedBuild]) -> dict[int, list[CheckResult]]:
        judged = {proofs.get(build.build_id, build.build_id): build.build_id for build in builds}
        return {judged[id_]: results for id_, results in workspace.registry.checks(judged).items()}

    def ever_published(table: str) -> list[PublishedBuild]:
        return [_published(build, "") for build in workspace.registry.ever_published(table)]

    def published_at(table: str, number: int) -> list[PublishedBuild]:
        builds = [
            _published(head.build, "") for head in workspace.registry.heads(number)[1][table].values() if head.build
        ]
        return sorted(builds, key=lambda build: str(build.day))

    keys = {
        table.name: table.model.key if table.model.kind == "upsert" else ("sk",) for table in visible if table.keyed
    }
    # Until new code has been built, the published rows may have another key.
    keys = {name: key for name, key in keys.items() if _is_todays_code(workspace, name, heads[name].get(None))}
    publisher = partial(provenance.publisher, workspace.registry)
    has_runs = partial(provenance.has_runs, workspace.registry)
    return Catalog(
        workspace.pipeline.name, number, tables, keys, checks, ever_published, published_at, publisher, has_runs
    )


def _is_todays_code(workspace: Workspace, name: str, head: Head | None) -> bool:
    today = workspace.registry.label(workspace.pipeline.tables[name])
    return head is not None and head.proof is not None and head.proof.recipe.version == today


def _published(build: Build, suite: str) -> PublishedBuild:
    sizes = build.rows_in, build.rows_dropped, build.seconds
    return PublishedBuild(build.id, build.day, build.file, build.recipe.version, build.run_id, *sizes, suite)


def require_targets(workspace: Workspace, catalog: Catalog) -> None:
    """Refuse if any target is another registry's."""
    for refusal in foreign_targets(workspace.pipeline, workspace.context, catalog).values():
        raise refusal


def targets_behind(workspace: Workspace, catalog: Catalog) -> Iterator[TargetSettings]:
    """A registry that has published nothing leaves them alone."""
    for target in workspace.pipeline.targets if catalog.number else ():
        if not open_target(target, workspace.pipeline.folder, workspace.context).is_current(catalog):
            yield target


def load_targets(workspace: Workspace, catalog: Catalog, steps: Executor, ledger: Ledger) -> None:
    """Only a load made under the lock from start to end counts: another may have put an older state over a newer."""
    writer = workspace.writer
    assert writer is not None
    try:
        workspace.store_ownership.require()
        workspace.store_ownership.record()
    except (PartitaError, OSError) as error:
        ledger.warnings.append(f"The store has not recorded this publication: {error}")
    for _ in range(_LOAD_TRIES):
        with writer.undisturbed(workspace.context.store.folder):
            errors = _load_each(workspace, catalog, steps, ledger) if writer.holds_lock() else []
        if writer.holds_lock():
            for target, cause in errors:
                note = "\n  The registry has published; the next run loads this target again."
                ledger.fail(Partition(target, None), Stage.LOAD, f"{cause}{note}")
            ledger.warnings += leftover_warnings(workspace, catalog)
            return
        writer.take_over()
        workspace = replace(workspace, pipeline=load_pipeline(workspace.pipeline.folder))
        catalog = read_catalog(workspace)
    raise TransientError(
        "the connection to the registry, and with it the writer's lock, was lost each time the targets were loaded",
        "Check the server, and that no pooler in transaction mode is in between. The next run loads them again.",
    )


def _load_each(workspace: Workspace, catalog: Catalog, steps: Executor, ledger: Ledger) -> list[tuple[str, str]]:
    """Returns each target that failed, with its error."""
    errors = []
    for target in targets_behind(workspace, catalog):
        job = LoadJob(workspace.context, workspace.pipeline.folder, target, catalog)
        try:
            ledger.notes.append(steps.load(job))
        except (PartitaError, OSError) as error:
            errors.append(
                (
                    str(job).replace("load", "target", 1),
                    str(error).removeprefix(f"{target.type} target {target.schema_}: "),
                )
            )
    return errors
