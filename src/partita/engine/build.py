"""One build job, wherever it runs: make each day's rows, and keep them unless they are already published."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from partita.core.partition import Partition
from partita.core.records import BuildFile, Built, Failed
from partita.engine.same_rows import same_rows
from partita.jobs import BuildJob, BuildSpec
from partita.pipeline.spec import Kind, Table
from partita.storage.durable import sha256_of
from partita.storage.session import DuckDBSession, Produced, ScratchFile, open_session
from partita.storage.store import Put, build_key, putting_meanwhile


def build_days(job: BuildJob) -> list[Built | Failed]:
    with open_session(job.context) as session, putting_meanwhile(session.store) as put:
        reused = {item.day: built for item in job.days if (built := _reuse(job.table, item, session))}
        fresh = [item for item in job.days if item.day not in reused]
        made = {result.day: result for result in _make(job.table, fresh, session, put)} if fresh else {}
    return [reused.get(item.day) or made[item.day] for item in job.days]


def produce(table: Table, days: Sequence[BuildSpec], session: DuckDBSession) -> Iterator[Produced | Failed]:
    if table.source:
        from partita.sources.read import read

        return read(table, days, session)
    from partita.transforms.kinds import transform

    return transform(table, days, session)


def _make(table: Table, days: Sequence[BuildSpec], session: DuckDBSession, put: Put) -> Iterator[Built | Failed]:
    started = time.perf_counter()
    for item, result in zip(days, produce(table, days, session), strict=True):
        if isinstance(result, Failed):
            yield result
        else:
            partition = Partition(table.name, item.day)
            file = _keep(table, partition, result.written, item.published, session, put)
            companion = _keep(table, partition, result.companion, None, session, put) if result.companion else None
            sizes = result.rows_in, result.rows_dropped, round(time.perf_counter() - started, 4)
            yield Built(item.day, file, *sizes, companion, result.timeline, result.notes)
        started = time.perf_counter()


def _keep(
    table: Table,
    partition: Partition,
    written: ScratchFile,
    published: BuildFile | None,
    session: DuckDBSession,
    put: Put,
) -> BuildFile:
    sha256 = sha256_of(written.path)
    file = BuildFile(build_key(partition, sha256), sha256, written.rows, written.columns)
    if published and _can_stand_for(table, published, file, str(written.path), session):
        written.path.unlink()
        return published
    put(written.path, file.key)
    return file


def _reuse(table: Table, item: BuildSpec, session: DuckDBSession) -> Built | None:
    built = item.leftover
    if built is None or not all(_is_intact(file, session) for file in (built.file, built.companion) if file):
        return None
    if item.published and _can_stand_for(
        table, item.published, built.file, session.store.local(built.file.key), session
    ):
        return replace(built, file=item.published)
    return built


def _can_stand_for(table: Table, published: BuildFile, new: BuildFile, new_path: str, session: DuckDBSession) -> bool:
    if (published.rows, published.columns) != (new.rows, new.columns) or not _is_intact(published, session):
        return False
    if published.sha256 == new.sha256:
        return True
    return same_rows(
        session.db, session.store.local(published.key), new_path, new.columns, rounds_its_own_floats(table)
    )


def rounds_its_own_floats(table: Table) -> bool:
    """Only a model's arithmetic can differ from one run to the next. A delivered float is data, to the last bit."""
    return table.kind in (Kind.FULL, Kind.PARTITIONED)


def _is_intact(file: BuildFile, session: DuckDBSession) -> bool:
    return session.store.sha256(file.key) == file.sha256 and session.store.is_intact(file.key)
