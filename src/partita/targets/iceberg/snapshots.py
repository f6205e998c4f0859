"""One snapshot that both removes and adds files.

pyiceberg's own writers cannot drop another engine's delete files, or start afresh under another partition spec, and
their retries would put an older load on top of a newer one.
"""

# pyiceberg's models take their fields by name, of which mypy sees only the aliases.
# mypy: disable-error-code="call-arg"

import uuid
from collections.abc import Collection, Mapping, Sequence

from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation, Snapshot, SnapshotSummaryCollector, Summary, update_snapshot_summaries

from partita.targets.iceberg.data_files import content_of
from partita.targets.iceberg.namespace import flush_local

_MOST_MANIFESTS = 50


class SnapshotWriter:
    def __init__(self, table: Table, schema: Schema, spec: PartitionSpec, wanted: Collection[str]) -> None:
        """`wanted` has the digest of each data file that the snapshot should hold."""
        self._table, self._schema, self._spec = table, schema, spec
        self._id = table.metadata.new_snapshot_id()
        self._parent = table.current_snapshot()
        manifests = self._parent.manifests(table.io) if self._parent else []
        if any(each.content != ManifestContent.DATA or each.partition_spec_id != spec.spec_id for each in manifests):
            # As in REPLACE TABLE, the earlier snapshots remain, and the new one does not descend from them.
            self._parent, manifests = None, []
        self.kept: dict[str, ManifestEntry] = {}
        self._removed: list[ManifestEntry] = []
        self._untouched: list[ManifestFile] = []
        self._rewritten: list[ManifestEntry] = []
        for manifest in manifests:
            entries = manifest.fetch_manifest_entry(table.io, discard_deleted=True)
            staying = [entry for entry in entries if self._stays(entry, wanted)]
            if entries and len(staying) == len(entries) and len(manifests) < _MOST_MANIFESTS:
                self._untouched.append(manifest)
            else:
                self._rewritten += staying

    def _stays(self, entry: ManifestEntry, wanted: Collection[str]) -> bool:
        content = content_of(entry.data_file) or ""
        if not (stays := content in wanted and self.kept.setdefault(content, entry) is entry):
            self._removed.append(entry)
        return stays

    def write(self, added: Sequence[DataFile], properties: Mapping[str, str]) -> Snapshot:
        table, parent_id = self._table, self._parent.snapshot_id if self._parent else None
        version, sequence = table.metadata.format_version, table.metadata.next_sequence_number()
        manifests = [*self._write_manifest(added), *self._untouched]
        location = table.location_provider().new_metadata_location(f"snap-{self._id}-0-{uuid.uuid4()}.avro")
        with write_manifest_list(
            version, table.io.new_output(location), self._id, parent_id, sequence, "deflate"
        ) as file:
            file.add_manifests(manifests)
        flush_local(location)
        return Snapshot(
            snapshot_id=self._id,
            parent_snapshot_id=parent_id,
            manifest_list=location,
            sequence_number=sequence,
            summary=self._summary(added, properties),
            schema_id=self._schema.schema_id,
        )

    def _write_manifest(self, added: Sequence[DataFile]) -> list[ManifestFile]:
        if not (added or self._rewritten or self._removed):
            return []
        table = self._table
        output = table.io.new_output(table.location_provider().new_metadata_location(f"{uuid.uuid4()}-m0.avro"))
        with write_manifest(
            table.metadata.format_version, self._spec, self._schema, output, self._id, "deflate"
        ) as file:
            for data_file in added:
                file.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=data_file))
            for entry in self._rewritten:
                file.existing(entry)
            for entry in self._removed:
                file.delete(entry)
        flush_local(output.location)
        return [file.to_manifest_file()]

    def _summary(self, added: Sequence[DataFile], properties: Mapping[str, str]) -> Summary:
        changes = SnapshotSummaryCollector()
        for file in added:
            changes.add_file(file, self._schema, self._spec)
        for entry in self._removed:
            changes.remove_file(entry.data_file, self._schema, self._spec)
        is_append = not self._removed and self._parent == self._table.current_snapshot()
        summary = Summary(Operation.APPEND if is_append else Operation.OVERWRITE, **changes.build(), **properties)
        return update_snapshot_summaries(summary, self._parent.summary if self._parent else None)
