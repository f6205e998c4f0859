"""A pipeline's folder and databases as files that name no path, and back.

Databases are SQL text. `files.tar.gz` has the rest of the folder: code, data, store and Parquet target.
"""

import gzip
import hashlib
import io
import json
import re
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg

from tests.support.postgres import find_binaries

RELEASE = "0557eee"
FIXTURES = Path(__file__).parent / RELEASE
FOLDER = "<pipeline>"
_NOT_ARCHIVED = re.compile(r"warehouse\.duckdb|\.partita/(registry\.db.*|cache/.*)")
# The ledger knows a table by catalog ids, which a dump loses. Without them, the target would count as tampered with.
_RENUMBER = r"""
    UPDATE {schema}._partita_bakery ledger SET
        shape = regexp_replace(shape, '^\[\d+, (.*?)''\d+''', format('[%s, \1''%s''', tgrelid, pg_trigger.xmin)),
        view_mark = coalesce(
            (SELECT xmin::text FROM pg_rewrite WHERE ev_class = to_regclass('{schema}.' || name || '_latest')), '')
    FROM pg_trigger WHERE tgrelid = to_regclass('{schema}.' || name) AND tgname = '_partita_bakery'
"""


def save(fixture, folder, warehouse_url, registry_url):
    fixture.mkdir(parents=True)
    (fixture / "files.tar.gz").write_bytes(_archive(folder))
    (fixture / "postgres_target.sql").write_text(_dump_postgres(warehouse_url))
    (fixture / "duckdb_target.sql").write_text(_dump_views(folder))
    (fixture / "registry.sql").write_text(_dump_postgres(registry_url) if registry_url else _dump_sqlite(folder))


def restore(fixture, folder, warehouse_url, registry_url):
    with tarfile.open(fixture / "files.tar.gz") as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    _restore_views(folder, (fixture / "duckdb_target.sql").read_text())
    with psycopg.connect(warehouse_url) as warehouse:
        warehouse.execute((fixture / "postgres_target.sql").read_text())
        for schema in ("public", "archive"):
            warehouse.execute(_RENUMBER.format(schema=schema))
    script = (fixture / "registry.sql").read_text()
    if registry_url:
        with psycopg.connect(registry_url) as registry:
            registry.execute(script)
    else:
        with closing(sqlite3.connect(folder / ".partita/registry.db")) as registry:
            registry.executescript(f"PRAGMA journal_mode = WAL; {script}")


def save_answers(fixture, answers):
    (fixture / "answers.json.gz").write_bytes(gzip.compress(json.dumps(answers, indent=1).encode(), mtime=0))


def read_answers(fixture):
    """What the release's commands printed."""
    return json.loads(gzip.decompress((fixture / "answers.json.gz").read_bytes()))


def _archive(folder):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder).as_posix()
            if path.is_file() and not _NOT_ARCHIVED.fullmatch(name):
                member = tarfile.TarInfo(name)
                member.size = path.stat().st_size
                archive.addfile(member, io.BytesIO(path.read_bytes()))
    return gzip.compress(buffer.getvalue(), mtime=0)


def _dump_postgres(url):
    command = [find_binaries() / "pg_dump", "--no-owner", "--no-privileges", "--inserts", url]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # Comments, psql's own commands, and settings that depend on the server's version.
    return re.sub(r"(?m)^(--( .*)?|\\(un)?restrict .*|SET \w+_timeout = 0;|)\n", "", text)


def _dump_sqlite(folder):
    with closing(sqlite3.connect(folder / ".partita/registry.db")) as registry:
        return "\n".join(registry.iterdump()) + "\n"


def _dump_views(folder):
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as db:
        views = db.sql("SELECT view_name, sql, comment FROM duckdb_views() WHERE NOT internal ORDER BY 1").fetchall()
    text = "".join(f"{create}\nCOMMENT ON VIEW {name} IS '{comment}';\n" for name, create, comment in views)
    return text.replace(str(folder), FOLDER)


def _restore_views(folder, script):
    path = folder / "warehouse.duckdb"
    with duckdb.connect(path, config={"storage_compatibility_version": "v1.4.0"}) as db:
        db.execute(script.replace(FOLDER, str(folder).replace("'", "''")))
    # The stamp starts with the file's hash, by which partita knows that nobody has edited it.
    [stamp] = (folder / ".partita/store/stamps").iterdir()
    stamp.write_text(f"{hashlib.sha256(path.read_bytes()).hexdigest()} {stamp.read_text().split()[1]}")
