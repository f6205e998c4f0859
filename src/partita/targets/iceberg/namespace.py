"""What a namespace holds: each table as its catalog has it, and as its folder does.

ClickHouse and others can read a table from its folder alone, and then take the metadata file with the highest number.
A SQL catalog knows nothing of a file that a killed load or another catalog has left there.
"""

import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pyarrow.fs import FileSelector
from pyiceberg.catalog import Catalog as IcebergCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import ForbiddenError, NoSuchNamespaceError, NoSuchTableError, ValidationError
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.serializers import FromInputFile, ToOutputFile
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import AssertTableUUID, SetPropertiesUpdate, TableRequirement, TableUpdate

from partita.core.errors import PartitaError
from partita.storage.durable import flush
from partita.targets.catalog import Publication

PIPELINE, PUBLICATION = "partita.pipeline", "partita.publication"
DELETE_OLD_METADATA = "write.metadata.delete-after-commit.enabled"
_METADATA_FILE = re.compile(r"(\d+)-[^/]*\.metadata\.json$")
_NO_HISTORY: dict[str, object] = {"snapshots": [], "snapshot_log": [], "refs": {}, "current_snapshot_id": None}


class _Stray(NamedTuple):
    """The metadata files of a table's folder that are as new as the catalog's, or newer."""

    number: int = -1
    metadata: TableMetadata | None = None
    """From the newest that is whole."""


@dataclass(frozen=True)
class Found:
    name: str
    table: Table | None
    stray: _Stray

    @property
    def owner(self) -> str | None:
        """None if there is nothing under this name, and empty if partita did not create it."""
        metadata = self.table.metadata if self.table else self.stray.metadata
        return metadata.properties.get(PIPELINE, "") if metadata else None

    @property
    def has_stray_files(self) -> bool:
        return self.stray.number >= 0

    def publications(self, pipeline: str) -> Iterator[Publication]:
        for metadata in filter(None, (self.table and self.table.metadata, self.stray.metadata)):
            if metadata.properties.get(PIPELINE) == pipeline:
                yield from filter(None, [Publication.parse(metadata.properties.get(PUBLICATION, ""))])


class Namespace:
    def __init__(self, catalog: IcebergCatalog, name: str, is_shared: bool) -> None:
        self.catalog, self.name = catalog, name
        self.is_shared = is_shared
        self._files = PyArrowFileIO(catalog.properties)
        self._warehouse = catalog.properties.get("warehouse", "").rstrip("/")

    def identifier(self, table: str) -> tuple[str, ...]:
        return *self.name.split("."), table

    def scan(self, wanted: Iterable[str]) -> dict[str, Found]:
        """These tables, and every other one that can be read."""
        found = {name: self._find(name) for name in wanted}
        with suppress(NoSuchNamespaceError):
            for name in sorted({identifier[-1] for identifier in self.catalog.list_tables(self.name)} - found.keys()):
                with suppress(PartitaError, ForbiddenError, PermissionError):
                    found[name] = self._find(name)
        return found

    def _find(self, name: str) -> Found:
        table = None
        try:
            table = self.catalog.load_table(self.identifier(name))
        except (NoSuchTableError, NoSuchNamespaceError):
            pass
        except FileNotFoundError:
            if self.is_shared:
                remedy = "Restore its files, or drop the table from the catalog so that the next run creates it anew."
                raise PartitaError("the table's metadata file is gone", remedy, f"{self.name}.{name}") from None
        # A catalog that was copied with the pipeline's folder still names the files of the original.
        if table and not self.is_shared and PIPELINE in table.properties and table.location() != self._folder(name):
            table = None
        if not isinstance(self.catalog, SqlCatalog) or not (table or self._warehouse):
            return Found(name, table, _Stray())
        return Found(name, table, self._stray(table.location() if table else self._folder(name), table))

    def _folder(self, name: str) -> str:
        return f"{self._warehouse}/{self.name}/{name}"

    def _stray(self, folder: str, table: Table | None) -> _Stray:
        scheme, host, path = self._files.parse_location(f"{folder}/metadata")
        entries = self._files.fs_by_scheme(scheme, host).get_file_info(FileSelector(path, allow_not_found=True))
        own = table.metadata_location.rpartition("/")[2] if table else ""
        numbered = [(_number(name), name) for entry in entries if (name := entry.base_name) != own]
        newer = sorted((each for each in numbered if each[0] >= max(_number(own), 0)), reverse=True)
        for _, name in newer:
            with suppress(ValueError, ValidationError, FileNotFoundError):
                file = self._files.new_input(f"{folder}/metadata/{name}")
                return _Stray(newer[0][0], FromInputFile.table_metadata(file))
        return _Stray(newer[0][0]) if newer else _Stray()

    def create(self, name: str, schema: Schema, spec: PartitionSpec, properties: dict[str, str]) -> Table:
        self._make_room(name)
        location = None if self.is_shared else self._folder(name)
        table = self.catalog.create_table(self.identifier(name), schema, location, spec, properties=properties)
        flush_local(table.metadata_location)
        return table

    def _make_room(self, name: str) -> None:
        """For a table that `scan` did not find."""
        self.catalog.create_namespace_if_not_exists(self.name)
        if not self.is_shared:
            with suppress(NoSuchTableError):
                self.catalog.drop_table(self.identifier(name))

    def register(self, found: Found, keeps_rows: bool) -> Table:
        """Enter in the catalog a table that only its folder holds, so that its files' numbers go on."""
        assert found.stray.metadata
        folder = self._folder(found.name)
        changes = {"location": folder, "metadata_log": [], **({} if keeps_rows else _NO_HISTORY)}
        location = f"{folder}/metadata/{found.stray.number + 1:05d}-{uuid.uuid4()}.metadata.json"
        self._make_room(found.name)
        ToOutputFile.table_metadata(found.stray.metadata.model_copy(update=changes), self._files.new_output(location))
        flush_local(location)
        return self.catalog.register_table(self.identifier(found.name), location)

    def commit(
        self, found: Found, table: Table, updates: Iterable[TableUpdate], requirements: Iterable[TableRequirement] = ()
    ) -> None:
        """Afterwards the catalog's metadata file has the highest number in the folder."""
        self._commit(table, tuple(updates), tuple(requirements))
        # To delete a stray file instead would break a commit that another writer has under way.
        while _number(table.metadata_location.rpartition("/")[2]) <= found.stray.number and found.has_stray_files:
            self._commit(table, (SetPropertiesUpdate(updates={"partita.commit": uuid.uuid4().hex}),), ())

    def _commit(
        self, table: Table, updates: tuple[TableUpdate, ...], requirements: tuple[TableRequirement, ...]
    ) -> None:
        before = {entry.metadata_file for entry in table.metadata.metadata_log}
        response = self.catalog.commit_table(
            table, (AssertTableUUID(uuid=table.metadata.table_uuid), *requirements), updates
        )
        table.metadata, table.metadata_location = response.metadata, response.metadata_location
        flush_local(table.metadata_location)
        # Each file lists every snapshot, so keeping them all would take space by the square of the history.
        if table.properties.get(DELETE_OLD_METADATA) == "true":
            for location in before - {entry.metadata_file for entry in table.metadata.metadata_log}:
                with suppress(OSError):
                    table.io.delete(location)


def _number(file_name: str) -> int:
    return int(match[1]) if (match := _METADATA_FILE.match(file_name)) else -1


def flush_local(location: str) -> None:
    """So that a power cut does not leave the catalog naming a file that never reached the disk."""
    if (path := Path(location.removeprefix("file://"))).is_absolute() and path.exists():
        flush(path)
        flush(path.parent)
