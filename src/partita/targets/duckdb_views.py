"""A DuckDB file of views over the published builds, built aside and swapped in."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from partita import limits
from partita.catalog import Catalog
from partita.errors import PartitaError
from partita.jobs import Site
from partita.pipeline.settings import TargetSettings
from partita.records import digest_of
from partita.sqltext import identifier, literal
from partita.storage.durable import make_folder, move_into_place, sha256_of
from partita.storage.relations import select_published
from partita.targets.contents import Tables, chosen_tables, counted, identity, local_path, reporting_file_faults

if TYPE_CHECKING:
    import duckdb

_MARK = "Published by the partita pipeline "
# BI tools bundle older releases of DuckDB, which refuse the newest format. Only that one holds a geometry.
_OLD_FORMAT = ", STORAGE_VERSION 'v1.4.0'"
_COMMENTS = """
    SELECT coalesce(comment, '') FROM duckdb_views() WHERE database_name = 'target' AND NOT internal
    UNION ALL SELECT '' FROM duckdb_tables() WHERE database_name = 'target'
    UNION ALL SELECT '' FROM duckdb_sequences() WHERE database_name = 'target'
    UNION ALL SELECT '' FROM duckdb_types() WHERE database_name = 'target' AND NOT internal
    UNION ALL SELECT '' FROM duckdb_functions() WHERE database_name = 'target' AND NOT internal
"""


class DuckDBTarget:
    """A stamp in the store's folder has the hash of the file and of its views, so a check opens no database."""

    def __init__(self, settings: TargetSettings, folder: Path, site: Site) -> None:
        self.settings, self.folder, self.store = settings, folder, site.store
        self.name = settings.path or "warehouse.duckdb"
        self.stamp = site.store.folder / "stamps" / digest_of([self.name])

    @property
    def path(self) -> Path:
        return local_path(self.name, self.folder)

    def is_current(self, catalog: Catalog) -> bool:
        tables = self._tables(catalog)
        keys = (build.file.key for builds in tables.values() for build in builds)
        try:
            return self._stamped_views() == self._digest(tables) and self.store.is_local(keys)
        except (OSError, PartitaError):
            return False

    def load(self, catalog: Catalog) -> str:
        if self.is_current(catalog):
            return f"{self.name} is up to date"
        tables, path = self._tables(catalog), self.path
        with reporting_file_faults(self.name):
            kept = self._clear_the_way(catalog.pipeline)
            aside = path.with_name(f".{path.name}.partita")
            make_folder(path.parent)
            try:
                self._write_views(aside, tables, catalog.pipeline)
                stamp = f"{sha256_of(aside)} {self._digest(tables)}"
                # DuckDB would replay the old file's log into the new one.
                _log_of(path).unlink(missing_ok=True)
                move_into_place(aside, path)
            finally:
                _remove(aside)
            make_folder(self.stamp.parent)
            self.stamp.write_text(stamp)
        done = f"wrote {counted(len(tables), 'view')} to {self.name}"
        return f"{done}; the file had been changed by hand, and is kept as {kept}" if kept else done

    def _tables(self, catalog: Catalog) -> Tables:
        return {table: builds for table, builds in chosen_tables(catalog, self.settings).items() if builds}

    def _digest(self, tables: Tables) -> str:
        lines = [str(self.store.folder)]
        for table, builds in sorted(tables.items()):
            lines += [table, *map(identity, builds)]
        return digest_of(lines)

    def _stamped_views(self) -> str | None:
        """The digest of the views, if the file is just as partita left it."""
        path = self.path
        if not (self.stamp.is_file() and path.is_file()) or _log_of(path).exists() or _is_large(path):
            return None
        sha256, _, views = self.stamp.read_text(errors="replace").partition(" ")
        return views if sha256 == sha256_of(path) else None

    def _clear_the_way(self, pipeline: str) -> str | None:
        """Refuse a file that is not ours. If ours holds someone's work, keep a copy and return its name."""
        path = self.path
        if not path.exists() or self._stamped_views() or (path.is_file() and not path.stat().st_size):
            return None
        if not path.is_file() or _is_large(path):
            raise self._refusal("this is not a database that partita created")
        with self.store.scratch() as scratch:
            copy = scratch / "copy.duckdb"
            comments = _read_comments(path, copy)
            if comments is None and self.stamp.exists():
                return None
            if comments is not None and comments <= {_MARK + pipeline}:
                return None
            if comments is None or _MARK + pipeline not in comments:
                owners = [comment.removeprefix(_MARK) for comment in comments or () if comment.startswith(_MARK)]
                raise self._refusal(
                    f"this database belongs to the pipeline {min(owners)}"
                    if owners
                    else "this is not a database that partita created"
                )
            kept = path.with_name(f"{path.stem}-edited-{sha256_of(copy)[:8]}{path.suffix}")
            shutil.copyfile(copy, kept)
        return kept.name

    def _refusal(self, cause: str) -> PartitaError:
        return PartitaError(
            f"{cause}, so it is left alone", "Move it away, or give the target another path.", self.name
        )

    def _write_views(self, path: Path, tables: Tables, pipeline: str) -> None:
        _remove(path)
        schemas = {build.file.columns for builds in tables.values() for build in builds}
        has_geometry = any("GEOMETRY" in column.type for columns in schemas for column in columns)
        with _attach(path, "" if has_geometry else _OLD_FORMAT) as db:
            db.execute("BEGIN")
            for table, builds in tables.items():
                view = f"target.main.{identifier(table)}"
                db.execute(f"CREATE VIEW {view} AS {select_published(self.store, builds)}")
                db.execute(f"COMMENT ON VIEW {view} IS {literal(_MARK + pipeline)}")
            # Closing would hide a checkpoint that fails for lack of space.
            db.execute("COMMIT; CHECKPOINT target")


def _attach(path: Path, options: str = "") -> "duckdb.DuckDBPyConnection":
    import duckdb

    db = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    db.execute(f"ATTACH {literal(path)} AS target (TYPE duckdb{options})")
    return db


def _read_comments(path: Path, copy: Path) -> set[str] | None:
    """The comment of every object, or None if it is no database. A reader may have locked it, so it is copied."""
    import duckdb

    shutil.copyfile(path, copy)
    for with_log in (True, False) if _log_of(path).exists() else (False,):
        if with_log:
            shutil.copyfile(_log_of(path), _log_of(copy))
        try:
            with _attach(copy) as db:
                return {comment for (comment,) in db.execute(_COMMENTS).fetchall()}
        except duckdb.Error:
            _log_of(copy).unlink(missing_ok=True)
    return None


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _is_large(path: Path) -> bool:
    return path.stat().st_size > limits.VIEWS_FILE_BYTES


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _log_of(path).unlink(missing_ok=True)
