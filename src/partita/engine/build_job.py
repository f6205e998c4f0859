"""One build job, wherever it runs: make each partition's rows, and store them unless they are already published."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from partita.core.build import Build, BuildFile, Failed
from partita.core.partition import Partition
from partita.engine.same_rows import same_rows
from partita.jobs import BuildJob, BuildSpec
from partita.pipeline.spec import Table
from partita.storage.relations import scan, scan_file
from partita.storage.segments import identify
from partita.storage.session import DuckDBSession, open_session
from partita.storage.store import Put, putting_meanwhile, sha256_in


def run_build_job(job: BuildJob) -> list[Build | Failed]:
    results: list[Build | Failed] = []
    with open_session(job.context) as session, putting_meanwhile(session.store) as put:
        started = time.perf_counter()
        for spec, result in zip(job.specs, produce(job.table, job.specs, session), strict=True):
            if isinstance(result, Build):
                result = _store(job.table, result, spec.published, session, put)
                result = result._replace(seconds=round(time.perf_counter() - started, 4))
            results.append(result)
            started = time.perf_counter()
    return results


def produce(table: Table, specs: Sequence[BuildSpec], session: DuckDBSession) -> Iterator[Build | Failed]:
    """Builds whose files are still in the session's scratch folder."""
    if table.source:
        from partita.sources.read import read

        return read(table, specs, session)
    from partita.transforms.kinds import transform

    return transform(table, specs, session)


def has_published_rows(table: Table, published: BuildFile, new: BuildFile, rows: str, session: DuckDBSession) -> bool:
    """Whether the published file can stand for the new one, which the FROM clause `rows` reads."""
    store = session.store
    if (published.rows, published.columns) != (new.rows, new.columns):
        return False
    if store.is_remote and any(store.sha256(key) != sha256_in(key) for key in published.keys):
        return False
    if not store.is_intact(*published.keys):
        return False
    if published.sha256 == new.sha256:
        return True
    return same_rows(session.db, scan_file(store, published), rows, new.columns, table.kind.computes_floats)


def _store(table: Table, build: Build, published: BuildFile | None, session: DuckDBSession, put: Put) -> Build:
    partition, scratch = Partition(table.name, build.period), build.file
    keep = partial(identify, partition, put=put)
    if scratch.sha256 or scratch.segments:
        # It was amended from the published rows, which has shown whether any of them change.
        return build._replace(file=keep(scratch)).with_side_files(keep)
    file = identify(partition, scratch, lambda path, key: None)
    if published and has_published_rows(table, published, file, scan(scratch.key), session):
        Path(scratch.key).unlink()
        file = published
    else:
        put(Path(scratch.key), file.key)
    return build._replace(file=file).with_side_files(keep)
