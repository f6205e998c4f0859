"""A DuckDB file of views over the published builds, built under another name and swapped in."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from partita.core import limits
from partita.core.build import Build
from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.core.sql import identifier, literal
from partita.pipeline.settings import TargetSettings
from partita.storage.durable import make_folder, move_into_place, sha256_of
from partita.storage.filesystem import stamp_of
from partita.storage.session import ExecutionContext
from partita.targets.catalog import Catalog, Publication, identity
from partita.targets.contents import Tables, chosen_tables, counted, local_path, reporting_file_faults
from partita.targets.duckdb_held import keep_if_held, released
from partita.targets.duckdb_schema import View, Written, comment_on, drop_view, read_comment
from partita.targets.ownership import Mark, is_shared, require_loadable

if TYPE_CHECKING:
    import duckdb

# BI tools bundle older releases of DuckDB, which refuse the newest format. Only that one holds a geometry.
_OLD_FORMAT = ", STORAGE_VERSION 'v1.4.0'"
_COMMENTS = """
    SELECT coalesce(comment, '') FROM duckdb_views() WHERE database_name = 'target' AND NOT internal
    UNION ALL SELECT '' FROM duckdb_tables() WHERE database_name = 'target'
    UNION ALL SELECT '' FROM duckdb_sequences() WHERE database_name = 'target'
    UNION ALL SELECT '' FROM duckdb_types() WHERE database_name = 'target' AND NOT internal
    UNION ALL SELECT coalesce(comment, '') FROM duckdb_functions() WHERE database_name = 'target' AND NOT internal
"""
_VIEWS = "SELECT view_name, comment FROM duckdb_views() WHERE database_name = 'target' AND comment IS NOT NULL"

Views = dict[str, Publication | None]
"""The pipeline's views, each with the publication that it shows if its comment names one."""


class _Stamp(NamedTuple):
    """What is known of the file that partita left. Release 0.1.0 recorded only the digest."""

    digest: str = ""
    views: Views | None = None
    written: Mapping[str, Written] = {}
    setting: str = ""
    """What all the views depend on. They can be kept only while it stays the same."""


class DuckDBTarget:
    """A stamp in the store's folder has the file's hash and says what it holds, so a check opens no database."""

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
            stamp = self._read_stamp()
            tables = self._tables(catalog, self._leftover_views(catalog))
            is_same = stamp.digest == self._digest(catalog, tables)
            return is_same and self.store.is_local(_keys(tables)) and not released(self.path)
        except (OSError, PartitaError):
            return False

    def load(self, catalog: Catalog) -> str:
        if self.is_current(catalog):
            return f"{self.name} is up to date"
        with reporting_file_faults(self.name):
            require_loadable(catalog, self.mark(catalog), self.name)
            left = self._leftover_views(catalog)
            tables = self._tables(catalog, left)
            keys = list(_keys(tables))
            self.store.require_intact(self._unproven(keys))
            names = [self._clear_the_way(catalog.pipeline), *self._sort_out_released(catalog.pipeline)]
            kept = " and ".join(filter(None, names))
            with self._replacing() as temporary:
                stamp = self._write_views(temporary, catalog, tables, left)
                sha256, written = sha256_of(temporary), temporary.stat()
            make_folder(self.stamp.parent)
            self.shown.write_text("\n".join(keys), "utf-8")
            facts = self.path.stat()
            seen = stamp_of(facts) if (facts.st_ino, facts.st_mtime_ns) == (written.st_ino, written.st_mtime_ns) else ""
            self.stamp.write_text(f"{sha256} {stamp.digest} {json.dumps([seen, *stamp[1:]])}")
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
        views, left = self._views(catalog.pipeline), self._leftover_views(catalog)
        with reporting_file_faults(self.name), self._replacing() as temporary, _attach_copy(self.path, temporary) as db:
            assert db is not None
            for view in views:
                publication = left.get(view, catalog.publication)
                db.execute(comment_on(view, catalog.descriptions.get(view, {}), catalog.pipeline, publication))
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
            keep_if_held(path)
            move_into_place(temporary, path)
        finally:
            _remove(temporary)

    def _unproven(self, keys: list[str]) -> list[str]:
        """The files that are new to the views, or were touched since. To hash all would read a year for each hour."""
        if not (self._read_stamp().digest and self.shown.is_file()):
            return keys
        shown, since = set(self.shown.read_text("utf-8", "replace").split("\n")), self.shown.stat().st_mtime_ns
        folder = os.open(self.store.folder, os.O_RDONLY)

        def is_untouched(key: str) -> bool:
            try:
                return os.stat(key, dir_fd=folder).st_ctime_ns < since
            except FileNotFoundError:
                return False

        try:
            return [key for key in keys if not (key in shown and is_untouched(key))]
        finally:
            os.close(folder)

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
        if (stamped := self._read_stamp().views) is not None:
            return stamped
        if not self.path.is_file() or _is_large(self.path):
            return {}
        with self.store.scratch() as scratch, _attach_copy(self.path, scratch / "copy.duckdb") as db:
            comments = [(name, *read_comment(text)) for name, text in db.execute(_VIEWS).fetchall()] if db else []
        return {name: publication for name, owner, publication in comments if owner == pipeline}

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

    def _identities(self, catalog: Catalog, table: str, builds: Sequence[Build]) -> list[str]:
        return catalog.identities[table] if builds is catalog.tables.get(table) else list(map(identity, builds))

    def _digest(self, catalog: Catalog, tables: Tables) -> str:
        lines = [str(self.store.folder)]
        for table, builds in sorted(tables.items()):
            lines += [table, *self._identities(catalog, table, builds)]
            lines += map(repr, sorted(catalog.descriptions.get(table, {}).items()))
        return digest_of(lines)

    def _read_stamp(self) -> _Stamp:
        """Empty unless the file is just as partita left it."""
        path = self.path
        if not (self.stamp.is_file() and path.is_file()) or _log_of(path).exists() or _is_large(path):
            return _Stamp()
        sha256, _, rest = self.stamp.read_text(errors="replace").partition(" ")
        digest, _, details = rest.partition(" ")
        stamp, seen = _Stamp(digest), ""
        with suppress(ValueError, TypeError, AttributeError):
            seen, views, written, setting = json.loads(details)
            views = {table: Publication(*fields) for table, fields in views.items()}
            stamp = _Stamp(digest, views, {table: Written(*fields) for table, fields in written.items()}, setting)
        return stamp if seen == stamp_of(path.stat()) or sha256 == sha256_of(path) else _Stamp()

    def _clear_the_way(self, pipeline: str) -> str | None:
        """Refuse a file that is not ours. If ours holds someone's work, keep a copy and return its name."""
        path = self.path
        if not path.exists() or self._read_stamp().digest or (path.is_file() and not path.stat().st_size):
            return None
        if not path.is_file() or _is_large(path):
            raise self._refusal("this is not a database that partita created")
        with self.store.scratch() as scratch:
            copy = scratch / "copy.duckdb"
            owners = _owners(path, copy)
            if owners is None and self.stamp.exists():
                return None
            if owners is not None and owners <= {pipeline}:
                return None
            if owners is None or pipeline not in owners:
                other = min(filter(None, owners or ()), default="")
                raise self._refusal(
                    f"this database belongs to the pipeline {other}"
                    if other
                    else "this is not a database that partita created"
                )
            kept = self._edited(copy)
            shutil.copyfile(copy, kept)
        return kept.name

    def _sort_out_released(self, pipeline: str) -> Iterator[str]:
        """The new names of those that hold someone's work. The others are removed."""
        for old in released(self.path):
            with self.store.scratch() as scratch:
                owners = None if _is_large(old) else _owners(old, scratch / "copy.duckdb")
            if owners is not None and owners <= {pipeline}:
                old.unlink()
            else:
                yield old.replace(self._edited(old)).name

    def _edited(self, content: Path) -> Path:
        return self.path.with_name(f"{self.path.stem}-edited-{sha256_of(content)[:8]}{self.path.suffix}")

    def _refusal(self, cause: str) -> PartitaError:
        return PartitaError(
            f"{cause}, so it is left alone", "Move it away, or give the target another path.", self.name
        )

    def _write_views(self, path: Path, catalog: Catalog, tables: Tables, left: Mapping[str, Publication]) -> _Stamp:
        """Starts from a copy of the present file if that is as partita left it."""
        views = [
            View(table, builds, self._identities(catalog, table, builds), catalog.descriptions.get(table, {}))
            for table, builds in tables.items()
        ]
        has_geometry = any("GEOMETRY" in column.type for view in views for column in view.columns)
        setting, latest = f"{has_geometry} {self.store.folder} {catalog.pipeline}", catalog.publication
        old = self._copy_to(path, setting)
        shown: Views = {}
        with _attach(path, "" if has_geometry or old.written else _OLD_FORMAT) as db:
            db.execute("BEGIN")
            for table in old.written.keys() - tables.keys():
                db.execute("; ".join(drop_view(table, old.written[table])))
            for view in views:
                statements = list(view.statements(self.store, old.written.get(view.name, Written()), catalog.pipeline))
                before = (old.views or {}).get(view.name)
                # An unchanged view keeps its publication, as long as some view has the newest.
                is_due = statements or latest not in shown.values()
                shown[view.name] = publication = left.get(view.name, latest if is_due or not before else before)
                if statements or publication != before:
                    statements.append(comment_on(view.name, view.descriptions, catalog.pipeline, publication))
                    db.execute(";\n".join(statements))
            # Closing would hide a checkpoint that fails for lack of space.
            db.execute("COMMIT; CHECKPOINT target")
        return _Stamp(self._digest(catalog, tables), shown, {view.name: view.written for view in views}, setting)

    def _copy_to(self, path: Path, setting: str) -> _Stamp:
        """The copy's stamp, or an empty one if there is no copy."""
        stamp = self._read_stamp()
        if stamp.written and stamp.setting == setting:
            shutil.copyfile(self.path, path)
            if self._read_stamp() == stamp:
                return stamp
            path.unlink()
        return _Stamp()


def _keys(tables: Tables) -> Iterator[str]:
    return (key for builds in tables.values() for build in builds for key in build.file.keys)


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


def _owners(path: Path, copy: Path) -> set[str | None] | None:
    """The pipeline of each object in it. None if it is no database."""
    with _attach_copy(path, copy) as db:
        return {read_comment(text)[0] for (text,) in db.execute(_COMMENTS).fetchall()} if db else None


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _is_large(path: Path) -> bool:
    return path.stat().st_size > limits.VIEWS_FILE_BYTES


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _log_of(path).unlink(missing_ok=True)
