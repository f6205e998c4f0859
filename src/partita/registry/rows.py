"""Turns rows into the planner's values. Plain selects, since the ORM is too slow for tens of thousands."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Table, select

from partita.core.build import Build
from partita.core.checks import CheckResult, FailingRow
from partita.core.delivery import FetchSettings, StoredDelivery
from partita.core.period import PartitionKey, key_text
from partita.core.snapshot import Head
from partita.registry import tables
from partita.registry.builds import FIELDS, fingerprint_texts, parse_build, parse_fingerprint, to_json

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]


def _table(name: str) -> Table:
    return tables.Row.metadata.tables[name]


PIPELINE, RUN, VERSION = _table("pipeline"), _table("run"), _table("transform_version")
DELIVERY, BUILD, BUILD_INPUT = _table("delivery"), _table("build"), _table("build_input")
CHECK, PUBLICATION, HEAD = _table("check_result"), _table("publication"), _table("head")
FAILURE, DECISION = _table("failure"), _table("decision")
CODE, BRANCH, CLOSURE = _table("published_code"), _table("branch"), _table("closure")


def day_key(period: PartitionKey) -> str:
    return key_text(period) or ""


def in_batches(items: Iterable[T], size: int = 10_000) -> Iterator[list[T]]:
    """Both databases limit the parameters of one statement."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def read_builds(connection: Connection, *conditions: ColumnElement[bool]) -> dict[int, Build]:
    """By id, oldest first."""
    rows = connection.execute(select(*BUILD.c[*FIELDS]).where(*conditions).order_by(BUILD.c.id))
    return {row[0]: parse_build(row) for row in rows}


def read_builds_by_id(connection: Connection, ids: Iterable[int | None]) -> dict[int, Build]:
    builds: dict[int, Build] = {}
    for batch in in_batches({each for each in ids if each}):
        builds |= read_builds(connection, BUILD.c.id.in_(batch))
    return builds


POINTER_FIELDS = PUBLICATION.c["build_id", "proof_id", "suite", "hold_json"]


def head_of(pointer: Sequence[Any], builds: dict[int, Build]) -> Head:
    build_id, proof_id, suite, hold = pointer
    if not hold:
        return Head(builds.get(build_id), builds.get(proof_id), suite)
    texts = json.loads(hold)
    fingerprint = parse_fingerprint(*texts[:3]) if texts[0] is not None else None
    return Head(builds.get(build_id), builds.get(proof_id), suite, fingerprint, tuple(texts[3:]))


def hold_json(head: Head) -> str | None:
    """The hold's three texts, or nulls, and then the other rejected deliveries."""
    texts = fingerprint_texts(head.hold) if head.hold else (None, None, None)
    return to_json([*texts, *head.also_rejected]) if head.hold or head.also_rejected else None


def read_checks(
    connection: Connection, build_ids: Iterable[int], condition: ColumnElement[bool]
) -> dict[int, list[CheckResult]]:
    checks: dict[int, list[CheckResult]] = {}
    fields = CHECK.c["check_name", "column_name", "severity", "passed", "blocks", "rows", "expected", "observed"]
    for batch in in_batches(build_ids):
        query = select(CHECK.c.build_id, CHECK.c.position, CHECK.c.examples_json, CHECK.c.failing_rows_json, *fields)
        query = query.where(CHECK.c.build_id.in_(batch), condition).order_by(CHECK.c.id)
        for build_id, position, examples, failing, *result in connection.execute(query).all():
            if position == 0:
                checks[build_id] = []
            shown = ((), ()) if examples == "[]" and not failing else _shown(examples, failing)
            result += shown
            checks[build_id].append(CheckResult(*result))
    return checks


def _shown(examples: str, failing: str | None) -> tuple[tuple[str, ...], tuple[FailingRow, ...]]:
    return tuple(json.loads(examples)), tuple(FailingRow(*row) for row in json.loads(failing or "[]"))


DELIVERY_FIELDS = DELIVERY.c["id", "day", "digest", "parts_json", "cursor", "early", "cut", "query"]


def delivery_of(row: Sequence[Any]) -> StoredDelivery:
    return StoredDelivery._make((*row[:6], FetchSettings(*row[6:8])))


def seen_on(branch_id: str | None, table: Table) -> ColumnElement[bool]:
    """Main's rows, and the branch's own."""
    return table.c.branch_id.is_(None) | (table.c.branch_id == branch_id)
