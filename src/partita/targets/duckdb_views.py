"""A DuckDB file of views over the published builds, built under another name and swapped in."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from partita.core import limits
from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.core.sql import identifier, literal
from partita.pipeline.settings import TargetSettings
from partita.storage.durable import make_folder, move_into_place, sha256_of
from partita.storage.relations import select_published
from partita.storage.session import ExecutionContext
from partita.targets.catalog import Catalog, Publication
from partita.targets.contents import Tables, chosen_tables, counted, identity, local_path, reporting_file_faults
from partita.targets.ownership import Mark, is_shared, require_loadable

if TYPE_CHECKING:
    import duckdb

_MARK = "Published by the partita pipeline "
# BI tools bundle older releases of DuckDB, which refuse the newest format. Only that one holds a geometry.
_OLD_FORMAT = ", STORAGE_VERSION 'v1.4.0'"
_COMMENTS = """
    SELECT split_part(coalesce(comment, ''), chr(10), 1) FROM duckdb_views()
    WHERE database_name = 'target' AND NOT internal
    UNION ALL SELECT '' FROM duckdb_tables() WHERE database_name = 'target'
    UNION ALL SELECT '' FROM duckdb_sequences() WHERE database_name = 'target'
    UNION ALL SELECT '' FROM duckdb_types() WHERE database_name = 'target' AND NOT internal
    UNION ALL SELECT '' FROM duckdb_functions() WHERE database_name = 'target' AND NOT internal
"""
_VIEWS = "SELECT view_name, comment FROM duckdb_views() WHERE database_name = 'target' AND comment IS NOT NULL"

Views = dict[str, Publication | None]
"""The pipeline's views, each with the publication that it shows if its comment names one."""


class DuckDBTarget:
    """A stamp in the store's folder has the file's hash, a digest of its rows and its views, so a check opens no
    database."""

    def __init__(self, settings: TargetSettings, folder: Path, context: ExecutionContext) -> None:
        self.settings, self.folder, self.store = settings, folder, context.store
        self.name = settings.path or "warehouse.duckdb"
        self.stamp = context.store.folder / "stamps" / digest_of([self.name])
        self.shown = self.stamp.with_suffix(".keys")
        """Lists the files that the views read."""

    @property
    def path(self) -> Path:
        return local_path(self.name, self.folder)

    def is_current(self, catalog: Catalog) -> bool:
        try:
            tables = self._tables(catalog, self._leftover_views(catalog))
            return self._read_stamp()[:1] == [self._digest(tables)] and self.store.is_local(_keys(tables))
        except (OSError, PartitaError):
            return False

    def load(self, catalog: Catalog) -> str:
        if self.is_current(catalog):
            return f"{self.name} is up to date"
        with reporting_file_faults(self.name):
            require_loadable(catalog, self.mark(catalog), self.name)
            left = self._leftover_views(catalog)
            tables = self._tables(catalog, left)
            views: Views = dict.fromkeys(tables, catalog.publication)
            views |= {table: publication for table, publication in left.items() if table in tables}
            self.store.require_intact(self._unproven(tables))
            kept = self._clear_the_way(catalog.pipeline)
            with self._replacing() as temporary:
                self._write_views(temporary, tables, views, catalog.pipeline)
                stamp = f"{sha256_of(temporary)} {self._digest(tables)} {json.dumps(views)}"
            make_folder(self.stamp.parent)
            self.shown.write_text("\n".join(_keys(tables)), "utf-8")
            self.stamp.write_text(stamp)
        done = f"wrote {counted(len(tables), 'view')} to {self.name}"
        return f"{done}; the file had been changed by hand, and is kept as {kept}" if kept else done

    def mark(self, catalog: Catalog) -> Mark:
        if not is_shared(self.path, self.folder):
            return Mark()
        views = self._views(catalog.pipeline)
        if publications := [publication for publication in views.values() if publication]:
            return Mark(max(publications))
        return Mark(run_ids=self._run_ids(views) if views else ())

    def adopt(self, catalog: Catalog) -> None:
        views: Views = dict.fromkeys(self._views(catalog.pipeline), catalog.publication)
        with reporting_file_faults(self.name), self._replacing() as temporary, _attach_copy(self.path, temporary) as db:
            assert db is not None
            _comment(db, views, catalog.pipeline)
            db.execute("CHECKPOINT target")

    def leftovers(self, catalog: Catalog) -> Tables:
        chosen = chosen_tables(catalog, self.settings)
        with reporting_file_faults(self.name):
            tables = self._tables(catalog, self._leftover_views(catalog))
        return {table: builds for table, builds in tables.items() if table not in chosen}

    @contextmanager
    def _replacing(self) -> Iterator[Path]:
        """Yields where to write the file that then takes the target's place."""
        path = self.path
        temporary = path.with_name(f".{path.name}.partita")
        make_folder(path.parent)
        _remove(temporary)
        try:
            yield temporary
            # DuckDB would replay the old file's log into the new one.
            _log_of(path).unlink(missing_ok=True)
            move_into_place(temporary, path)
        finally:
            _remove(temporary)

    def _unproven(self, tables: Tables) -> list[str]:
        """The files that are new to the views, or were touched since. To hash all would read a year for each hour."""
        if not (self._read_stamp() and self.shown.is_file()):
            return list(_keys(tables))
        shown, since = set(self.shown.read_text("utf-8", "replace").split("\n")), self.shown.stat().st_mtime_ns

        def is_untouched(key: str) -> bool:
            try:
                return os.stat(self.store.local(key)).st_ctime_ns < since
            except FileNotFoundError:
                return False

        return [key for key in _keys(tables) if not (key in shown and is_untouched(key))]

    def _tables(self, catalog: Catalog, left: dict[str, Publication]) -> Tables:
        tables = chosen_tables(catalog, self.settings)
        tables |= {table: catalog.published_at(table, publication.number) for table, publication in left.items()}
        return {table: builds for table, builds in tables.items() if builds}

    def _leftover_views(self, catalog: Catalog) -> dict[str, Publication]:
        """Each is written again as of the publication that it showed when its table left."""
        replaced = {table.lower() for table in (*chosen_tables(catalog, self.settings), *catalog.removals)}
        return {
            table: publication if publication and catalog.knows(publication) else catalog.publication
            for table, publication in self._views(catalog.pipeline).items()
            if table.lower() not in replaced
        }

    def _views(self, pipeline: str) -> Views:
        with suppress(ValueError):
            _, stamped = self._read_stamp()
            return {table: Publication(*fields) for table, fields in json.loads(stamped).items()}
        if not self.path.is_file() or _is_large(self.path):
            return {}
        with self.store.scratch() as scratch, _attach_copy(self.path, scratch / "copy.duckdb") as db:
            comments = (
                [(name, *comment.partition("\n")) for name, comment in db.execute(_VIEWS).fetchall()] if db else []
            )
        return {name: Publication.parse(shown) for name, owner, _, shown in comments if owner == _MARK + pipeline}

    def _run_ids(self, views: Views) -> set[str]:
        import duckdb

        run_ids: set[str] = set()
        with self.store.scratch() as scratch, _attach_copy(self.path, scratch / "copy.duckdb") as db:
            for view in views:
                # A view whose files have moved away serves nobody.
                with suppress(duckdb.Error):
                    select = f"SELECT DISTINCT _run_id FROM target.main.{identifier(view)}"
                    run_ids.update(run_id for (run_id,) in (db.execute(select).fetchall() if db else ()))
        return run_ids

    def _digest(self, tables: Tables) -> str:
        lines = [str(self.store.folder)]
        for table, builds in sorted(tables.items()):
            lines += [table, *map(identity, builds)]
        return digest_of(lines)

    def _read_stamp(self) -> list[str]:
        """The digest and the views, if the file is just as partita left it."""
        path = self.path
        if not (self.stamp.is_file() and path.is_file()) or _log_of(path).exists() or _is_large(path):
            return []
        sha256, *rest = self.stamp.read_text(errors="replace").split(" ", 2)
        return rest if sha256 == sha256_of(path) else []

    def _clear_the_way(self, pipeline: str) -> str | None:
        """Refuse a file that is not ours. If ours holds someone's work, keep a copy and return its name."""
        path = self.path
        if not path.exists() or self._read_stamp() or (path.is_file() and not path.stat().st_size):
            return None
        if not path.is_file() or _is_large(path):
            raise self._refusal("this is not a database that partita created")
        with self.store.scratch() as scratch:
            copy = scratch / "copy.duckdb"
            with _attach_copy(path, copy) as db:
                comments = {comment for (comment,) in db.execute(_COMMENTS).fetchall()} if db else None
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

    def _write_views(self, path: Path, tables: Tables, views: Views, pipeline: str) -> None:
        schemas = {build.file.columns for builds in tables.values() for build in builds}
        has_geometry = any("GEOMETRY" in column.type for columns in schemas for column in columns)
        with _attach(path, "" if has_geometry else _OLD_FORMAT) as db:
            db.execute("BEGIN")
            for table, builds in tables.items():
                view = f"target.main.{identifier(table)}"
                db.execute(f"CREATE VIEW {view} AS {select_published(self.store, builds)}")
            _comment(db, views, pipeline)
            # Closing would hide a checkpoint that fails for lack of space.
            db.execute("COMMIT; CHECKPOINT target")


def _keys(tables: Tables) -> Iterator[str]:
    return (key for builds in tables.values() for build in builds for key in build.file.keys)


def _comment(db: "duckdb.DuckDBPyConnection", views: Views, pipeline: str) -> None:
    for view, publication in views.items():
        comment = f"{_MARK}{pipeline}\n{publication}"
        db.execute(f"COMMENT ON VIEW target.main.{identifier(view)} IS {literal(comment)}")


def _attach(path: Path, options: str = "") -> "duckdb.DuckDBPyConnection":
    import duckdb

    db = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    db.execute(f"ATTACH {literal(path)} AS target (TYPE duckdb{options})")
    return db


@contextmanager
def _attach_copy(path: Path, copy: Path) -> Iterator["duckdb.DuckDBPyConnection | None"]:
    """None if it is no database. A reader may have locked it, so it is copied."""
    import duckdb

    shutil.copyfile(path, copy)
    for with_log in (True, False) if _log_of(path).exists() else (False,):
        if with_log:
            shutil.copyfile(_log_of(path), _log_of(copy))
        try:
            db = _attach(copy)
        except duckdb.Error:
            _log_of(copy).unlink(missing_ok=True)
        else:
            with db:
                yield db
            return
    yield None


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _is_large(path: Path) -> bool:
    return path.stat().st_size > limits.VIEWS_FILE_BYTES


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _log_of(path).unlink(missing_ok=True)
