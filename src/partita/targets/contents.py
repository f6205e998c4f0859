"""What a target should hold, and the faults that every kind of target shares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from partita.core.build import Build
from partita.core.digest import digest_of
from partita.core.errors import PartitaError, TransientError, is_transient
from partita.pipeline.environment import expand
from partita.pipeline.settings import TargetSettings
from partita.storage.filesystem import refuse_url
from partita.targets.catalog import Catalog, identity

Tables = dict[str, Sequence[Build]]


def chosen_tables(catalog: Catalog, settings: TargetSettings) -> Tables:
    """The target's tables, including those with nothing published."""
    wanted = settings.tables
    return {table: builds for table, builds in catalog.tables.items() if wanted is None or table in wanted}


def build_digest(build: Build) -> str:
    return digest_of([identity(build)])


def local_path(template: str, folder: Path) -> Path:
    path = expand(template)
    refuse_url(path, "its path", "Use a local or mounted folder. A parquet target also takes s3://.")
    return (folder / Path(path).expanduser()).resolve()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def reporting_file_faults(path: str) -> Iterator[None]:
    """Turn faults of the disk and of DuckDB into errors that name the target's `path`."""
    import duckdb

    try:
        yield
    except (OSError, duckdb.Error) as error:
        kind = TransientError if is_transient(error) else PartitaError
        cause = str(error).partition("\n")[0]
        remedy = "Check the path, its permissions and free space, and the store with `partita verify`. Then run again."
        raise kind(f"cannot load the target: {cause}", remedy, path) from None
