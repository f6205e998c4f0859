"""What a watched source's files deliver now. Every command calls this, so unchanged files are never opened."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from xxhash import xxh3_128

from partita.core.delivery import Delivery, Part
from partita.core.digest import digest_of
from partita.core.errors import PartitaError, TransientError, is_transient
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import Scan
from partita.core.zone_rules import rules_version
from partita.pipeline.date_fields import names_its_period
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.sources.files.inner_files import refuse_inner_files
from partita.sources.files.listing import ABSENT, Listing
from partita.sources.files.scan_cache import ScanCache
from partita.sources.files.table_formats import refuse_table_formats
from partita.sources.formats.suffixes import format_of
from partita.sources.tallies import Tally, deliveries_by_period, missing_page

Identity = tuple[str, int, str]
"""A file's SHA-256, size and XXH3."""
UNREADABLE = "unreadable"
"""The digest of a period whose files cannot be read. Fetching that period says why."""
_HASHING_THREADS = 4


def scan_source(table: Table, folder: Path, timezone: str, cache_folder: Path, periods: Sequence[PartitionKey]) -> Scan:
    """A partition with no delivery is absent from the result. `rows_outside` counts the rows of all other periods."""
    assert table.source is not None and table.source.path is not None
    refuse_inner_files(table.source.path, folder, [period for period in periods if period], timezone)
    cache = ScanCache(cache_folder / f"{table.name}.survey")
    try:
        files = FileScan(table.source, folder, periods, timezone, cache)
        refuse_table_formats(files.listing)
        deliveries = files.deliveries()
    finally:
        cache.save()
    return Scan(
        deliveries,
        rows_outside={key: files.rows[key] for key in sorted((+files.rows).keys() - {*periods})},
        broken_links=files.listing.broken_links(),
        absent_folder=files.listing.absent_folder(),
    )


class FileScan:
    """One scan of the files of a source."""

    def __init__(
        self, source: SourceSettings, folder: Path, periods: Sequence[PartitionKey], zone: str, cache: ScanCache
    ) -> None:
        assert source.path is not None
        self._source, self._periods, self._cache = source, periods, cache
        self._zone = zone
        self._by_name = names_its_period(source.path)
        self.listing = Listing(source.path, folder, periods if self._by_name else [None], zone)
        self.errors: dict[PartitionKey, PartitaError] = {}
        """Why each period that is `UNREADABLE` is so."""
        self.rows = Counter[Period]()
        """How many lie in each period, in files that are split by `date_column`."""
        self._checksums: dict[str, str] = {}

    def deliveries(self) -> dict[PartitionKey, Delivery]:
        files = self._files()
        if self._by_name:
            found = {period: self._whole(period, parts) for period, parts in files.items() if parts}
            return found | {period: Delivery(period, UNREADABLE) for period in self.errors}
        if self._source.date_column and not self._source.capture:
            if self.errors:
                raise self.errors[None]
            tallies = self._tallies(files.get(None, {}))
            for _, tally in tallies:
                self.rows.update({Period.parse(period): rows for period, (_, rows) in tally.items()})
            split = deliveries_by_period(tallies)
            return {period: split[period] for period in self._periods if period in split}
        if self.errors:
            self.errors = dict.fromkeys(self._periods, self.errors[None])
            return {period: Delivery(period, UNREADABLE) for period in self._periods}
        return {period: self._whole(period, files[None]) for period in self._periods if files.get(None)}

    def _whole(self, period: PartitionKey, files: dict[str, Part]) -> Delivery:
        parts = tuple(files.values())
        digest = parts[0].sha256[:32] if len(parts) == 1 else digest_of(sorted(part.sha256 for part in parts))
        return Delivery(period, digest, parts, checksums={self._checksums[part.sha256]: part.sha256 for part in parts})

    def _files(self) -> dict[PartitionKey, dict[str, Part]]:
        """Each period's files by path."""
        listing, files, format_ = self.listing, self._identify(), self._source.format
        for period, (path, error) in listing.faults.items():
            self.errors[period] = unreadable(listing.location(path), error)
        found: dict[PartitionKey, dict[str, Part]] = {}
        claimed: dict[str, PartitionKey] = {}
        for period, paths in listing.paths.items():
            parts = found[period] = {}
            for path in paths:
                file = files.get(path)
                if isinstance(file, OSError):
                    self.errors[period] = unreadable(listing.location(path), file)
                elif file:
                    self._checksums[file[0]] = file[2]
                    parts[path] = Part(listing.location(path), file[0], file[1], format_ or format_of(path))
                    if (other := claimed.setdefault(path, period)) != period:
                        self.errors[period] = self.errors[other] = PartitaError(
                            f"its name matches both {other} and {period}",
                            "Narrow `path`, so that the date has one place in the name.",
                            listing.location(path),
                        )
        return found

    def _identify(self) -> dict[str, Identity | OSError]:
        """The identity of each listed file that is there."""
        files: dict[str, Identity | OSError] = {}
        new: dict[str, str | None] = {}
        remembered, key = self._cache.files, self.listing.masked
        for path, stamp in self.listing.stamps().items():
            if isinstance(stamp, OSError):
                if not isinstance(stamp, ABSENT):
                    files[path] = stamp
            elif (known := remembered.get(key(path))) and known[0] == stamp:
                files[path] = known[1], known[2], known[3]
            else:
                new[path] = stamp
        if new:
            with ThreadPoolExecutor(_HASHING_THREADS) as pool:
                files |= zip(new, pool.map(self._hash, new, new.values()), strict=True)
        if not self._by_name and (gone := remembered.keys() - map(key, files)):
            self._cache.files = {path: known for path, known in remembered.items() if path not in gone}
            self._cache.changed = True
        return files

    def _hash(self, path: str, stamp: str | None) -> Identity | OSError:
        try:
            with self.listing.open(path) as stream:
                identity = _identity(stream)
        except OSError as error:
            return error
        # The stamp was taken first, so a file that changed meanwhile will not match it next time.
        if stamp:
            self._cache.files[self.listing.masked(path)] = stamp, *identity
            self._cache.changed = True
        return identity

    def _tallies(self, files: dict[str, Part]) -> list[tuple[Part, Tally]]:
        settings = self._source.model_dump_json(exclude={"path", "missing", "allow_empty"})
        zone = f"{self._zone} {rules_version()}"
        keys = {path: digest_of([part.sha256, part.format, zone, settings]) for path, part in files.items()}
        known = self._cache.tallies
        for path, key in keys.items():
            if key not in known:
                known[key] = self._tally(path, files[path])
                self._cache.changed = True
        for key in known.keys() - keys.values():
            del known[key]
            self._cache.changed = True
        promises = {promise for key in keys.values() for promise in known[key][1]}
        if files and not self._source.paging and (error := missing_page(promises, [*files.values()][-1].location)):
            raise error
        return [(files[path], known[key][0]) for path, key in keys.items()]

    def _tally(self, path: str, part: Part) -> tuple[Tally, list[str]]:
        from partita.sources.date_column import tally

        pages = set[str]()
        try:
            with self.listing.open(path) as stream:
                try:
                    return tally(self._source, part, stream, self._zone, pages), sorted(pages or {""})
                finally:
                    stream.seek(0)
                    if _identity(stream)[0] != part.sha256:
                        raise changing(part.location)
        except OSError as error:
            raise unreadable(part.location, error) from None


def unreadable(location: str, error: OSError) -> PartitaError:
    kind = TransientError if is_transient(error) or isinstance(error, ABSENT) else PartitaError
    remedy = "Check `path`, and that this user may read it."
    return kind(f"cannot be read: {(error.strerror or str(error)).lower()}", remedy, location)


def changing(location: str) -> TransientError:
    return TransientError(
        "the file changed while it was read",
        "Run again when it is complete. A sender should write under another name, then rename.",
        location,
    )


def _identity(stream: IO[bytes]) -> Identity:
    digest, checksum, size = hashlib.sha256(), xxh3_128(), 0
    while block := stream.read(2**20):
        digest.update(block)
        checksum.update(block)
        size += len(block)
    return digest.hexdigest(), size, checksum.hexdigest()
