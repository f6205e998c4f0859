"""A power cut keeps a file only if its bytes were flushed, and then its name in each folder above it."""

import fcntl
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import Engine, event

from partita.storage import durable


class Flushes:
    """Notes what a power cut would leave, by inode, each time the registry is about to name files."""

    def __init__(self, root):
        self.root, self.sizes, self.names, self.checked, self.unsafe = root, {}, set(), set(), set()
        self._fsync = os.fsync

    def fsync(self, descriptor):
        self._fsync(descriptor)
        facts = os.fstat(descriptor)
        self.sizes[facts.st_ino] = facts.st_size
        if os.path.isdir(descriptor):
            self.names |= {
                (facts.st_ino, name, os.stat(name, dir_fd=descriptor).st_ino) for name in os.listdir(descriptor)
            }

    def on_statement(self, connection, cursor, sql, parameters, *rest):
        if sql.startswith(("INSERT INTO delivery", "INSERT INTO build ")):
            for area in ("raw", "builds"):
                for file in self.root.rglob(f"{area}/*/*"):
                    if file.stem[-64:] in str(parameters):
                        self._check(file)

    def _check(self, file):
        self.checked.add(file)
        if self.sizes.get(file.stat().st_ino) != file.stat().st_size:
            self.unsafe.add(file)
        for path in (file, *file.parents):
            entry = path.parent.stat().st_ino, path.name, path.stat().st_ino
            if self.root in path.parents and entry not in self.names:
                self.unsafe.add(path)


@pytest.fixture
def watch(monkeypatch):
    watchers = []

    def start(root):
        watchers.append(Flushes(root))
        monkeypatch.setattr(os, "fsync", watchers[0].fsync)
        event.listen(Engine, "before_cursor_execute", watchers[0].on_statement)
        return watchers[0]

    yield start
    event.remove(Engine, "before_cursor_execute", watchers[0].on_statement)


@pytest.mark.parametrize("store", ["", "on/another/disk"])
def test_files_and_their_folders_are_on_disk_before_the_registry_names_them(new_books, watch, monkeypatch, store):
    monkeypatch.setenv("PARTITA_STORE", store)
    books = new_books()
    flushes = watch(books.folder)

    books.status()
    books.run()

    assert (flushes.unsafe, len(flushes.checked)) == (set(), 9)


def test_a_file_that_a_killed_run_had_just_renamed_is_flushed_before_it_is_used(new_books, watch):
    books = new_books(days=1)
    assert books.start("run", stop_at=["rename .*/raw/", "read .*/raw/"]).stopped().kill()
    [raw] = books.folder.glob(".partita/store/raw/*/*")
    flushes = watch(Path(books.folder, ".partita/store"))
    # Its bytes were flushed before it was renamed.
    flushes.sizes[raw.stat().st_ino] = raw.stat().st_size

    books.run()

    assert raw in flushes.checked
    assert flushes.unsafe == set()


def test_sqlite_flushes_every_commit(new_books):
    with new_books().open() as workspace, workspace.registry.database.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


def test_macos_is_asked_to_empty_the_drives_cache_for_a_file_and_its_folder(tmp_path, monkeypatch):
    asked, written = [], tmp_path / "written"
    written.write_text("rows")
    monkeypatch.setattr(durable, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, call: asked.append((os.fstat(descriptor).st_ino, call)))

    durable.move_into_place(written, tmp_path / "kept")

    assert asked == [(path.stat().st_ino, fcntl.F_FULLFSYNC) for path in (tmp_path / "kept", tmp_path)]
