"""Turns rows into the planner's values. Plain selects, since the ORM is too slow for tens of thousands."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Table, select

from partita.core.partition import Day
from partita.core.records import BuildFile, CheckResult, Timeline
from partita.core.schema import Column, Columns
from partita.planning.facts import Build, Fingerprint, Head
from partita.registry import tables

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]


def _table(name: str) -> Table:
    return tables.Row.metadata.tables[name]


PIPELINE, RUN, VERSION = _table("pipeline"), _table("run"), _table("transform_version")
DELIVERY, BUILD, BUILD_INPUT = _table("delivery"), _table("build"), _table("build_input")
CHECK, PUBLICATION, HEAD = _table("check_result"), _table("publication"), _table("head")
FAILURE, DECISION = _table("failure"), _table("decision")

_BUILD_FIELDS = BUILD.c[
    *("id", "day", "version", "dated_inputs", "lookup_inputs", "file_key", "sha256", "rows_out", "columns_json"),
    *("run_id", "rows_in", "rows_dropped", "seconds", "incomplete", "delivery_id", "timeline_json", "details_json"),
]


def to_json(value: object) -> str:
    return json.dumps(value, default=str, separators=(",", ":"))


def day_key(day: Day) -> str:
    return day.isoformat() if day else ""


def day_of(key: str) -> Day:
    return date.fromisoformat(key) if key else None


def in_batches(items: Iterable[T], size: int = 10_000) -> Iterator[list[T]]:
    """Both databases limit the parameters of one statement."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def read_builds(connection: Connection, *conditions: ColumnElement[bool]) -> dict[int, Build]:
    """By id, oldest first."""
    rows = connection.execute(select(*_BUILD_FIELDS).where(*conditions).order_by(BUILD.c.id)).all()
    return {row[0]: _build(row) for row in rows}


def read_builds_by_id(connection: Connection, ids: Iterable[int | None]) -> dict[int, Build]:
    builds: dict[int, Build] = {}
    for batch in in_batches({each for each in ids if each}):
        builds |= read_builds(connection, BUILD.c.id.in_(batch))
    return builds


def _build(row: Sequence[Any]) -> Build:
    id_, day, version, dated, lookup, key, sha256, rows, columns, *middle, timeline, details = row
    file = BuildFile(key, sha256, rows, _columns(columns))
    return Build._make((id_, day, Fingerprint(version, dated, lookup), file, *middle, _timeline(timeline), details))


@lru_cache(maxsize=4096)
def _columns(text: str) -> Columns:
    return tuple(Column(*column) for column in json.loads(text))


def _timeline(text: str | None) -> Timeline:
    return tuple((date.fromisoformat(day), digest) for day, digest in json.loads(text)) if text else ()


POINTER_FIELDS = PUBLICATION.c["build_id", "proof_id", "suite", "hold_json"]


def head_of(pointer: Sequence[Any], builds: dict[int, Build]) -> Head:
    build_id, proof_id, suite, hold = pointer
    return Head(builds.get(build_id), builds.get(proof_id), suite, Fingerprint(*json.loads(hold)) if hold else None)


def read_checks(connection: Connection, build_ids: Iterable[int]) -> dict[int, list[CheckResult]]:
    """Each build's newest verdict."""
    checks: dict[int, list[CheckResult]] = {}
    fields = CHECK.c["check_name", "column_name", "severity", "passed", "blocks", "rows", "expected", "observed"]
    for batch in in_batches(build_ids):
        query = select(CHECK.c.build_id, CHECK.c.position, CHECK.c.examples_json, *fields)
        for build_id, position, examples, *result in connection.execute(
            query.where(CHECK.c.build_id.in_(batch)).order_by(CHECK.c.id)
        ):
            if position == 0:
                checks[build_id] = []
            checks[build_id].append(CheckResult(*result, examples=tuple(json.loads(examples))))  # type: ignore[misc]
    return checks
