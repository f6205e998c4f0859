"""`verify`: proves that what is published is what was built, and that it can be built again."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from partita.core.build import Build, Failed
from partita.core.changeset import Changeset
from partita.core.checks import HAS_NO_COPIES, CheckResult
from partita.core.errors import PartitaError
from partita.core.observer import Observer
from partita.core.outcome import Remark, Verification
from partita.core.partition import Partition, is_public
from partita.core.period import PartitionKey
from partita.core.request import Command, Request
from partita.core.snapshot import UNPUBLISHED, TableSnapshot
from partita.engine.build_job import produce
from partita.engine.builder import Builder
from partita.engine.executor import chunks
from partita.engine.kinds import builder_for
from partita.engine.repeated_keys import repeated_keys
from partita.engine.same_rows import same_rows
from partita.maintenance.verify_sources import compare_sources
from partita.planning.overrides import is_accepted
from partita.planning.scope import selector_terms
from partita.storage.relations import scan, scan_file
from partita.storage.session import DuckDBSession, open_session
from partita.storage.store import Store, raw_key, sha256_in
from partita.workspace.state import read_state, scope_for
from partita.workspace.workspace import Workspace


def verify(
    workspace: Workspace, request: Request, recompute: bool, observer: Observer | None = None, sources: bool = False
) -> Verification:
    """Of the request, only the periods and `select` count. A table's inputs are verified with it."""
    upstream = tuple(f"+{term.removeprefix('+')}" for term in selector_terms(request.select))
    scope = scope_for(workspace, replace(request, command=Command.CHECK, select=upstream))
    state = read_state(workspace, scope)
    found = Verification(partitions=0, files=0, recomputed=0, problems=[], not_recomputed=[])
    for name, table in state.pipeline.tables.items():
        builds = [each.published for each in scope.covered(name, state.statuses(name)).values() if each.published]
        damaged = _check_files(workspace.context.store, name, state.table(name), builds, found)
        found["partitions"] += len(builds) if is_public(name) else 0
        if recompute:
            intact = [build for build in builds if build.period not in damaged]
            _recompute(builder_for(table, state, workspace.context), intact, found, observer or Observer())
    if sources:
        found["sources"] = compare_sources(workspace, state, scope, observer or Observer())
    return found


def _check_files(
    store: Store, name: str, snapshot: TableSnapshot, builds: list[Build], found: Verification
) -> set[PartitionKey]:
    expected = [(build.period, *file) for build in builds for file in _files(build, snapshot)]
    keys = list(dict.fromkeys(key for _, key, _, _ in expected))
    with ThreadPoolExecutor() as pool:
        hashes = dict(zip(keys, pool.map(store.sha256, keys), strict=True))
    found["files"] += len(keys)
    damaged = set()
    for period, key, sha256, what in expected:
        if hashes[key] != sha256:
            damaged.add(period)
            fate = "is gone" if hashes[key] is None else "has been altered"
            found["problems"].append(_remark(name, period, f"{what} {fate}: {key}"))
    return damaged


def _files(build: Build, snapshot: TableSnapshot) -> Iterator[tuple[str, str, str]]:
    for key in build.keys:
        yield key, sha256_in(key), "its build"
    stored = snapshot.deliveries.behind(build)
    for part in stored.parts if stored else ():
        yield raw_key(part.sha256), part.sha256, f"the kept copy of {part.location}"


def _recompute(builder: Builder, builds: list[Build], found: Verification, observer: Observer) -> None:
    table, statuses, pairs = builder.table, builder.state.statuses(builder.table.name), []
    if builder.obstacle:
        found["not_recomputed"] += (
            _remark(table.name, each.period, builder.obstacle.split("\n")[0]) for each in builds
        )
        return
    for build in builds:
        status = statuses[build.period]
        try:
            spec = builder.spec_to_reproduce(build, status)
        except PartitaError as error:
            found["problems"].append(_remark(table.name, build.period, f"it cannot be rebuilt: {error}"))
            continue
        if spec:
            pairs.append((build, spec))
        else:
            why = "other inputs than today's" if build.version == status.wanted.version else build.version
            found["not_recomputed"].append(_remark(table.name, build.period, f"built from {why}"))
    done, reproduced = 0, list[Build]()
    for chunk in chunks(pairs, workers=1):
        with open_session(builder.context) as session:
            results = produce(table, [spec for _, spec in chunk], session)
            for (build, _), result in zip(chunk, results, strict=True):
                if problem := _difference(builder, build, result, session):
                    found["problems"].append(_remark(table.name, build.period, problem))
                # A build that knows of its copies was published only once they had been accepted.
                elif table.source and isinstance(result, Build) and not build.source.copies:
                    reproduced.append(build._replace(source=result.source))
        done += len(chunk)
        observer.progress(f"recompute {table.public_name}", done, len(pairs))
    found["problems"] += _copies(builder, reproduced) if reproduced else ()
    found["problems"] += _repeated_keys(builder, builds)
    found["recomputed"] += done if is_public(table.name) else 0


def _difference(builder: Builder, published: Build, result: Build | Failed, session: DuckDBSession) -> str:
    if isinstance(result, Failed):
        return f"it cannot be rebuilt: {result.error}"
    old, new = published.file, result.file
    if (new.rows, new.columns) != (old.rows, old.columns):
        return f"a rebuild gives {new.rows:,} rows of {len(new.columns)} columns, unlike the {old.rows:,} published"
    tolerant = builder.table.kind.computes_floats
    is_same = same_rows(session.db, scan_file(session.store, old), scan(new.key), new.columns, tolerant)
    Path(new.key).unlink()
    return "" if is_same else "a rebuild gives other values than those published"


def _copies(builder: Builder, builds: list[Build]) -> Iterator[Remark]:
    """Judged as if they came today, since they may have been published before a check or a `key` existed."""
    name, by_period = builder.table.name, {build.period: build for build in builds}
    unpublished = builder.state.apply(Changeset.of(name, heads=dict.fromkeys(by_period, UNPUBLISHED)))
    for period, checks in builder_for(builder.table, unpublished, builder.context).built_in_checks(builds).items():
        yield from _unaccepted(builder, by_period[period], [each for each in checks if each.check == HAS_NO_COPIES])


def _repeated_keys(builder: Builder, builds: list[Build]) -> Iterator[Remark]:
    table, state = builder.table, builder.state
    published, periods = state.table(table.name).published(), {build.period for build in builds}
    for period, check in repeated_keys(table, published, periods, {}, state, builder.context).items():
        yield from _unaccepted(builder, published[period], [check])


def _unaccepted(builder: Builder, build: Build, checks: list[CheckResult]) -> Iterator[Remark]:
    snapshot = builder.state.table(builder.table.name)
    for check in checks:
        if check.blocks and not is_accepted(snapshot, build, snapshot.head(build.period).suite, check):
            yield _remark(builder.table.name, build.period, check.observed)


def _remark(table: str, period: PartitionKey, problem: str) -> Remark:
    return Remark(**Partition(table, period).to_json(), problem=problem)
