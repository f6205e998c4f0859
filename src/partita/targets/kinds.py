"""The kinds of target. Each is imported on first use, with its libraries."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from partita.core.extras import missing_extra
from partita.pipeline.settings import TargetSettings
from partita.storage.session import ExecutionContext
from partita.targets.catalog import Catalog
from partita.targets.contents import Tables
from partita.targets.ownership import Mark


class Target(Protocol):
    def is_current(self, catalog: Catalog) -> bool:
        """Whether it holds just what is published. Cheap, and False if it cannot be reached."""

    def load(self, catalog: Catalog) -> str:
        """Bring it in line, whatever state it is in, and say in one line what was done."""

    def mark(self, catalog: Catalog) -> Mark:
        """Who has loaded it. Nothing for a target in the pipeline's folder."""

    def adopt(self, catalog: Catalog) -> None:
        """Record the catalog's publication as the last that it took, and change no rows."""

    def leftovers(self, catalog: Catalog) -> Tables:
        """The tables that it holds and no longer serves, each with the builds that it reads from the store."""


_KINDS = {
    "duckdb": ("partita.targets.duckdb_views", "DuckDBTarget"),
    "parquet": ("partita.targets.parquet.target", "ParquetTarget"),
    "postgres": ("partita.targets.postgres.target", "PostgresTarget"),
    "iceberg": ("partita.targets.iceberg.target", "IcebergTarget"),
}


def open_target(settings: TargetSettings, folder: Path, context: ExecutionContext) -> Target:
    """`folder` is the pipeline's, where relative paths start. Nothing is read until a method is called."""
    module, name = _KINDS[settings.type]
    if settings.type == "iceberg" and not find_spec("pyiceberg"):
        raise missing_extra("iceberg", "an iceberg target", "pipeline.yaml")
    kind: Callable[[TargetSettings, Path, ExecutionContext], Target] = getattr(import_module(module), name)
    return kind(settings, folder, context)
