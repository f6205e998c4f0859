"""Proves that what is published is what was built, and that it can be built again."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypedDict

from partita.core.partition import Day, Partition
from partita.core.records import Failed
from partita.core.request import Command, Entry, Request
from partita.engine.assembling import Assembler, chunks
from partita.engine.build import produce, rounds_its_own_floats
from partita.engine.executor import Observer
from partita.engine.gate import describe_copies
from partita.engine.same_rows import same_rows
from partita.jobs import BuildSpec
from partita.pipeline.spec import HIDDEN_SUFFIX, Table
from partita.planning.facts import Build, TableFacts
from partita.planning.planner import Action, Planner, Work
from partita.planning.selection import scope_of
from partita.storage.session import DuckDBSession, Produced, open_session
from partita.storage.store import Store, raw_key
from partita.workspace.workspace import Workspace


class Remark(Entry):
    problem: str


class Verification(TypedDict):
    partitions: int
    files: int
    recomputed: int
    problems: list[Remark]
    not_recomputed: list[Remark]
    """Built from other code or inputs than today's, so a rebuild would prove nothing."""


def verify(workspace: Workspace, request: Request, recompute: bool, observer: Observer | None = None) -> Verification:
    """Of the request, only the days and `select` count. A table's inputs are verified with it."""
    upstream = tuple(
        f"+{term.removeprefix('+')}" for terms in request.select for term in terms.replace(",", " ").split()
    )
    planner = workspace.planner(scope_of(workspace.pipeline, replace(request, command=Command.CHECK, select=upstream)))
    planner.assess_all()
    found = Verification(partitions=0, files=0, recomputed=0, problems=[], not_recomputed=[])
    for name, table in workspace.pipeline.tables.items():
        facts = planner.snapshot.tables[name]
        standings = planner.standings[name].items()
        builds = [each.published for day, each in standings if each.published and planner.scope.covers(name, day)]
        damaged = _check_files(workspace.context.store, name, facts, builds, found)
        found["partitions"] += 0 if table.hidden else len(builds)
        if recompute:
            intact = [build for build in builds if build.day not in damaged]
            _recompute(workspace, planner, table, intact, found, observer or Observer())
    return found


def _check_files(store: Store, name: str, facts: TableFacts, builds: list[Build], found: Verification) -> set[Day]:
    expected = [(build.day, *file) for build in builds for file in _files(build, facts)]
    keys = list(dict.fromkeys(key for _, key, _, _ in expected))
    with ThreadPoolExecutor() as pool:
        hashes = dict(zip(keys, pool.map(store.sha256, keys), strict=True))
    found["files"] += len(keys)
    damaged = set()
    for day, key, sha256, what in expected:
        if hashes[key] != sha256:
            damaged.add(day)
            fate = "is gone" if hashes[key] is None else "has been altered"
            found["problems"].append(_remark(Partition(name, day), f"{what} {fate}: {key}"))
    return damaged


def _files(build: Build, facts: TableFacts) -> Iterator[tuple[str, str, str]]:
    for file in (build.file, build.companion):
        if file:
            yield file.key, file.sha256, "its build"
    for part in facts.deliveries[build.delivery_id].parts if build.delivery_id else ():
        yield raw_key(part.sha256), part.sha256, f"the kept copy of {part.location}"


def _recompute(
    workspace: Workspace, planner: Planner, table: Table, builds: list[Build], found: Verification, observer: Observer
) -> None:
    facts, inputs = planner.snapshot.tables[table.name], planner.inputs(table)
    assembler, items = Assembler(planner, table, workspace.context), []
    for build in builds:
        standing = planner.standings[table.name][build.day]
        if build.delivery_id and build.recipe.version == facts.version:
            delivery = facts.deliveries[build.delivery_id].as_delivery(build.day)
            items.append(BuildSpec(build.day, delivery, published=build.file))
        elif build.recipe == standing.recipe:
            work = Work(build.day, Action.BUILD, standing, inputs.reads(build.day))
            items.append(assembler.build_day(work, incremental=False))
        else:
            why = "other inputs than today's" if build.recipe.version == facts.version else build.recipe.version
            found["not_recomputed"].append(_remark(Partition(table.name, build.day), f"built from {why}"))
    done = 0
    for part in chunks(items, workers=1):
        with open_session(workspace.context) as session:
            for item, result in zip(part, produce(table, part, session), strict=True):
                if problem := _difference(table, item, result, session) or _unchecked_copies(facts, result):
                    found["problems"].append(_remark(Partition(table.name, item.day), problem))
        done += len(part)
        observer.progress(f"recompute {table.shown_name}", done, len(items))
    found["recomputed"] += 0 if table.hidden else done


def _difference(table: Table, item: BuildSpec, result: Produced | Failed, session: DuckDBSession) -> str:
    if isinstance(result, Failed):
        return f"it cannot be rebuilt: {result.error}"
    published, (path, rows, columns) = item.published, result.written
    assert published is not None
    if (rows, columns) != (published.rows, published.columns):
        return f"a rebuild gives {rows:,} rows of {len(columns)} columns, unlike the {published.rows:,} published"
    same = same_rows(session.db, session.store.local(published.key), str(path), columns, rounds_its_own_floats(table))
    path.unlink()
    return "" if same else "a rebuild gives other values than those published"


def _unchecked_copies(facts: TableFacts, result: Produced | Failed) -> str:
    """A build that tells of its copies is published only once they are accepted."""
    proof = facts.proof(result.day)
    return (
        describe_copies(result.notes)
        if isinstance(result, Produced) and proof and not proof.notes.get("copies")
        else ""
    )


def _remark(partition: Partition, problem: str) -> Remark:
    day = partition.day.isoformat() if partition.day else None
    return Remark(table=partition.table.removesuffix(HIDDEN_SUFFIX), partition=day, problem=problem)
