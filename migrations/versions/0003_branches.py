"""Branches, the published code and closed periods."""

import json
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_HEADS = """
    SELECT head.pipeline, head.table_name, build.version, publication.hold_json, publication.run_id
    FROM head JOIN publication ON publication.id = head.publication_id JOIN build ON build.id = publication.proof_id
    ORDER BY build.id
"""


def upgrade() -> None:
    op.add_column("run", sa.Column("branch", sa.String()))
    op.add_column("run", sa.Column("user_name", sa.String()))
    op.add_column("delivery", sa.Column("branch_id", sa.String()))
    op.create_table(
        "branch",
        sa.Column("pipeline", sa.String(), sa.ForeignKey("pipeline.name"), primary_key=True),
        sa.Column("name", sa.String(), primary_key=True),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("id", "run_id", "checkout", "user_name")),
        sa.Column("base", sa.Integer(), nullable=False),
        *(sa.Column(name, ID, nullable=False) for name in ("base_code", "first_code")),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("code_json", "changes_json")),
        *(sa.Column(name, sa.DateTime(timezone=True), nullable=False) for name in ("created_at", "updated_at")),
    )
    op.create_table(
        "closure",
        sa.Column("id", ID, primary_key=True),
        sa.Column("pipeline", sa.String(), sa.ForeignKey("pipeline.name"), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("action", "tables_json", "reason", "user_name")),
        sa.Column("run_id", sa.String()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    code = op.create_table(
        "published_code",
        sa.Column("id", ID, primary_key=True),
        sa.Column("pipeline", sa.String(), sa.ForeignKey("pipeline.name"), nullable=False),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("table_name", "run_id", "retired_json")),
        sa.Column("code_json", sa.String()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_index("ix_published_code_by_table", "published_code", ["pipeline", "table_name"])
    op.bulk_insert(code, _code_in_use())


def _code_in_use() -> list[dict[str, object]]:
    """A table's published version is that of its newest published build, unless a rollback has rejected that one."""
    versions: dict[tuple[str, str], list[str]] = {}
    rejected: dict[tuple[str, str], dict[str, list[str]]] = {}
    for pipeline, table, version, hold, run_id in op.get_bind().execute(sa.text(_HEADS)):
        key = pipeline, table.removesuffix(".all")
        versions.setdefault(key, []).append(version)
        if hold and (held := json.loads(hold)[0]) != version:
            rejected.setdefault(key, {})[held] = ["rollback", run_id]
    rows: list[dict[str, object]] = []
    for (pipeline, table), in_use in versions.items():
        retired = rejected.get((pipeline, table), {})
        version = [each for each in in_use if each not in retired][-1:] or in_use[-1:]
        retired.pop(version[0], None)
        texts = {"code_json": json.dumps([version[0], "", None]), "retired_json": json.dumps(retired)}
        rows.append({"pipeline": pipeline, "table_name": table, "run_id": "", "created_at": datetime.now(UTC), **texts})
    return rows
