"""Branches: one row each, which holds its code and its changeset as JSON."""

import json
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, or_, select

from partita.core.branch import Branch
from partita.core.build import Build
from partita.core.changeset import Changeset, TableChanges
from partita.core.code import TableCode
from partita.core.errors import UsageError, suggest
from partita.core.location import check_branch_name
from partita.core.period import key_text, parse_key
from partita.core.redaction import redact
from partita.core.snapshot import Failure, Head, Stage
from partita.registry import rows
from partita.registry.builds import fingerprint_texts, parse_fingerprint, to_json
from partita.registry.reader import Registry
from partita.registry.rows import BRANCH, RUN, AnyRow

_PLAIN_FIELDS = [field.name for field in fields(Branch) if field.name not in ("code", "changes")]


def read_branches(registry: Registry, *conditions: ColumnElement[bool]) -> list[Branch]:
    query = select(BRANCH).where(BRANCH.c.pipeline == registry.pipeline, *conditions).order_by(BRANCH.c.name)
    with registry.database.reading() as connection:
        return [_parse(connection, row) for row in connection.execute(query).all()]


def find_branch(registry: Registry, name: str) -> Branch | None:
    return next(iter(read_branches(registry, BRANCH.c.name == name)), None)


def require_branch(registry: Registry, name: str) -> Branch:
    if branch := find_branch(registry, check_branch_name(name)):
        return branch
    publishes = select(RUN.c.run_id, RUN.c.request_json).filter_by(pipeline=registry.pipeline, command="publish")
    # One that was killed, or could not load a target, may have published too.
    traces = (RUN.c.run_id.in_(select(table.c.run_id)) for table in (rows.PUBLICATION, rows.CODE))
    has_published = or_(RUN.c.status == "completed", *traces)
    with registry.database.reading() as connection:
        names = list(connection.scalars(select(BRANCH.c.name).filter_by(pipeline=registry.pipeline)))
        runs = connection.execute(publishes.where(has_published).order_by(RUN.c.id.desc())).all()
    for run_id in (run_id for run_id, request in runs if json.loads(request)["branch"] == name):
        remedy = f"`partita diff {run_id}` shows what that changed. `partita run` loads any target that is behind."
        raise UsageError(f"the branch {name} has been published", remedy)
    create = f"`partita reprocess --branch {name}` creates it."
    raise UsageError(
        f"{registry.pipeline} has no branch {name}", f"{suggest(name, names)} {create}" if names else create
    )


def builds_of(branch: Branch) -> Iterator[Build]:
    for table in branch.changes.tables.values():
        yield from (build for head in table.heads.values() for build in (head.build, head.latest) if build)
        yield from (failure.build for failure in table.failures.values() if failure and failure.build)


def branch_values(branch: Branch) -> dict[str, Any]:
    changes = {
        name: {
            "heads": [[key_text(period), *_head_values(head)] for period, head in table.heads.items()],
            "failures": [[key_text(key), each and _failure_values(each)] for key, each in table.failures.items()],
        }
        for name, table in branch.changes.tables.items()
    }
    plain = {name: getattr(branch, name) for name in _PLAIN_FIELDS}
    return plain | {"code_json": to_json(branch.code), "changes_json": to_json(changes)}


def _head_values(head: Head) -> list[object]:
    return [head.build and head.build.id, head.latest and head.latest.id, head.suite, rows.hold_json(head)]


def _failure_values(failure: Failure) -> list[object]:
    *_, error, command, run_id, suite, build = failure
    texts = failure.stage, redact(error), command, run_id, suite
    return [fingerprint_texts(failure.fingerprint), *texts, build and build.id]


def _parse(connection: Connection, row: AnyRow) -> Branch:
    saved = json.loads(row.changes_json)
    ids = [id_ for table in saved.values() for head in table["heads"] for id_ in head[1:3]]
    ids += [failure[-1] for table in saved.values() for _, failure in table["failures"] if failure]
    builds = rows.read_builds_by_id(connection, ids)

    def failure_of(values: list[Any]) -> Failure:
        fingerprint, stage, error, command, run_id, suite, build_id = values
        return Failure(
            parse_fingerprint(*fingerprint), Stage(stage), error, command, run_id, suite, builds.get(build_id)
        )

    changes = {
        name: TableChanges(
            {parse_key(key): rows.head_of(pointer, builds) for key, *pointer in table["heads"]},
            {parse_key(key): values and failure_of(values) for key, values in table["failures"]},
        )
        for name, table in saved.items()
    }
    code = {name: each and TableCode(*each) for name, each in json.loads(row.code_json).items()}
    return Branch(**{name: getattr(row, name) for name in _PLAIN_FIELDS}, code=code, changes=Changeset(changes))
