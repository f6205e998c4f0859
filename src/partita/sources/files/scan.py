"""What a watched source's files deliver now. Every command calls this, so unchanged files are never opened."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import IO

from xxhash import xxh3_128

from partita.core.errors import PartitaError, TransientError, is_transient
from partita.core.partition import Day, Partition
from partita.core.records import Delivery, Part, digest_of
from partita.jobs import ExecutionContext
from partita.pipeline.settings import SourceSettings
from partita.pipeline.spec import Table
from partita.sources.files.contents import Tally, deliveries_by_day
from partita.sources.files.listing import ABSENT, Listing
from partita.sources.files.patterns import names_its_day
from partita.sources.files.scan_cache import ScanCache

Identity = tuple[str, int, str]
"""A file's SHA-256, size and XXH3."""
UNREADABLE = "unreadable"
"""The digest of a day whose files cannot be read. Fetching that day says why."""
_HASHING_THREADS = 4
_FORMATS = {
    "tsv": "tsv",
    "tab": "tsv",
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "parquet": "parquet",
    "pq": "parquet",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
    # Not readable, but the message should be about workbooks.
    "xls": "xlsx",
    "ods": "xlsx",
}


def scan_source(
    table: Table,
    folder: Path,
    context: ExecutionContext,
    cache_folder: Path,
    first_day: date,
    last_day: date,
    rows_outside: Counter[date] | None = None,
) -> dict[Day, Delivery]:
    """The deliveries of these days, or of None for a whole table. A day with no delivery is absent.
    `rows_outside` is given the count of rows that `date_column` puts on each other day."""
    assert table.source is not None
    memo = ScanCache(cache_folder / f"{table.name}.survey")
    days: Sequence[Day] = Partition.days(first_day, last_day) if table.dated else [None]
    try:
        look = FileScan(table.source, folder, days, memo)
        deliveries = look.deliveries(context.timezone)
        if rows_outside is not None:
            rows_outside.update({day: rows for day, rows in look.rows.items() if not first_day <= day <= last_day})
        return deliveries
    finally:
        memo.save()


class FileScan:
    """One look at the files of a source."""

    def __init__(self, source: SourceSettings, folder: Path, days: Sequence[Day], memo: ScanCache) -> None:
        assert source.path is not None
        self._source, self._days, self._memo = source, days, memo
        self._by_name = names_its_day(source.path)
        self.listing = Listing(source.path, folder, days if self._by_name else [None])
        self.errors: dict[Day, PartitaError] = {}
        """Why each day that is `UNREADABLE` is so."""
        self.rows = Counter[date]()
        """How many lie on each day, in files that are split by `date_column`."""
        self._checksums: dict[str, str] = {}

    def deliveries(self, timezone: str) -> dict[Day, Delivery]:
        files = self._files()
        if self._by_name:
            found = {day: self._whole(day, parts) for day, parts in files.items() if parts}
            return found | {day: Delivery(day, UNREADABLE) for day in self.errors}
        if self._source.date_column and not self._source.capture:
            if self.errors:
                raise self.errors[None]
            tallies = self._tallies(files.get(None, {}), timezone)
            for _, tally in tallies:
                self.rows.update({date.fromisoformat(day): rows for day, (_, rows) in tally.items()})
            split = deliveries_by_day(tallies)
            return {day: split[day] for day in self._days if day in split}
        if self.errors:
            self.errors = dict.fromkeys(self._days, self.errors[None])
            return {day: Delivery(day, UNREADABLE) for day in self._days}
        return {day: self._whole(day, files[None]) for day in self._days if files.get(None)}

    def _whole(self, day: Day, files: dict[str, Part]) -> Delivery:
        parts = tuple(files.values())
        digest = parts[0].sha256[:32] if len(parts) == 1 else digest_of(sorted(part.sha256 for part in parts))
        return Delivery(day, digest, parts, checksums={self._checksums[part.sha256]: part.sha256 for part in parts})

    def _files(self) -> dict[Day, dict[str, Part]]:
        """Each day's files by path."""
        listing, files, format_ = self.listing, self._identify(), self._source.format
        for day, (path, error) in listing.faults.items():
            self.errors[day] = unreadable(listing.location(path), error)
        found: dict[Day, dict[str, Part]] = {}
        claimed: dict[str, Day] = {}
        for day, paths in listing.paths.items():
            parts = found[day] = {}
            for path in paths:
                file = files.get(path)
                if isinstance(file, OSError):
                    self.errors[day] = unreadable(listing.location(path), file)
                elif file:
                    self._checksums[file[0]] = file[2]
                    parts[path] = Part(listing.location(path), file[0], file[1], format_ or _format_of(path))
                    if (other := claimed.setdefault(path, day)) != day:
                        self.errors[day] = self.errors[other] = PartitaError(
                            f"its name matches both {other} and {day}",
                            "Narrow `path`, so that the date has one place in the name.",
                            listing.location(path),
                        )
        return found

    def _identify(self) -> dict[str, Identity | OSError]:
        """The identity of each listed file that is there."""
        files: dict[str, Identity | OSError] = {}
        new: dict[str, str | None] = {}
        self.listing.place.expect(path for paths in self.listing.paths.values() for path in paths)
        stamp_of, remembered = self.listing.place.stamp, self._memo.files
        for paths in self.listing.paths.values():
            for path in paths:
                try:
                    stamp = stamp_of(path)
                except ABSENT:
                    continue
                except OSError as error:
                    files[path] = error
                    continue
                known = remembered.get(path)
                if known and known[0] == stamp:
                    files[path] = known[1], known[2], known[3]
                else:
                    new[path] = stamp
        if new:
            with ThreadPoolExecutor(_HASHING_THREADS) as pool:
                files |= zip(new, pool.map(self._hash, new, new.values()), strict=True)
        if not self._by_name and remembered.keys() - files.keys():
            self._memo.files = {path: known for path, known in remembered.items() if path in files}
            self._memo.changed = True
        return files

    def _hash(self, path: str, stamp: str | None) -> Identity | OSError:
        try:
            with self.listing.place.open(path) as stream:
                identity = _identity(stream)
        except OSError as error:
            return error
        # The stamp was taken first, so a file that changed meanwhile will not match it next time.
        if stamp:
            self._memo.files[path] = stamp, *identity
            self._memo.changed = True
        return identity

    def _tallies(self, files: dict[str, Part], timezone: str) -> list[tuple[Part, Tally]]:
        settings = self._source.model_dump_json(exclude={"path", "missing", "allow_empty"})
        keys = {path: digest_of([part.sha256, part.format, timezone, settings]) for path, part in files.items()}
        known = self._memo.tallies
        for path, key in keys.items():
            if key not in known:
                known[key] = self._tally(path, files[path], timezone)
                self._memo.changed = True
        for key in known.keys() - keys.values():
            del known[key]
            self._memo.changed = True
        return [(files[path], known[key]) for path, key in keys.items()]

    def _tally(self, path: str, part: Part, timezone: str) -> Tally:
        from partita.sources.date_column import tally

        try:
            with self.listing.place.open(path) as stream:
                try:
                    return tally(self._source, part, stream, timezone)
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


def _format_of(path: str) -> str:
    return _FORMATS.get(path.lower().removesuffix(".gz").rpartition(".")[2], "csv")
