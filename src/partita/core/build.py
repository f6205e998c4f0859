"""A build: one partition's rows in immutable files, and what they were made from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from partita.core.digest import digest_of
from partita.core.grain import Grain
from partita.core.marks import Mark
from partita.core.period import PartitionKey, Period
from partita.core.schema import Columns

Digests = tuple[tuple[str, str], ...]
"""Pairs of an input's name and the digest of the rows that were read from it."""


class Fingerprint(NamedTuple):
    """What a build is made from. Equal fingerprints give equal rows."""

    version: str = ""
    delivery: str = ""
    """The digest of a source's delivery."""
    inputs: Digests = ()
    """A model's partitioned inputs."""
    lookups: Digests = ()
    """The unpartitioned tables that a model reads."""

    @property
    def data(self) -> tuple[str, Digests]:
        """The part whose change any run follows. A change of version or lookups waits for `reprocess`."""
        return self.delivery, self.inputs


class Segment(NamedTuple):
    """Some of a keyed table's rows. Rows are numbered through all segments, oldest first."""

    key: str
    rows: int
    removals: str = ""
    """The key of a file that lists the numbers of the rows that it removes from earlier segments."""
    removed: int = 0


class BuildFile(NamedTuple):
    """Rows in one Parquet file, or in several segments. Read them through `storage/relations.py`."""

    key: str
    """Its key in the store. Until it is stored, this is the path of a scratch file, and `sha256` is empty."""
    sha256: str
    rows: int
    columns: Columns
    segments: tuple[Segment, ...] = ()
    """If there are any, `key` names no file, and `sha256` is the hash of their keys."""
    order: tuple[str, ...] = ()
    """The columns by which the segments' rows are sorted when read, as those of a single file are."""

    @property
    def parts(self) -> tuple[Segment, ...]:
        return self.segments or (Segment(self.key, self.rows),)

    @property
    def keys(self) -> list[str]:
        """The files of the store that hold it."""
        return [key for each in self.segments for key in (each.key, each.removals) if key] or [self.key]


class SourceDetails(NamedTuple):
    rejects: BuildFile | None = None
    """The rows that `bad_rows` rejected, each with its file, line and reason."""
    delivered_columns: tuple[str, ...] = ()
    copies: tuple[tuple[str, str], ...] = ()
    """Pairs of a file and the earlier file whose rows it repeats."""
    marks: tuple[Mark, ...] = ()


Timeline = tuple[tuple[Period, str], ...]
"""Digests by period, oldest first."""


class KeyedDetails(NamedTuple):
    """What an upsert or scd2 keeps so that a later build need only add the new partitions of its feed."""

    timeline: Timeline = ()
    """The table as it stood from each day on, or from each hour if its feed has hours. With a `date_column`, the rows
    that belong to each of its own periods."""
    schemas: Timeline = ()
    """Its columns from each day on."""
    history: BuildFile | None = None
    """An upsert's earlier winners, or the log that an scd2's versions follow from."""
    feed_partitions: int = 0
    """How many partitions of the feed it covers."""
    date_column: str | None = None
    valid_to: str | None = None
    """An scd2's setting of that name."""
    changes_applied: int = 0
    changes_skipped: int = 0
    columns_since: tuple[Period, str] | None = None
    """The last of `schemas`. Builds of format 1 lack it, so that an upgrade makes none of their readers stale."""
    is_amendable: bool = False
    """An scd2's versions follow from its log by today's rules, so those of untouched keys can stay."""


class Build(NamedTuple):
    """A source or transform fills in the first fields, and the engine and the registry the rest."""

    period: PartitionKey
    file: BuildFile
    rows_in: int = 0
    rows_dropped: int = 0
    source: SourceDetails = SourceDetails()
    keyed: KeyedDetails | None = None
    warnings: tuple[str, ...] = ()
    partial_columns: tuple[tuple[str, str], ...] = ()
    """The columns that it passes on although some of its inputs lacked them, each with those inputs."""
    fingerprint: Fingerprint = Fingerprint()
    id: int = 0
    run_id: str = ""
    seconds: float = 0.0
    incomplete: bool = False
    """Rows of its period were rejected or skipped, here or upstream, so the absence of a key proves nothing."""
    delivery_id: int | None = None

    @property
    def version(self) -> str:
        return self.fingerprint.version

    @property
    def digest(self) -> str:
        """What the fingerprints of its readers hold."""
        return self.file.sha256[:32] + "?" if self.incomplete else self.file.sha256[:32]

    @property
    def timeline(self) -> Timeline:
        return self.keyed.timeline if self.keyed else ()

    @property
    def files(self) -> list[BuildFile]:
        return [file for file in (self.file, self.source.rejects, self.keyed and self.keyed.history) if file]

    @property
    def keys(self) -> list[str]:
        """All its files in the store."""
        return [key for file in self.files for key in file.keys]

    def with_side_files(self, replace: Callable[[BuildFile], BuildFile]) -> "Build":
        """With each file but `file` replaced."""
        source, keyed = self.source, self.keyed
        if source.rejects:
            source = source._replace(rejects=replace(source.rejects))
        if keyed and keyed.history:
            keyed = keyed._replace(history=replace(keyed.history))
        return self._replace(source=source, keyed=keyed)


def digest_of_builds(builds: Iterable[Build]) -> str:
    return digest_of(f"{build.period} {build.digest}" for build in builds)


@dataclass(frozen=True)
class Input:
    """What one partition sees of one table."""

    table: str
    grain: Grain | None
    """None for an unpartitioned table."""
    builds: tuple[Build, ...]
    """Oldest first. Empty if the table was skipped, or for the first partition of a model that reads itself."""
    columns: Columns
    """The union of the builds' columns. With no builds, the columns of the empty table."""
    is_sliced: bool = False
    """The table is keyed, and the reader sees only the rows that hold in its period or belong to it."""
    replaced: tuple[str, ...] = ()
    """For a trial run, terms such as `VALUE AS COLUMN` that the model sees in place of the stored columns."""
    earlier: tuple["Input", ...] = ()
    """For a trial run, made-up history that the model sees before these rows."""

    @property
    def is_partitioned(self) -> bool:
        return self.grain is not None

    @property
    def keys(self) -> list[str]:
        """The files of the store that are read."""
        return [key for build in self.builds for key in (build.keys if self.is_sliced else build.file.keys)]


@dataclass(frozen=True)
class Failed:
    """What a step gives for a partition that it could not fetch, build or validate."""

    period: PartitionKey
    error: str
    transient: bool = False
    damaged: tuple[str, ...] = ()
    """The keys of the store's files that it could not use."""
