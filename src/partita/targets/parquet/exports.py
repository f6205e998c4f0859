"""One partition's folder: what it should hold, and writing it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from partita.core.build import Build
from partita.core.checks import CheckResult
from partita.core.digest import digest_of
from partita.core.period import key_text
from partita.core.schema import Columns
from partita.core.sql import literal
from partita.storage.durable import sha256_of
from partita.storage.relations import PARQUET_OPTIONS, published_columns, select_published
from partita.targets.catalog import identity
from partita.targets.contents import Tables
from partita.targets.parquet.destination import DATA, Destination

if TYPE_CHECKING:
    from partita.storage.session import DuckDBSession


class Export(NamedTuple):
    table: str
    build: Build
    columns: Columns
    """Of all the table's periods: readers of a folder take the first file's columns and types for every file's."""
    content: str
    """A digest of all that decides the data file."""
    suite: str

    @property
    def state(self) -> str:
        """The manifest also changes when new checks have validated the same rows."""
        return f"{self.content} {self.suite}"


def _folder_key(columns: Columns) -> str:
    """Readers make a column of the key in a folder's name, and it would replace one of the table's own."""
    key, taken = "partition", {column.name.lower() for column in columns}
    while key in taken:
        key += "_"
    return key


def _escaped(key: object) -> str:
    """As Hive escapes it. Hadoop and Windows refuse the colon in an hour's key."""
    return str(key).replace(":", "%3A")


def describes(manifest: dict[str, Any], folder: str) -> bool:
    table, key = manifest.get("table"), manifest.get("partition")
    return re.sub("/partition_*=", "/", folder) == (f"{table}/{_escaped(key)}" if key else table)


def list_exports(tables: Tables, suites: Mapping[int, str]) -> dict[str, Export]:
    """By folder."""
    exports = {}
    for table, builds in tables.items():
        columns = published_columns(builds)
        schema = digest_of([json.dumps(columns)])
        folder_key = _folder_key(columns)
        for build in builds:
            folder = f"{table}/{folder_key}={_escaped(build.period)}" if build.period else table
            exports[folder] = Export(
                table, build, columns, digest_of([identity(build), schema]), suites.get(build.id, "")
            )
    return exports


def read_json(destination: Destination, key: str) -> dict[str, Any]:
    """Empty if the file is absent or damaged."""
    try:
        document = json.loads(destination.files.cat_file(destination.path(key)))
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def write_json(session: "DuckDBSession", destination: Destination, key: str, text: str) -> None:
    written = session.new_path(".json")
    written.write_text(text + "\n")
    destination.files.put_file(written, destination.path(key))
    written.unlink(missing_ok=True)


def write_data(session: "DuckDBSession", destination: Destination, folder: str, export: Export) -> str:
    """Returns the file's SHA-256. It is a new file, never a link, so editing it cannot reach the store."""
    session.store.require_intact(export.build.file.keys)
    written, select = session.new_path(), select_published(session.store, [export.build], export.columns)
    # DuckDB declares a column NOT NULL if it can prove that, and readers would hold other periods to it.
    nulls = ", ".join(["NULL"] * (len(export.columns) + (3 if export.build.period else 2)))
    select = f"{select} UNION ALL SELECT {nulls} WHERE random() < 0"
    session.db.execute(f"COPY ({select}) TO {literal(written)} ({PARQUET_OPTIONS})")
    sha256 = sha256_of(written)
    destination.files.put_file(written, destination.path(f"{folder}/{DATA}"))
    written.unlink(missing_ok=True)
    return sha256


def manifest_of(pipeline: str, export: Export, sha256: str, checks: Sequence[CheckResult]) -> str:
    build = export.build
    manifest = {
        "pipeline": pipeline,
        "table": export.table,
        "partition": key_text(build.period),
        "version": build.version,
        "run_id": build.run_id,
        "rows_in": build.rows_in,
        "rows_out": build.file.rows,
        "rows_dropped": build.rows_dropped,
        "sha256": sha256,
        # A query's examples may be rows of a table that the target is not meant to have.
        "checks": [asdict(check if check.column else replace(check, examples=())) for check in checks],
        "seconds": build.seconds,
        "content": export.content,
    }
    return json.dumps(manifest, indent=2)
