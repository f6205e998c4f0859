"""A pipeline's folder, read into a `PipelineSpec`. One `UsageError` reports all its errors."""

import os
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.partition import is_public
from partita.pipeline.config import environment_variables, read_configuration, read_valid_part, require_file
from partita.pipeline.dbt.project import Checkout
from partita.pipeline.errors import Errors, FollowOnError
from partita.pipeline.files import Document
from partita.pipeline.names import Names
from partita.pipeline.settings import PipelineSettings, TargetSettings
from partita.pipeline.spec import PipelineSpec, Table, reach

if TYPE_CHECKING:
    from partita.pipeline.dbt.reader import DbtReader


def read_settings(folder: Path) -> PipelineSettings:
    """`pipeline.yaml` alone, for a command that needs no models. If it has an error, those of the rest come with it."""
    try:
        return read_configuration(folder)[0]
    except UsageError as error:
        own = error
    load_pipeline(folder)
    raise own


def load_pipeline(
    folder: Path, variables: Mapping[str, object] | None = None, checkout: Checkout | None = None
) -> PipelineSpec:
    """`variables` take the place of those under `vars`."""
    # These import sqlglot, which `read_settings` does without.
    from partita.pipeline.properties import read_properties, refuse_singular_tests
    from partita.pipeline.sql_inputs import check_days
    from partita.pipeline.suites import read_suites
    from partita.pipeline.tables import TableReader

    folder = folder.resolve()
    require_file(folder)
    with Errors() as errors:
        settings, document = read_valid_part(folder, errors)
        settings = settings.model_copy(update={"vars": {**settings.vars, **(variables or {})}})
        dbt = _read_dbt(folder, settings, document, checkout or Checkout(folder), errors)
        has_models = not (dbt and dbt.owns_models)
        reader = TableReader(
            folder, dbt.settings if dbt else settings, document, errors, dbt.homes if dbt else {}, has_models
        )
        # From here on, `tables` lacks those that have errors.
        tables = {table.name: table for table in (*reader.read(), *(dbt.tables if dbt else ()))}
        if not reader.homes and not document.invalid:
            raise document.error((), "the pipeline has no tables", "Add a source under sources.")
        targets = _targets(folder, settings, document, reader.names, errors)
        for name, suite in read_suites(folder, reader.names, errors).items():
            if name in tables:
                tables[name] = replace(tables[name], suite=suite)
        tables, unit_tests = read_properties(folder, tables, reader, errors) if has_models else (tables, ())
        tables = dbt.with_properties(tables) if dbt else tables
        if not dbt:
            refuse_singular_tests(folder, errors)
        _check_feeds(tables, document, errors)
        _check_grains(tables, reader.homes, errors)
        tables = parents_first(tables, reader.homes, errors)
        check_days(tables, errors, dbt.microbatch if dbt else ())
    return PipelineSpec(
        name=settings.name,
        folder=folder,
        timezone=settings.timezone,
        start=settings.start,
        end=settings.end,
        tables=tables,
        targets=targets,
        schedule=settings.schedule,
        protected=settings.protected,
        variables=(*environment_variables(settings), *(dbt.variables if dbt else ())),
        unit_tests=(*unit_tests, *(dbt.unit_tests() if dbt else ())),
    )


def _read_dbt(
    folder: Path, settings: PipelineSettings, document: Document, checkout: Checkout, errors: Errors
) -> "DbtReader | None":
    if document.invalid and "dbt" in document.content:
        raise FollowOnError("dbt cannot compile the project while pipeline.yaml has an error")
    if not settings.dbt:
        return None
    from partita.pipeline.dbt.reader import DbtReader

    return DbtReader(folder, settings, document, checkout, errors)


def _check_feeds(tables: Mapping[str, Table], document: Document, errors: Errors) -> None:
    for table in tables.values():
        if not (table.is_keyed and (feed := tables.get(table.inputs[0]))):
            continue
        name = table.public_name
        if not feed.is_partitioned:
            cause = f"models.{name}: from must name a partitioned table, and {feed.name} is unpartitioned"
            remedy = "Feed it from a source with days, or from a model of kind partitioned."
            if feed.source:
                remedy = "Give that source days: {date} in its path, a date_column, or capture: snapshot."
            errors.add(document.error(("models", name, "from"), cause, remedy))
        if table.model.valid_to == "inclusive" and feed.grain is Grain.HOUR:
            cause = f"models.{name}: valid_to: inclusive names a last day, and {feed.name} has hours"
            remedy = "Remove it, and find a version with valid_from <= TIME and TIME < valid_to."
            errors.add(document.error(("models", name, "valid_to"), cause, remedy))


def _check_grains(tables: Mapping[str, Table], homes: Mapping[str, str], errors: Errors) -> None:
    for table in tables.values():
        for parent in (tables[name] for name in table.parents if name in tables):
            if table.grain and parent.grain and not table.grain.nests_with(parent.grain):
                cause = (
                    f"{table.name} has {table.grain}s and reads {parent.name}, which has {parent.grain}s. "
                    "A week may lie in two months, quarters or years"
                )
                remedy = "Build it from a table of days, or put a model of days between the two."
                errors.add(UsageError(cause, remedy, _where_named(table, parent, homes)))


def _where_named(table: Table, parent: Table, homes: Mapping[str, str]) -> str:
    from partita.pipeline.sql_inputs import where_read

    if parent.name not in table.inputs:
        return table.suite.file
    return where_read(table, parent.name) or homes[table.public_name]


def parents_first(tables: Mapping[str, Table], homes: Mapping[str, str], errors: Errors) -> dict[str, Table]:
    """Leaves out the tables that are in a cycle or lack a parent, and all below them."""
    tables = _with_tested_tables(tables)
    graph = {name: table.parents for name, table in tables.items()}
    while True:
        try:
            order = list(TopologicalSorter(graph).static_order())
            break
        except CycleError as error:
            errors.add(_cycle_error([tables[name] for name in reversed(error.args[1])], homes))
            graph = {name: parents for name, parents in graph.items() if name not in error.args[1]}
    ordered: dict[str, Table] = {}
    for name in order:
        if name in graph and all(parent in ordered for parent in graph[name]):
            ordered[name] = tables[name]
    return ordered


def _with_tested_tables(tables: Mapping[str, Table]) -> dict[str, Table]:
    """A table that a data test reads is built first, unless that would close a cycle."""
    graph = {name: {*table.inputs, *table.suite.tables} for name, table in tables.items()}
    ordered = dict(tables)
    for name in sorted(name for name, table in tables.items() if table.suite.data_tests):
        named = {other for test in tables[name].suite.data_tests for other in test.tables if other in tables}
        first = [other for other in sorted(named) if name not in reach([other], lambda each: graph.get(each, ()))]
        graph[name].update(first)
        ordered[name] = replace(tables[name], tested_against=tuple(first))
    return ordered


def _cycle_error(cycle: list[Table], homes: Mapping[str, str]) -> UsageError:
    where, remedy = _where_named(cycle[0], cycle[1], homes), "Remove one of these reads."
    for table, parent in pairwise(cycle):
        if parent.name not in table.inputs:
            where = table.suite.file
            remedy = f"A check can name only tables built before its own. Move it to the suite of {parent.name}."
    chain = " -> ".join(table.name for table in cycle if is_public(table.name))
    return UsageError(f"these tables need each other in a cycle: {chain}", remedy, where)


def _targets(
    folder: Path, settings: PipelineSettings, document: Document, tables: Names, errors: Errors
) -> tuple[TargetSettings, ...]:
    targets: dict[int, TargetSettings] = {}
    for position, target in enumerate(settings.targets):
        if not document.is_valid("targets", position):
            continue
        with errors.caught():
            if target.tables is not None:
                names = tables.find_all(target.tables, document.where(("targets", position, "tables")))
                target = target.model_copy(update={"tables": tuple(dict.fromkeys(names))})
            for earlier in (number for number, other in targets.items() if _collide(target, other, folder)):
                cause = f"this target writes to the same place as the one at {document.where(('targets', earlier))}"
                raise document.error(
                    ("targets", position), cause, "Give each target its own path, schema or namespace."
                )
            targets[position] = target
    return tuple(targets.values())


def _collide(one: TargetSettings, other: TargetSettings, folder: Path) -> bool:
    if one.path and other.path:
        return os.path.normpath(folder / one.path) == os.path.normpath(folder / other.path)
    if one.catalog or other.catalog:
        return (one.catalog, one.namespace) == (other.catalog, other.namespace)
    if (one.database, one.schema_) != (other.database, other.schema_):
        return False
    # One schema can hold some tables that are overwritten and others that are appended to.
    return one.mode == other.mode or one.tables is None or other.tables is None or bool({*one.tables} & {*other.tables})
