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
from partita.storage.durable import sha256_of
from partita.storage.session import DuckDBSession, open_session
from partita.storage.store import Put, build_key, putting_meanwhile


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


def has_published_rows(table: Table, published: BuildFile, new: BuildFile, path: str, session: DuckDBSession) -> bool:
    """Whether the published file can stand for the new one, which is at `path`."""
    store = session.store
    if (published.rows, published.columns) != (new.rows, new.columns):
        return False
    if (store.is_remote and store.sha256(published.key) != published.sha256) or not store.is_intact(published.key):
        return False
    if published.sha256 == new.sha256:
        return True
    return same_rows(session.db, store.local(published.key), path, new.columns, table.kind.computes_floats)


def _store(table: Table, build: Build, published: BuildFile | None, session: DuckDBSession, put: Put) -> Build:
    identify = partial(_identify, Partition(table.name, build.period))

    def keep(scratch: BuildFile) -> BuildFile:
        file = identify(scratch)
        put(Path(scratch.key), file.key)
        return file

    file = identify(build.file)
    if published and has_published_rows(table, published, file, build.file.key, session):
        Path(build.file.key).unlink()
        file = published
    else:
        put(Path(build.file.key), file.key)
    return build._replace(file=file).with_side_files(keep)


def _identify(partition: Partition, scratch: BuildFile) -> BuildFile:
    sha256 = sha256_of(Path(scratch.key))
    return scratch._replace(key=build_key(partition, sha256), sha256=sha256)
