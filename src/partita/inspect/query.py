"""Runs a user's SQL over what is published."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

import duckdb

from partita.core.errors import PartitaError, UsageError
from partita.core.period import in_order
from partita.core.schema import Column
from partita.core.snapshot import Stage
from partita.core.sql import identifier
from partita.registry.code import removed_as_of
from partita.storage.cache_file import load_cached, save_cached
from partita.storage.relations import partition_column, select_nothing, select_published
from partita.storage.session import open_reader
from partita.storage.store import explain_damage
from partita.targets.catalog import Catalog
from partita.workspace.catalog import read_catalog
from partita.workspace.workspace import Workspace

_LISTS_TABLES = re.compile(r"\b(show|information_schema|duckdb_\w+|sqlite_master|pg_\w+)\b", re.IGNORECASE)
_WRONG_SQL = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException, duckdb.PermissionException)
_PROOFS = "stamps by key"


@contextmanager
def open_published(
    workspace: Workspace, sql: str, as_of: str | None = None, blocked: bool = False
) -> Iterator[duckdb.DuckDBPyRelation]:
    """`as_of` is a run's id, or its start. DuckDB's errors, also while rows are fetched, become partita's."""
    if as_of and blocked:
        raise UsageError("only the newest blocked builds are known", "Leave out one of the two.", "--blocked --as-of")
    catalog = _catalog_after(workspace, as_of) if as_of else read_catalog(workspace)
    catalog = _with_blocked_builds(workspace, catalog) if blocked else catalog
    context = replace(workspace.context, threads=os.cpu_count() or 1)
    with open_reader(context) as session:
        db = session.db
        # A view binds its files, so make only those that the text may mean.
        names = [name for name in catalog.tables if name.lower() in sql.lower() or _LISTS_TABLES.search(sql)]
        freed = {name: _freed(name, as_of) for name in names if as_of and _is_freed(workspace, catalog, name)}
        named = (name for name in names if name not in freed and re.search(rf"(?i)\b{re.escape(name)}\b", sql))
        unreadable = freed | {name: error for name in named if (error := _find_damage(workspace, catalog, name))}
        try:
            select = _one_select(db, sql)
            for name in names:
                if name not in unreadable:
                    _create_view(db, workspace, catalog, name)
                elif _LISTS_TABLES.search(sql):
                    raise unreadable[name]
            yield db.sql(select)
        except _WRONG_SQL as error:
            # Only binding tells a table that is read from a column of its name, or a longer name.
            for name, reason in unreadable.items():
                if f"table with name {name} does not exist".lower() in str(error).lower():
                    raise reason from None
            raise UsageError(str(error), _list_tables(catalog), "query") from None
        except duckdb.Error as error:
            raise PartitaError(str(error), where="query") from None


def _with_blocked_builds(workspace: Workspace, catalog: Catalog) -> Catalog:
    branch = workspace.branch if workspace.location.branch else None
    snapshot = workspace.registry.snapshot(workspace.pipeline.tables, branch.base if branch else None)
    snapshot = branch.changes.only(snapshot.tables).apply_to(snapshot) if branch else snapshot
    tables = dict(catalog.tables)
    for name, published in catalog.tables.items():
        table, failures = workspace.pipeline.tables[name], snapshot.tables[name].failures
        blocked = [each.build for each in failures.values() if each.build and each.stage is Stage.GATE]
        if any(table.fits(build.period) for build in blocked):
            builds = {build.period: build for build in (*published, *blocked) if table.fits(build.period)}
            tables[name] = [builds[period] for period in in_order(builds)]
    return replace(catalog, tables=tables)


def _catalog_after(workspace: Workspace, prefix: str) -> Catalog:
    run_id, _, number = workspace.registry.find_run(prefix)
    if workspace.registry.is_dry_run(run_id):
        remedy = "Its diff shows what it would change. `partita history` lists the runs that published."
        raise UsageError(
            f"run {run_id} was a dry run or worked on a branch, and published nothing to read", remedy, "--as-of"
        )
    catalog, removed = read_catalog(workspace, number), removed_as_of(workspace.registry, run_id)
    return replace(catalog, tables={name: [] if name in removed else each for name, each in catalog.tables.items()})


def query_days(workspace: Workspace, sql: str) -> list[date]:
    with open_published(workspace, sql) as relation:
        types = [str(type_) for type_ in relation.types]
        if len(types) != 1 or not types[0].startswith(("DATE", "TIMESTAMP", "VARCHAR")):
            remedy = "Select one column of dates, such as `select distinct _partition from orders where ...`."
            raise UsageError(f"the query gives {', '.join(types)}", remedy, "--dates-from")
        days = relation.select(f"{identifier(relation.columns[0])}::DATE").distinct().fetchall()
        return [day for (day,) in days if day]


def _one_select(db: duckdb.DuckDBPyConnection, sql: str) -> str:
    """The connection may write to the store, so nothing but a SELECT runs on it."""
    kinds = [statement.type.name for statement in db.extract_statements(sql)]
    if kinds == ["MULTI"]:
        # Any statement with a PIVOT in it. Only a query can be a subquery.
        encoded = sql.encode()
        end = next((at for at, _ in duckdb.tokenize(sql) if encoded.startswith(b";", at)), None)
        return f"FROM ({encoded[:end].decode()}\n)"
    if kinds != ["SELECT"]:
        raise UsageError("only one SELECT can be run", "To save its rows, add --format csv and redirect them.", "query")
    return sql


def _is_freed(workspace: Workspace, catalog: Catalog, name: str) -> bool:
    return not all(workspace.context.store.exists(key) for build in catalog.tables[name] for key in build.file.keys)


def _find_damage(workspace: Workspace, catalog: Catalog, name: str) -> PartitaError | None:
    keys = {key for build in catalog.tables[name] for key in build.file.keys}
    store, file = workspace.context.store, workspace.location.cache_folder / f"{name}.intact"
    # A query of one day must not hash the whole table each time.
    known, stamps = load_cached(file, _PROOFS) or {}, {key: store.stamp(key) for key in keys}
    unproven = {key for key, stamp in stamps.items() if not stamp or known.get(key) != stamp}
    damaged = unproven.difference(store.intact(unproven))
    if unproven:
        save_cached(file, _PROOFS, {key: stamp for key, stamp in stamps.items() if key not in damaged})
    return explain_damage(min(damaged)) if damaged else None


def _freed(name: str, as_of: str | None) -> PartitaError:
    return PartitaError(f"`partita gc` has freed builds that {name} had as of run {as_of}", "Choose a later run.")


def _create_view(db: duckdb.DuckDBPyConnection, workspace: Workspace, catalog: Catalog, name: str) -> None:
    builds, table, store = catalog.tables[name], workspace.pipeline.tables[name], workspace.context.store
    if builds:
        select = select_published(store, builds)
    elif columns := table.declared_columns or _columns_once_published(catalog, name):
        labels = [partition_column(table.grain)] if table.grain else []
        labels += [Column("_version", "VARCHAR"), Column("_run_id", "VARCHAR")]
        select = select_nothing((*columns, *labels))
    else:
        return
    db.execute(f"CREATE VIEW {identifier(name)} AS {select}")


def _columns_once_published(catalog: Catalog, name: str) -> tuple[Column, ...]:
    builds = catalog.ever_published(name)
    return builds[-1].file.columns if builds else ()


def _list_tables(catalog: Catalog) -> str:
    published = [name for name, builds in catalog.tables.items() if builds]
    unbuilt = [name for name, builds in catalog.tables.items() if not builds]
    text = f"Published tables: {', '.join(published)}." if published else "Nothing is published."
    return f"{text} `partita run` builds {', '.join(unbuilt)}." if unbuilt else text
