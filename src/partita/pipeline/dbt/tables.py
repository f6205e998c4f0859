"""Each seed, model and snapshot of a dbt project as the tables that partita builds for it."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.schema import is_stored_as_another
from partita.core.sql import identifier
from partita.pipeline.column_types import suits_a_source
from partita.pipeline.dbt.microbatch import Periods, batch_model, cuts_inputs
from partita.pipeline.dbt.nodes import Manifest, Node, Override
from partita.pipeline.dbt.own_tables import OwnTables
from partita.pipeline.dbt.relations import Relations, table_in_from, with_dbts_types
from partita.pipeline.dbt.snapshots import closes_absent_keys, is_row_by_row, snapshot_tables
from partita.pipeline.names import RESERVED_COLUMNS, Names
from partita.pipeline.python_repeatability import require_repeatable
from partita.pipeline.settings import ModelSettings, PipelineSettings, SourceSettings
from partita.pipeline.spec import Kind, PythonCode, PythonModule, SqlCode, Table, reach
from partita.pipeline.sql_inputs import Origin, read_query
from partita.pipeline.sql_parser import SqlError, parse
from partita.pipeline.tables import keyed_tables, source_table, versioned
from partita.pipeline.validation import is_partitioned, microbatch_remedy
from partita.pipeline.versions import define_model

DAILY = "__daily"
_SCD2 = "__scd2"
_LATEST = "__latest"
IN_BATCHES = "__batches"
"""Ends the name of a source that partitioned models read in place of the whole one."""
SEED_SETTINGS = {
    "format": "csv",
    "nulls": ("null", "NULL", "Null"),
    "allow_empty": True,
    "allow_totals": True,
    "verbatim": True,
}
"""Under these a source reads a CSV file as dbt does."""
_RUNNER = """

def _partita_run(session):
    selects = {selects!r}
    return model(dbtObj(lambda relation: session.sql(selects[relation])), session)
"""


class DbtTables:
    def __init__(
        self,
        manifest: Manifest,
        settings: PipelineSettings,
        own: OwnTables,
        replaced: Collection[str],
        folders: tuple[str, str],
    ) -> None:
        """`folders` are the project's and its packages', from the pipeline's."""
        self._manifest = manifest
        self._settings = settings
        self._own = own
        self._replaced = replaced
        self._folders = folders
        self.relations = Relations(manifest.nodes.values())
        self.tables: dict[str, Table] = {}
        self.captures: dict[str, str] = {}
        """The whole source or seed of each daily capture that a snapshot has added."""
        self._kept_by_capture: set[str] = set()
        names = [*own.all, *(self.table_of(node) or source_names(node)[0] for node in manifest.nodes.values())]
        # All that generated SQL could name, so that a table which has an error causes no more.
        self.names = Names("table", (name + end for name in names for end in ("", DAILY, _SCD2, _LATEST)))

    def file_of(self, node: Node | Override) -> str:
        return Path(os.path.normpath(Path(self._folders[bool(node.package)], node.package, node.file))).as_posix()

    def table_of(self, node: Node) -> str:
        """The name of the table that holds its rows. Empty for a source that the pipeline lacks."""
        if node.type != "source":
            return self._own.names.get(node.name) or node.name
        if node.parents:
            return self.table_of(self._manifest.nodes[node.parents[0]])
        return next(filter(None, map(self._own.names.get, source_names(node))), "")

    def seen_as(self, node: Node, in_batches: bool = False) -> str:
        """The table that dbt's SQL reads for it. Of a captured source, dbt knows only the newest state."""
        name = self.table_of(node) or source_names(node)[0]
        if in_batches and node.type == "source":
            name = self._own.names.get(name + IN_BATCHES) or name
        source = self._settings.sources.get(name)
        if not (source and source.capture == "snapshot"):
            return name
        if name + _LATEST not in self.tables:
            newest = f"(SELECT max(_partition) FROM {identifier(name)})"
            select = f"SELECT * EXCLUDE (_partition) FROM {identifier(name)} WHERE _partition = {newest}"
            self._add_sql(name + _LATEST, select, ModelSettings(), self.file_of(node))
        return name + _LATEST

    def around_batches(self, node: Node) -> str:
        """A source's batches, and its rows before and after them. A test may count on those, as on today's."""
        whole, batches = (table_in_from(self.seen_as(node, each)) for each in (False, True))
        if not ((periods := self._periods_of(node)) and periods.date_column):
            return batches
        time = identifier(periods.date_column)
        is_within = f"{time} BETWEEN (SELECT min({time}) FROM {batches}) AND (SELECT max({time}) FROM {batches})"
        return f"(FROM {batches} UNION ALL BY NAME FROM {whole} WHERE ({is_within}) IS NOT TRUE)"

    def rewrite(self, sql: str, in_batches: bool = False) -> str:
        return self.relations.rewrite(sql, lambda node: table_in_from(self.seen_as(node, in_batches)))

    def named_without_ref(self, node: Node) -> list[str]:
        """The tables that its SQL names other than by their whole relation, in lower case."""
        try:
            references = parse(self.rewrite(node.sql)).references
        except SqlError:
            return []  # It is reported where the SQL is read.
        named = Counter(each.name.lower() for each in references if each.kind == "table")
        return list(named - Counter(self.seen_as(each).lower() for each in self.relations.read_by(node.sql)))

    def require_refs(self, node: Node) -> None:
        """A bare name gives the pipeline's table as it is stored, which may not be what it gives in dbt."""
        for name in self.named_without_ref(node):
            for other in self._manifest.nodes.values():
                names = {other.identifier.lower(), self.table_of(other).lower()}
                if name in names and (
                    names | {self.seen_as(other).lower()} != {name}
                    or any(is_stored_as_another(type_) for _, type_ in other.columns or ())
                ):
                    cause = f"names {name} without ref(), and would not get the rows or types that it does in dbt"
                    raise UsageError(cause, "Name it with ref() or source().")

    def add(self, node: Node) -> None:
        if node.type == "seed":
            self._add(self._seed(node))
        elif node.type == "snapshot":
            self._add_snapshot(node)
        elif node.is_ephemeral:
            # Its readers hold its SQL. An error is shown here too, where it can be corrected.
            read_query(self.rewrite(node.sql), self._origin(self.file_of(node)), self.names, has_date=True)
        else:
            self._add_model(node)

    def _add(self, table: Table) -> None:
        self.tables[table.name] = table

    def _origin(self, file: str) -> Origin:
        return Origin(file, ", rendered line ")

    def _add_sql(
        self, name: str, sql: str, model: ModelSettings, file: str, lasting_types: bool = False, cuts: bool = False
    ) -> None:
        origin, is_partitioned = self._origin(file), model.kind == "partitioned"
        query = read_query(sql, origin, self.names, is_partitioned)
        if name in query.tables:
            raise UsageError(
                "reads its own table, which a full refresh does not have", "Put that under is_incremental()."
            )
        code = SqlCode(file, query.text, query.names_partition, origin.line_label)
        table = Table(name, Kind(model.kind), is_partitioned, inputs=query.tables, model=model, sql=code)
        self._add(versioned(table, define_model(model, self._settings.timezone, code.text, lasting_types, cuts)))

    def _seed(self, node: Node) -> Table:
        remedy = "Change its column_types, or exclude it and declare a source of that name."
        try:
            source = SourceSettings.model_validate(
                {"path": self.file_of(node), "columns": dict(map(tuple, node.columns or ())), **SEED_SETTINGS}  # type: ignore[arg-type]
            )
        except ValidationError:
            raise UsageError("has a column whose type is not DuckDB's", remedy) from None
        for name, column in source.columns.items():
            if name.lower() in RESERVED_COLUMNS or not suits_a_source(column.type):
                raise UsageError(f"a source cannot read its column {name} as {column.type}", remedy)
        return source_table(node.name, source, self._settings.timezone)

    def _periods_of(self, node: Node) -> Periods | None:
        name = self.seen_as(node, in_batches=True)
        if table := self.tables.get(name):
            return Periods(table.grain, table.model.date_column) if table.grain else None
        return self._own.periods_of(name)

    def _add_model(self, node: Node) -> None:
        given, sql = self._own.settings_of(node.name), node.sql
        model = ModelSettings()
        if node.batches:
            if given.lookback:
                cause = "lookback means nothing for a microbatch model, as dbt cuts its inputs to its own period"
                raise UsageError(cause, f"Remove it. {microbatch_remedy(node.name)}")
            for name in filter(self._own.is_seen_as_of, map(self.seen_as, self.relations.read_by(sql))):
                cause = f"reads {name}, which a partition would see as it stood then, where dbt sees it as it is"
                raise UsageError(cause, f"Read it through a view, or give {name} a date_column if it is an upsert.")
            sql, model = batch_model(node, self._settings.start, self.relations, self._periods_of)
        elif given.kind == "partitioned" and "event_time" in node.config:
            model = ModelSettings(date_column=node.config["event_time"].strip('"'))
        model = model.model_copy(update={key: getattr(given, key) for key in given.model_fields_set})
        if node.is_python:
            self._add_python(node, model)
        else:
            sql = self.rewrite(sql, model.kind == "partitioned")
            self._add_sql(node.name, sql, model, self.file_of(node), not node.columns, cuts_inputs(node))

    def _add_python(self, node: Node, model: ModelSettings) -> None:
        parents = [self._manifest.nodes[key] for key in node.parents]
        seen_as = partial(self.seen_as, in_batches=model.kind == "partitioned")
        selects = {each.relation: f"FROM {with_dbts_types(table_in_from(seen_as(each)), each)}" for each in parents}
        module = PythonModule(self.file_of(node), node.sql + _RUNNER.format(selects=dict(sorted(selects.items()))))
        inputs, name = tuple(sorted(set(map(seen_as, parents)))), f"models.{node.name}"
        code = PythonCode(name, "_partita_run", inputs, {name: module}, takes_session=True)
        require_repeatable(code)
        table = Table(node.name, Kind(model.kind), model.kind == "partitioned", inputs=inputs, model=model, python=code)
        self._add(versioned(table, define_model(model, self._settings.timezone, code, not node.columns)))

    def _add_snapshot(self, node: Node) -> None:
        captured: dict[str, SourceSettings] = {}
        query, file = self._over_captures(node.sql, captured), self.file_of(node)
        grains = {source.every for source in captured.values()}
        if len(grains) != 1:
            raise UsageError("reads no source, or sources with periods of different lengths", "Read one source.")
        for name, source in captured.items():
            if source.capture != "snapshot" and not (is_row_by_row(query) and _may_list_all(source, node)):
                cause = f"needs all of {name} as it stood on each day, and that source has only each day's own rows"
                raise UsageError(cause, "Give that source capture: snapshot, or no periods.")
        made = snapshot_tables(node, query, node.name + DAILY, node.name + _SCD2)
        zone = self._settings.timezone
        daily = ModelSettings(kind="partitioned", every=Grain(*grains))
        self._add_sql(node.name + DAILY, made.daily, daily, file, not node.columns)
        self._add(*keyed_tables(node.name + _SCD2, made.scd2, define_model(made.scd2, zone)))
        self._add_sql(node.name, made.result, ModelSettings(key=self._own.settings_of(node.name).key), file)
        for name, source in captured.items():
            if name not in self._settings.sources:
                self._add(source_table(name, source, zone))
                self.captures[name] = name.removesuffix(DAILY)

    def above_snapshots(self) -> list[Node]:
        """The models that snapshots read, directly or not, parents first."""
        nodes = self._manifest.nodes
        above = reach((node.id for node in self._snapshots()), lambda key: nodes[key].parents)
        return [node for node in nodes.values() if node.id in above and node.type == "model"]

    def _snapshots(self) -> list[Node]:
        nodes = self._manifest.nodes.values()
        return [node for node in nodes if node.type == "snapshot" and node.name + DAILY in self.tables]

    def is_whole_in_a_capture(self, model: Node) -> bool:
        captured: dict[str, SourceSettings] = {}
        self._over_captures(model.sql, captured)
        return all(each.capture == "snapshot" for each in captured.values())

    def keep_by_capture(self, model: Node) -> list[Table]:
        """A table of the model's rows on each capture, and then the snapshots' days, which now read it."""
        captured: dict[str, SourceSettings] = {}
        sql = self._over_captures(model.sql, captured)
        if not captured:
            return []
        daily = ModelSettings(kind="partitioned", every=next(iter(captured.values())).every)
        self._add_sql(model.name + DAILY, sql, daily, self.file_of(model), not model.columns)
        self._kept_by_capture.add(model.id)
        for node in self._snapshots():
            name = node.name + DAILY
            made = snapshot_tables(node, self._over_captures(node.sql, {}), name, node.name + _SCD2)
            self._add_sql(name, made.daily, self.tables[name].model, self.file_of(node), not node.columns)
        return [self.tables[node.name + DAILY] for node in (model, *self._snapshots())]

    def on_captures(self, test: Node) -> Iterator[tuple[str, str]]:
        """For each snapshot below all that the test reads: the table of its days, and the test's SQL on one day."""
        nodes, read = self._manifest.nodes, {each.id for each in self.relations.read_by(test.sql)}
        for node in self._snapshots():
            if read <= {*node.parents, *reach(node.parents, lambda key: nodes[key].parents)}:
                captured: dict[str, SourceSettings] = {}
                sql = self._over_captures(test.sql, captured)
                # One day's own rows may fail a count or a comparison that the whole table passes.
                holds_for_a_part = test.arguments and test.arguments["kind"] != "relationships"
                if holds_for_a_part or all(each.capture == "snapshot" for each in captured.values()):
                    yield node.name + DAILY, sql

    def _over_captures(self, sql: str, captured: dict[str, SourceSettings]) -> str:
        """The models on the way are inlined. History is then made from raw, and survives any rebuild."""

        def resolve(node: Node) -> str:
            name = self.table_of(node)
            table = self.tables.get(name)
            if source := self._settings.sources.get(name) or (table and table.source):
                if not is_partitioned(source):
                    name, source = name + DAILY, source.model_copy(update={"capture": "snapshot"})
                captured[name] = source
                return table_in_from(name)
            if node.type != "model" or node.is_python or node.batches or node.id in self._replaced:
                remedy = "Let it read sources, seeds and SQL models over them, or declare an scd2 in pipeline.yaml."
                raise UsageError(f"reads {name}, of which no daily state can be kept", remedy)
            inlined = f"({self._over_captures(node.sql, captured)}\n)"
            return table_in_from(name + DAILY) if node.id in self._kept_by_capture else inlined

        return self.relations.rewrite(sql, resolve)

    def require_source(self, node: Node, others: Iterable[Node]) -> None:
        """`others` are all the sources that are read."""
        long, short = source_names(node)
        if not (name := self.table_of(node)):
            remedy = f"Declare {short} or {long} under sources in pipeline.yaml."
            raise UsageError("the pipeline has no source of that name", remedy)
        for other in others if not node.parents and name.lower() == short.lower() else ():
            if other is not node and self.table_of(other) == name:
                raise UsageError(f"it and {other.name} would both read {name}", f"Name its source {long}.")
        source = self._settings.sources.get(name)
        if source and source.capture == "changes":
            remedy = f"Rename the source, and declare {name} as an upsert from it."
            raise UsageError(f"{name} holds every change of a row, where dbt expects the row once", remedy)
        if source and source.capture and source.allow_empty:
            raise UsageError(f"an empty capture of {name} could not be told from none", "Remove its allow_empty.")


def source_names(node: Node) -> tuple[str, str]:
    """The names that its table may have in the pipeline: SOURCE_TABLE, or else TABLE."""
    return re.sub(r"\W", "_", node.name), re.sub(r"\W", "_", node.name.partition(".")[2])


def _may_list_all(source: SourceSettings, snapshot: Node) -> bool:
    """A key's absence from a day says nothing if rows are filed by their own date."""
    return not (source.date_column and closes_absent_keys(snapshot))
