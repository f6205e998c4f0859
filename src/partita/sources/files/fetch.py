"""Keep the files of a source as raw."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from partita.core.build import Failed
from partita.core.delivery import Delivery, Part
from partita.core.errors import PartitaError, TransientError, is_transient
from partita.core.period import PartitionKey
from partita.jobs import FetchJob
from partita.pipeline.date_fields import names_its_period
from partita.sources.files.listing import Listing
from partita.sources.files.partial_files import refuse_cut_copy
from partita.sources.files.scan import FileScan, changing, unreadable
from partita.sources.files.scan_cache import ScanCache
from partita.storage.store import PutBatch, Store, raw_key

_LOOKS = 3
_COPYING_THREADS = 3
"""A copy spends much of its time waiting for the disk."""


def fetch_files(job: FetchJob) -> list[Delivery | Failed]:
    """One result for each of `job.periods`. A delivery describes the very bytes that are now in raw."""
    source = job.table.source
    assert source is not None and source.path is not None
    results: dict[PartitionKey, Delivery | Failed] = {}
    with job.context.store.scratch() as scratch:
        if seen := [delivery for delivery in job.scanned if delivery.parts]:
            named = job.periods if names_its_period(source.path) else [None]
            listing = Listing(source.path, job.folder, named, job.context.timezone)
            results = _Keeper(job.context.store, scratch, listing).keep_all(seen)
        periods = [period for period in job.periods if not isinstance(results.get(period), Delivery)]
        for _ in range(_LOOKS):
            if periods:
                results |= _look_and_keep(job, periods, scratch)
            periods = [
                period for period in periods if isinstance(result := results[period], Failed) and result.transient
            ]
    return _without_cut_copies(job, [results[period] for period in job.periods])


def _without_cut_copies(job: FetchJob, results: list[Delivery | Failed]) -> list[Delivery | Failed]:
    earlier = {part.location: part for part in job.earlier}
    parts = {part for result in results if isinstance(result, Delivery) for part in result.parts}
    errors = {part: refuse_cut_copy(part, earlier.get(part.location), job.context.store) for part in parts}
    return [
        _failed(result.period, error)
        if isinstance(result, Delivery) and (error := next(filter(None, map(errors.get, result.parts)), None))
        else result
        for result in results
    ]


def _look_and_keep(
    job: FetchJob, periods: Sequence[PartitionKey], scratch: Path
) -> dict[PartitionKey, Delivery | Failed]:
    assert job.table.source is not None
    look = FileScan(job.table.source, job.folder, periods, job.context.timezone, ScanCache())
    try:
        found = look.deliveries()
    except TransientError as error:
        return {period: _failed(period, error) for period in periods}
    kept = _Keeper(job.context.store, scratch, look.listing).keep_all(
        [found.get(period, Delivery(period, "")) for period in periods]
    )
    return kept | {period: _failed(period, error) for period, error in look.errors.items()}


def _failed(period: PartitionKey, error: PartitaError) -> Failed:
    return Failed(period, str(error), is_transient(error))


class _Keeper:
    def __init__(self, store: Store, scratch: Path, listing: Listing) -> None:
        self._store = store
        self._scratch = scratch
        self._listing = listing
        self._paths = {listing.location(path): path for paths in listing.paths.values() for path in paths}

    def keep_all(self, deliveries: Sequence[Delivery]) -> dict[PartitionKey, Delivery | Failed]:
        parts = dict.fromkeys(part for delivery in deliveries for part in delivery.parts)
        known = {checksum: sha256 for delivery in deliveries for checksum, sha256 in delivery.checksums.items()}
        distinct = {part.sha256: part for part in parts}.values()
        with self._store.putting() as batch, ThreadPoolExecutor(_COPYING_THREADS) as pool:
            keep = partial(self._keep, batch, known)
            errors = dict(zip(distinct, pool.map(keep, distinct), strict=True))
            errors |= {part: keep(part) for part in parts if part not in errors}
        results: dict[PartitionKey, Delivery | Failed] = {}
        for delivery in deliveries:
            error = next(filter(None, map(errors.get, delivery.parts)), None)
            results[delivery.period] = _failed(delivery.period, error) if error else delivery
        return results

    def _keep(self, batch: PutBatch, known: Mapping[str, str], part: Part) -> PartitaError | None:
        if batch.has(raw_key(part.sha256)):
            return None
        if part.location not in self._paths:
            return changing(part.location)
        try:
            stream = self._listing.open(self._paths[part.location])
        except OSError as error:
            return unreadable(part.location, error)
        with stream:
            sha256, _ = batch.keep_raw(stream, self._scratch, known)
        return None if sha256 == part.sha256 else changing(part.location)
