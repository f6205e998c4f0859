"""Brings a folder of Parquet files in line with what is published.

A folder is partita's if its manifest names the pipeline, or if the index at the root lists it. The index also has
each folder's state, so that a check opens no other file. A load lists a folder there before it first writes to it.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.pipeline.settings import TargetSettings
from partita.storage.session import ExecutionContext
from partita.targets.catalog import Catalog, Publication
from partita.targets.contents import Tables, chosen_tables, counted, reporting_file_faults
from partita.targets.ownership import Mark, require_loadable
from partita.targets.parquet.destination import DATA, MANIFEST, Destination
from partita.targets.parquet.exports import (
    Export,
    describes,
    list_exports,
    manifest_of,
    read_json,
    write_data,
    write_json,
)

if TYPE_CHECKING:
    from partita.storage.session import DuckDBSession

# In the index, beside the folders. No table has such a name.
_PUBLICATION = ".publication"


@dataclass(frozen=True)
class _Scan:
    exports: dict[str, Export]
    index: dict[str, Any]
    stamps: dict[str, str]
    changed: list[str]
    surplus: list[str]
    leftovers: list[str]
    """The folders of tables that the target no longer serves."""
    rivals: dict[str, str]
    """Another pipeline that has folders under a table, by table."""


class ParquetTarget:
    def __init__(self, settings: TargetSettings, folder: Path, context: ExecutionContext) -> None:
        self.settings, self.folder, self.context, self.name = settings, folder, context, settings.path or ""

    def is_current(self, catalog: Catalog) -> bool:
        try:
            scan = self._scan(Destination(self.name, self.folder), catalog)
        except (OSError, PartitaError):
            return False
        return not scan.changed and not scan.surplus

    def load(self, catalog: Catalog) -> str:
        with reporting_file_faults(self.name):
            destination = Destination(self.name, self.folder)
            scan = self._scan(destination, catalog)
            if not scan.changed and not scan.surplus:
                return f"{self.name} is up to date"
            require_loadable(catalog, self.mark(catalog), self.name)
            manifests = {folder: self._claim(destination, catalog.pipeline, scan, folder) for folder in scan.changed}
            written = self._write(destination, catalog, scan, manifests)
        line = f"wrote {counted(written, 'partition')} to {self.name}"
        return f"{line} and removed {len(scan.surplus):,}" if scan.surplus else line

    def mark(self, catalog: Catalog) -> Mark:
        with reporting_file_faults(self.name):
            destination = Destination(self.name, self.folder)
            if not destination.is_shared:
                return Mark()
            if publication := Publication.parse(str(read_json(destination, _index_key(catalog)).get(_PUBLICATION))):
                return Mark(publication)
            scan = self._scan(destination, catalog)
            keys = [f"{folder}/{MANIFEST}" for folder in (*scan.changed, *scan.surplus, *scan.leftovers)]
            manifests = [read_json(destination, key) for key in keys if key in scan.stamps]
        return Mark(run_ids={str(each.get("run_id")) for each in manifests if each.get("pipeline") == catalog.pipeline})

    def adopt(self, catalog: Catalog) -> None:
        from partita.storage.session import open_session

        with reporting_file_faults(self.name), open_session(self.context) as session:
            destination = Destination(self.name, self.folder)
            scan = self._scan(destination, catalog)
            _write_index(session, destination, catalog, dict.fromkeys(scan.leftovers) | scan.index)

    def leftovers(self, catalog: Catalog) -> Tables:
        destination, chosen = Destination(self.name, self.folder), chosen_tables(catalog, self.settings)
        listed = {_table_of(folder) for folder in read_json(destination, _index_key(catalog)) if folder != _PUBLICATION}
        # The index spares the usual run a second scan.
        if listed and listed <= chosen.keys():
            return {}
        return dict.fromkeys(map(_table_of, self._scan(destination, catalog).leftovers), ())

    def _scan(self, destination: Destination, catalog: Catalog) -> _Scan:
        chosen = chosen_tables(catalog, self.settings)
        exports = list_exports(chosen, catalog.suites)
        index = read_json(destination, _index_key(catalog))
        index.pop(_PUBLICATION, None)
        known = {*catalog.tables, *map(_table_of, index)}
        stamps: dict[str, str] = {}
        for table in destination.tables():
            if table in known or not index:
                stamps |= destination.stamps(table)
        changed = [folder for folder, export in exports.items() if index.get(folder) != _state(folder, export, stamps)]
        # Only folders that were really found: the index is a file that anyone may have edited.
        others = sorted({key.rpartition("/")[0] for key in stamps} - exports.keys())
        owners = {
            folder: _owner(folder, read_json(destination, f"{folder}/{MANIFEST}"), index, catalog.pipeline)
            for folder in others
        }
        ours, managed = (
            [folder for folder in others if owners[folder] == catalog.pipeline],
            {*chosen, *catalog.removals},
        )
        surplus = [folder for folder in ours if _table_of(folder) in managed]
        leftovers = [folder for folder in ours if _table_of(folder) not in managed]
        rivals = {_table_of(folder): owner for folder, owner in owners.items() if owner and owner != catalog.pipeline}
        return _Scan(exports, index, stamps, changed, surplus, leftovers, rivals)

    def _claim(self, destination: Destination, pipeline: str, scan: _Scan, folder: str) -> dict[str, Any]:
        """The folder's manifest, if it has one. Refuses a folder whose files are someone else's."""
        manifest = read_json(destination, f"{folder}/{MANIFEST}") if f"{folder}/{MANIFEST}" in scan.stamps else {}
        rival = scan.rivals.get(scan.exports[folder].table)
        owner = rival or _owner(folder, manifest, scan.index, pipeline)
        if rival or (owner != pipeline and any(f"{folder}/{name}" in scan.stamps for name in (DATA, MANIFEST))):
            whose = f"belongs to the pipeline {owner}" if owner else "holds files that partita did not write"
            remedy = "Move it away, or give the target another path."
            raise PartitaError(f"{folder} {whose}, so it is left alone", remedy, self.name)
        return manifest

    def _write(
        self, destination: Destination, catalog: Catalog, scan: _Scan, manifests: dict[str, dict[str, Any]]
    ) -> int:
        from partita.storage.session import open_session

        exports, written = scan.exports, 0
        checks = catalog.checks([exports[folder].build for folder in scan.changed])
        with open_session(self.context) as session:
            _write_index(session, destination, catalog, scan.index | dict.fromkeys(scan.changed))
            for folder in scan.surplus:
                destination.delete(f"{folder}/{DATA}")
                destination.delete(f"{folder}/{MANIFEST}")
            for folder, manifest in manifests.items():
                export, data, sha256 = exports[folder], f"{folder}/{DATA}", manifest.get("sha256")
                if (
                    manifest.get("content") != export.content
                    or data not in scan.stamps
                    or destination.files.sha256(destination.path(data)) != sha256
                ):
                    sha256 = write_data(session, destination, folder, export)
                    written += 1
                text = manifest_of(catalog.pipeline, export, str(sha256), checks.get(export.build.id, ()))
                if json.loads(text) != manifest:
                    write_json(session, destination, f"{folder}/{MANIFEST}", text)
            index = {folder: scan.index.get(folder) for folder in (*exports, *scan.leftovers)}
            stamps = {table: destination.stamps(table) for table in {exports[folder].table for folder in scan.changed}}
            for folder in scan.changed:
                index[folder] = _state(folder, exports[folder], stamps[exports[folder].table])
            _write_index(session, destination, catalog, index)
        return written


def _table_of(folder: str) -> str:
    return folder.partition("/")[0]


def _write_index(session: "DuckDBSession", destination: Destination, catalog: Catalog, states: dict[str, Any]) -> None:
    write_json(session, destination, _index_key(catalog), json.dumps(states | {_PUBLICATION: str(catalog.publication)}))


def _index_key(catalog: Catalog) -> str:
    return f".partita-{catalog.pipeline}.index"


def _state(folder: str, export: Export, stamps: dict[str, str]) -> str:
    return digest_of([export.state, stamps.get(f"{folder}/{DATA}", ""), stamps.get(f"{folder}/{MANIFEST}", "")])


def _owner(folder: str, manifest: dict[str, Any], index: dict[str, Any], pipeline: str) -> str | None:
    # A manifest that describes another folder is in somebody's copy.
    if describes(manifest, folder) and "pipeline" in manifest:
        return str(manifest["pipeline"])
    return pipeline if folder in index else None
