"""A pipeline's folder, read into a `PipelineSpec`. Every fault in it is a `UsageError`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.partition import is_public
from partita.pipeline.config import environment_variables, read_configuration
from partita.pipeline.files import Document
from partita.pipeline.names import Names
from partita.pipeline.settings import PipelineSettings, TargetSettings
from partita.pipeline.spec import PipelineSpec, Table


def read_settings(folder: Path) -> PipelineSettings:
    """`pipeline.yaml` alone, for a command that needs no models."""
    return read_configuration(folder)[0]


def load_pipeline(folder: Path) -> PipelineSpec:
    # These import sqlglot, which `read_settings` does without.
    from partita.pipeline.properties import read_properties
    from partita.pipeline.sql_inputs import check_days
    from partita.pipeline.suites import read_suites
    from partita.pipeline.tables import TableReader

    folder = folder.resolve()
    settings, document = read_configuration(folder)
    reader = TableReader(folder, settings, document)
    tables = {table.name: table for table in reader.read()}
    if not tables:
        raise document.error((), "the pipeline has no tables", "Add a source under sources.")
    for name, suite in read_suites(folder, reader.names).items():
        tables[name] = replace(tables[name], suite=suite)
    tables, unit_tests = read_properties(folder, tables, reader)
    _check_feeds(tables, document)
    _check_grains(tables, reader.homes)
    tables = parents_first(tables, reader.homes)
    check_days(tables)
    return PipelineSpec(
        name=settings.name,
        folder=folder,
        timezone=settings.timezone,
        start=settings.start,
        end=settings.end,
        tables=tables,
        targets=tuple(_targets(folder, settings, document, reader.names)),
        schedule=settings.schedule,
        protected=settings.protected,
        variables=environment_variables(settings),
        unit_tests=unit_tests,
    )


def _check_feeds(tables: Mapping[str, Table], document: Document) -> None:
    for table in tables.values():
        if table.is_keyed and not (feed := tables[table.inputs[0]]).is_partitioned:
            remedy = "Give that source days: {date} in its path, a date_column, or capture: snapshot."
            raise document.error(
                ("models", table.public_name, "from"),
                f"models.{table.public_name}: from must name a partitioned table, and {feed.name} is unpartitioned",
                remedy if feed.source else "Feed it from a source with days, or from a model of kind partitioned.",
            )
        if table.model.valid_to == "inclusive" and tables[table.inputs[0]].grain is Grain.HOUR:
            raise document.error(
                ("models", table.public_name, "valid_to"),
                f"models.{table.public_name}: valid_to: inclusive names a last day, and {table.inputs[0]} has hours",
                "Remove it, and find a version with valid_from <= TIME and TIME < valid_to.",
            )


def _check_grains(tables: Mapping[str, Table], homes: Mapping[str, str]) -> None:
    for table in tables.values():
        for parent in map(tables.__getitem__, table.parents):
            if table.grain and parent.grain and not table.grain.nests_with(parent.grain):
                raise UsageError(
                    f"{table.name} has {table.grain}s and reads {parent.name}, which has {parent.grain}s. "
                    "A week may lie in two months, quarters or years",
                    "Build it from a table of days, or put a model of days between the two.",
                    homes[table.name] if parent.name in table.inputs else table.suite.file,
                )


def parents_first(tables: Mapping[str, Table], homes: Mapping[str, str]) -> dict[str, Table]:
    try:
        order = TopologicalSorter({name: table.parents for name, table in tables.items()}).static_order()
        return {name: tables[name] for name in order}
    except CycleError as error:
        cycle = [tables[name] for name in reversed(error.args[1])]
    where, remedy = homes[cycle[0].public_name], "Remove one of these reads."
    for table, parent in pairwise(cycle):
        if parent.name not in table.inputs:
            where = table.suite.file
            remedy = f"A check can name only tables built before its own. Move it to the suite of {parent.name}."
    chain = " -> ".join(table.name for table in cycle if is_public(table.name))
    raise UsageError(f"these tables need each other in a cycle: {chain}", remedy, where)


def _targets(folder: Path, settings: PipelineSettings, document: Document, tables: Names) -> list[TargetSettings]:
    targets: list[TargetSettings] = []
    for position, target in enumerate(settings.targets):
        if target.tables is not None:
            where = document.where(("targets", position, "tables"))
            names = dict.fromkeys(tables.find(name, where) for name in target.tables)
            target = target.model_copy(update={"tables": tuple(names)})
        for earlier in (number for number, other in enumerate(targets) if _collide(target, other, folder)):
            cause = f"this target writes to the same place as the one at {document.where(('targets', earlier))}"
            raise document.error(("targets", position), cause, "Give each target its own path or schema.")
        targets.append(target)
    return targets


def _collide(one: TargetSettings, other: TargetSettings, folder: Path) -> bool:
    if one.path and other.path:
        return os.path.normpath(folder / one.path) == os.path.normpath(folder / other.path)
    if (one.database, one.schema_) != (other.database, other.schema_):
        return False
    # One schema can hold some tables that are overwritten and others that are appended to.
    return one.mode == other.mode or one.tables is None or other.tables is None or bool({*one.tables} & {*other.tables})
