"""The published code: an append-only log, whose newest row for each table counts."""

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, func, select, tuple_

from partita.core.code import PublishedCode, Retirement, TableCode
from partita.pipeline.spec import Definition
from partita.registry.builds import to_json
from partita.registry.reader import Registry
from partita.registry.rows import BUILD, CODE, PUBLICATION, RUN, VERSION, AnyRow


def newest_code_id(registry: Registry) -> int:
    with registry.database.reading() as connection:
        return connection.scalar(select(func.max(CODE.c.id)).where(CODE.c.pipeline == registry.pipeline)) or 0


def published_code(registry: Registry, up_to_id: int | None = None) -> dict[str, PublishedCode]:
    newest = select(func.max(CODE.c.id)).where(CODE.c.pipeline == registry.pipeline).group_by(CODE.c.table_name)
    if up_to_id is not None:
        newest = newest.where(CODE.c.id <= up_to_id)
    return {row.table_name: _parse(row) for row in _rows(registry, CODE.c.id.in_(newest.correlate(None)))}


def removed_as_of(registry: Registry, run_id: str) -> set[str]:
    """The tables that had left the pipeline when a run ended. Their heads stay, in case they come back."""
    own = RUN.c.pipeline == registry.pipeline
    last = select(func.max(RUN.c.id)).where(own, RUN.c.run_id == run_id).scalar_subquery()
    earlier = select(RUN.c.run_id).where(own, RUN.c.id <= last)
    newest = {row.table_name: row.code_json for row in _rows(registry, CODE.c.run_id.in_(earlier))}
    return {name for name, code in newest.items() if code is None}


def code_history(registry: Registry, table: str) -> list[TableCode]:
    """All the code that has been published for a table, oldest first."""
    return [code for row in _rows(registry, CODE.c.table_name == table) if (code := _parse(row).code)]


def code_changed_by(registry: Registry, run_id: str) -> dict[str, tuple[PublishedCode, PublishedCode]]:
    """By table, before and after the run."""
    before, own = code_around(registry, run_id)
    return {name: (before.get(name, PublishedCode()), after) for name, after in own.items()}


def code_around(registry: Registry, run_id: str) -> tuple[dict[str, PublishedCode], dict[str, PublishedCode]]:
    """The published code that a run found, and what it changed. Both are empty if it changed none."""
    if not (own := _rows(registry, CODE.c.run_id == run_id)):
        return {}, {}
    return published_code(registry, own[0].id - 1), {row.table_name: _parse(row) for row in own}


def definitions_of(registry: Registry, versions: Mapping[str, str]) -> dict[str, Definition]:
    query = select(*VERSION.c["table_name", "language", "code", "settings_json"]).filter_by(pipeline=registry.pipeline)
    query = query.where(tuple_(VERSION.c.table_name, VERSION.c.label).in_(list(versions.items())))
    with registry.database.reading() as connection:
        return {name: Definition(*definition) for name, *definition in connection.execute(query)}


def was_only_previewed(registry: Registry, table: str, version: str) -> bool:
    """Whether a dry run or a branch has built with this version, and no run has published such a build."""
    builds = select(BUILD.c.id).filter_by(pipeline=registry.pipeline, table_name=table, version=version)
    published = select(PUBLICATION.c.id).filter_by(pipeline=registry.pipeline, table_name=table)
    runs = select(RUN.c.branch, RUN.c.request_json).filter_by(pipeline=registry.pipeline)
    with registry.database.reading() as connection:
        if connection.scalar(published.where(PUBLICATION.c.proof_id.in_(builds)).limit(1)):
            return False
        found = connection.execute(runs.where(RUN.c.run_id.in_(builds.with_only_columns(BUILD.c.run_id))))
        return any(branch or json.loads(request).get("dry_run") for branch, request in found.all())


def _rows(registry: Registry, condition: ColumnElement[bool]) -> list[AnyRow]:
    query = select(CODE).where(CODE.c.pipeline == registry.pipeline, condition).order_by(CODE.c.id)
    with registry.database.reading() as connection:
        return list(connection.execute(query))


def _parse(row: AnyRow) -> PublishedCode:
    retired = {key: Retirement(*each) for key, each in json.loads(row.retired_json).items()}
    return PublishedCode(TableCode(*json.loads(row.code_json)) if row.code_json else None, retired)


def code_values(table: str, published: PublishedCode) -> dict[str, Any]:
    code = to_json(published.code) if published.code else None
    return {"table_name": table, "code_json": code, "retired_json": to_json(published.retired)}
