"""The steps of docs/guarantees.md, with runs going on in between."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from partita.core.errors import PartitaError
from partita.maintenance.adopt import adopt
from tests.support.postgres import find_binaries


def back_up_registry(books, file):
    if url := os.environ.get("PARTITA_REGISTRY_URL"):
        subprocess.run([find_binaries() / "pg_dump", "--format=custom", f"--file={file}", url], check=True)
    else:
        with closing(sqlite3.connect(books.folder / ".partita/registry.db")) as connection:
            connection.execute("VACUUM INTO ?", [str(file)])


def restore_registry(books, file):
    if url := os.environ.get("PARTITA_REGISTRY_URL"):
        subprocess.run([find_binaries() / "pg_restore", "--clean", "--if-exists", f"--dbname={url}", file], check=True)
    else:
        shutil.copyfile(file, books.folder / ".partita/registry.db")


def test_a_backup_of_the_registry_and_then_the_store_restores_whole(registry, new_books, tmp_path):
    books = new_books("duckdb", "parquet", "postgres")
    books.run()
    backed_up = books.right_state()
    books.deliver()
    run = books.start("run", stop_at=["registry INSERT INTO head", "commit"]).stopped()
    back_up_registry(books, tmp_path / "registry")
    run.resume().succeed()
    for area in ("raw", "builds"):
        shutil.copytree(books.folder / ".partita/store" / area, tmp_path / "store" / area)
    shutil.rmtree(books.folder / ".partita")

    shutil.copytree(tmp_path / "store", books.folder / ".partita/store")
    restore_registry(books, tmp_path / "registry")

    assert books.published() == backed_up
    with pytest.raises(PartitaError, match="partita adopt"):
        books.run()
    adopt(books.location)
    assert books.run()["failed"] == []
    books.assert_everywhere(books.right_state())
    assert books.rollback()["failed"] == []
    books.assert_everywhere(backed_up)
