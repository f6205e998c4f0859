"""Brings the tables of an Iceberg namespace in line with what is published. Each table commits by itself."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pyiceberg.table.update import SetPropertiesUpdate

from partita.core.errors import PartitaError
from partita.pipeline.environment import expand
from partita.pipeline.settings import TargetSettings
from partita.storage.session import ExecutionContext, open_session
from partita.targets.catalog import Catalog
from partita.targets.contents import Tables, chosen_tables, counted
from partita.targets.iceberg.connection import Connection, reporting_faults
from partita.targets.iceberg.namespace import PUBLICATION, Found, Namespace
from partita.targets.iceberg.table_load import TableLoad
from partita.targets.ownership import Mark, require_loadable


class IcebergTarget:
    def __init__(self, settings: TargetSettings, folder: Path, context: ExecutionContext) -> None:
        self.settings, self.folder, self.context = settings, folder, context
        self.name = f"iceberg target {settings.namespace}"

    def is_current(self, catalog: Catalog) -> bool:
        try:
            with self._scanning(catalog) as (namespace, found):
                return not self._unmet(namespace, found, catalog)
        except PartitaError:
            return False

    def load(self, catalog: Catalog) -> str:
        with self._scanning(catalog, to_write=True) as (namespace, found):
            require_loadable(catalog, _mark(namespace, found, catalog), self.name)
            loads = self._unmet(namespace, found, catalog)
            with open_session(self.context) as session:
                for load in loads:
                    load.run(session)
        return _summary(namespace.name, loads)

    def mark(self, catalog: Catalog) -> Mark:
        if not Connection(self.settings.catalog, self.folder).is_shared:
            return Mark()
        with self._scanning(catalog) as (namespace, found):
            return _mark(namespace, found, catalog)

    def adopt(self, catalog: Catalog) -> None:
        updates = [SetPropertiesUpdate(updates={PUBLICATION: str(catalog.publication)})]
        with self._scanning(catalog, to_write=True) as (namespace, found):
            for each in (each for each in found.values() if each.owner == catalog.pipeline):
                namespace.commit(each, each.table or namespace.register(each, keeps_rows=True), updates)

    def leftovers(self, catalog: Catalog) -> Tables:
        chosen = chosen_tables(catalog, self.settings)
        with self._scanning(catalog) as (_, found):
            ours = [each for name, each in found.items() if name not in chosen and each.owner == catalog.pipeline]
        return {each.name: () for each in ours if _has_rows(each)}

    @contextmanager
    def _scanning(self, catalog: Catalog, to_write: bool = False) -> Iterator[tuple[Namespace, dict[str, Found]]]:
        with reporting_faults(self.name):
            connection = Connection(self.settings.catalog, self.folder)
            with connection.open(to_write) as iceberg:
                namespace = Namespace(iceberg, expand(self.settings.namespace or ""), connection.is_shared)
                yield namespace, namespace.scan(chosen_tables(catalog, self.settings))

    def _unmet(self, namespace: Namespace, found: Mapping[str, Found], catalog: Catalog) -> list[TableLoad]:
        wanted: Tables = {name: () for name in catalog.removals if name in found}
        wanted |= chosen_tables(catalog, self.settings)
        loads = [
            TableLoad(namespace, found[name], builds, catalog)
            for name, builds in wanted.items()
            if builds or found[name].owner == catalog.pipeline
        ]
        return [load for load in loads if not load.is_done]


def _mark(namespace: Namespace, found: Mapping[str, Found], catalog: Catalog) -> Mark:
    """Each table has the publication that last changed it. One that the registry does not know comes first."""
    marks = {mark for each in found.values() for mark in each.publications(catalog.pipeline)}
    if not (marks and namespace.is_shared):
        return Mark()
    return Mark(max([mark for mark in marks if not catalog.knows(mark)] or marks))


def _has_rows(found: Found) -> bool:
    snapshot = found.table.current_snapshot() if found.table else None
    return bool(snapshot and snapshot.summary and snapshot.summary["total-records"] != "0")


def _summary(namespace: str, loads: Sequence[TableLoad]) -> str:
    if not loads:
        return f"namespace {namespace} is up to date"
    if not any(load.has_new_snapshot for load in loads):
        return f"updated the metadata of namespace {namespace}"
    builds = [build for load in loads for build in load.written]
    rows = counted(sum(build.file.rows for build in builds), "row")
    line = f"loaded {counted(len(builds), 'partition')} ({rows}) into {counted(len(loads), 'table')}"
    line += f" of namespace {namespace}"
    emptied = [load.found.name for load in loads if not load.builds]
    return f"{line}; emptied {', '.join(emptied)}, as nothing is published there" if emptied else line
