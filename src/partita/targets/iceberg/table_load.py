"""One table's part in a load: its schema, comments and rows change in one commit."""

# pyiceberg's models take their fields by name, of which mypy sees only the aliases.
# mypy: disable-error-code="call-arg"

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from pyiceberg.manifest import DataFile
from pyiceberg.partitioning import PARTITION_FIELD_ID_START, PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table, update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField

from partita.core.build import Build
from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.core.schema import Columns
from partita.storage.relations import label_columns, published_columns
from partita.storage.session import DuckDBSession
from partita.targets.catalog import TABLE, Catalog, identity
from partita.targets.iceberg.data_files import write_data_file
from partita.targets.iceberg.namespace import DELETE_OLD_METADATA, PIPELINE, PUBLICATION, Found, Namespace
from partita.targets.iceberg.schema import PERIOD, Field, evolve, fields_of
from partita.targets.iceberg.snapshots import SnapshotWriter

_RUN_ID, _CONTENT, _DESCRIBED = "partita.run-id", "partita.content", "partita.described"
_COMMENT = "comment"


class _Layout:
    """What a table should become, with the ids that its own history gives it."""

    def __init__(
        self, metadata: TableMetadata, builds: Sequence[Build], fields: list[Field], descriptions: Mapping[str, str]
    ) -> None:
        # Only a comment that partita set is removed.
        docs = dict.fromkeys(json.loads(metadata.properties.get(_DESCRIBED, "[]"))) | dict(descriptions)
        self.properties: dict[str, str | None] = {}
        self.schema, self.spec = metadata.schema(), metadata.spec()
        if builds:
            self.properties = {_COMMENT: docs[TABLE]} if TABLE in docs else {}
            self.properties[_DESCRIBED] = json.dumps(sorted(descriptions))
            schema_id = max(each.schema_id for each in metadata.schemas) + 1
            schema = Schema(*evolve(self.schema, metadata.last_column_id, fields, docs), schema_id=schema_id)
            self.schema = next((each for each in (self.schema, *metadata.schemas) if each == schema), schema)
            self.spec = _partition_spec(self.schema, metadata)
        self._by_name = {
            each.column.name.lower(): field for each, field in zip(fields, self.schema.fields, strict=False)
        }
        self._labels = label_columns(builds[0]) if builds else ()
        ids = cache(lambda columns: str([field.field_id for field in self.fields(columns).values()]))
        self.files = {digest_of([identity(build), ids(build.file.columns)])[:32]: build for build in builds}
        """By a digest of all that decides its data file, each build."""
        self.content = digest_of([str(self.spec.spec_id), *self.files])

    def fields(self, columns: Columns) -> dict[str, NestedField]:
        return {name: self._by_name[name.lower()] for name, _ in (*columns, *self._labels)}


def _partition_spec(schema: Schema, metadata: TableMetadata | None) -> PartitionSpec:
    unchanged: IdentityTransform[Any] = IdentityTransform()
    sources = [(field.field_id, unchanged) for field in schema.fields if field.name == PERIOD]
    known = metadata.partition_specs if metadata else []
    for spec in (spec for spec in known if [(field.source_id, field.transform) for field in spec.fields] == sources):
        return spec
    field_id = max((field.field_id + 1 for spec in known for field in spec.fields), default=PARTITION_FIELD_ID_START)
    fields = (PartitionField(source_id, field_id, transform, PERIOD) for source_id, transform in sources)
    return PartitionSpec(*fields, spec_id=max((spec.spec_id + 1 for spec in known), default=0))


class TableLoad:
    def __init__(self, namespace: Namespace, found: Found, builds: Sequence[Build], catalog: Catalog) -> None:
        """Refuses a table that is someone else's, or has a type that Iceberg lacks."""
        self._namespace, self._catalog = namespace, catalog
        self.found, self.builds = found, builds
        self.written: list[Build] = []
        self.has_new_snapshot = False
        if found.owner not in (None, catalog.pipeline):
            whose = f"it belongs to the pipeline {found.owner}" if found.owner else "this pipeline did not create it"
            remedy = "Rename or drop it" if found.table else "Move its folder out of the warehouse"
            raise PartitaError(
                f"{whose}, so it is left alone",
                f"{remedy}, give the target another `namespace`, or leave it out of `tables`.",
                f"{namespace.name}.{found.name}",
            )
        self._fields = fields_of(found.name, (*published_columns(builds), *label_columns(builds[0]))) if builds else []

    def _layout(self, table: Table) -> _Layout:
        return _Layout(table.metadata, self.builds, self._fields, self._catalog.descriptions.get(self.found.name, {}))

    @property
    def is_done(self) -> bool:
        if (table := self.found.table) is None or self.found.has_stray_files:
            return False
        layout = self._layout(table)
        return _holds(table, layout) and not any(_metadata_updates(table, layout))

    def run(self, session: DuckDBSession) -> None:
        table = self.found.table or self._create()
        layout, publication = self._layout(table), self._catalog.publication
        updates = [
            *_metadata_updates(table, layout),
            update.SetPropertiesUpdate(updates={PUBLICATION: str(publication)}),
        ]
        requirements: list[update.TableRequirement] = [
            update.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=table.metadata.current_snapshot_id),
            update.AssertCurrentSchemaId(current_schema_id=table.metadata.current_schema_id),
            update.AssertLastAssignedFieldId(last_assigned_field_id=table.metadata.last_column_id),
        ]
        if not _holds(table, layout):
            writer = SnapshotWriter(table, layout.schema, layout.spec, layout.files)
            fresh = {key: build for key, build in layout.files.items() if key not in writer.kept and build.file.rows}
            summary = {_RUN_ID: publication.run_id, PUBLICATION: str(publication.number), _CONTENT: layout.content}
            snapshot = writer.write(_write_files(session, table, layout, fresh), summary)
            updates += [
                update.AddSnapshotUpdate(snapshot=snapshot),
                update.SetSnapshotRefUpdate(
                    ref_name=MAIN_BRANCH, snapshot_id=snapshot.snapshot_id, type=SnapshotRefType.BRANCH
                ),
            ]
            self.written = list(fresh.values())
            self.has_new_snapshot = True
        self._namespace.commit(self.found, table, updates, requirements)

    def _create(self) -> Table:
        namespace, name = self._namespace, self.found.name
        if self.found.owner:
            return namespace.register(self.found, keeps_rows=False)
        schema = Schema(*evolve(Schema(), 0, self._fields, {}))
        properties = {
            "format-version": "2",
            DELETE_OLD_METADATA: "true",
            PIPELINE: self._catalog.pipeline,
            PUBLICATION: str(self._catalog.publication),
        }
        return namespace.create(name, schema, _partition_spec(schema, None), properties)


def _holds(table: Table, layout: _Layout) -> bool:
    """Another engine's write makes a snapshot without this digest."""
    snapshot = table.current_snapshot()
    return snapshot is not None and snapshot.summary is not None and snapshot.summary[_CONTENT] == layout.content


def _metadata_updates(table: Table, layout: _Layout) -> Iterator[update.TableUpdate]:
    metadata, schema, spec = table.metadata, layout.schema, layout.spec
    if metadata.schema_by_id(schema.schema_id) is None:
        yield update.AddSchemaUpdate(schema=schema)
    if schema.schema_id != metadata.current_schema_id:
        yield update.SetCurrentSchemaUpdate(schema_id=schema.schema_id)
    if spec.spec_id not in metadata.specs():
        yield update.AddPartitionSpecUpdate(spec=spec)
    if spec.spec_id != metadata.default_spec_id:
        yield update.SetDefaultSpecUpdate(spec_id=spec.spec_id)
    for key, value in layout.properties.items():
        if value != metadata.properties.get(key):
            yield (
                update.SetPropertiesUpdate(updates={key: value})
                if value
                else update.RemovePropertiesUpdate(removals=[key])
            )


def _write_files(session: DuckDBSession, table: Table, layout: _Layout, builds: Mapping[str, Build]) -> list[DataFile]:
    """All or none: a load that fails on every run must not fill the warehouse."""
    files: list[DataFile] = []
    try:
        for content, build in builds.items():
            files.append(write_data_file(session, table, build, layout.fields(build.file.columns), content))
    except Exception:
        with suppress(OSError):
            for file in files:
                table.io.delete(file.file_path)
        raise
    return files
