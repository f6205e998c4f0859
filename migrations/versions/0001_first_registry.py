"""The first registry."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "pipeline",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("writer", sa.String(), nullable=False),
        sa.Column("holder", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "decision",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline", sa.String(), nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("day", sa.Date(), nullable=True),
        sa.Column("ruling", sa.String(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["pipeline"], ["pipeline.name"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "delivery",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline", sa.String(), nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("day", sa.Date(), nullable=True),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("parts_json", sa.String(), nullable=False),
        sa.Column("cursor", sa.String(), nullable=True),
        sa.Column("early", sa.Boolean(), nullable=False),
        sa.Column("cut", sa.String(), nullable=False),
        sa.Column("query", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["pipeline"], ["pipeline.name"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_delivery_by_partition", "delivery", ["pipeline", "table_name", "day"])
    op.create_table(
        "run",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("command", sa.String(), nullable=False),
        sa.Column("request_json", sa.String(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("git_commit", sa.String(), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("undoes", sa.String(), nullable=True),
        sa.Column("outcome_json", sa.String(), nullable=True),
        sa.Column("error", sa.String(), nullable=True),
        sa.ForeignKeyConstraint(["pipeline"], ["pipeline.name"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_run_by_id", "run", ["pipeline", "run_id"])
    op.create_index("ix_run_by_status", "run", ["pipeline", "status"])
    op.create_table(
        "transform_version",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline", sa.String(), nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("label", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("language", sa.String(), nullable=False),
        sa.Column("code", sa.String(), nullable=False),
        sa.Column("settings_json", sa.String(), nullable=False),
        sa.Column("git_commit", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["pipeline"], ["pipeline.name"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("pipeline", "table_name", "label", name="uq_transform_version"),
    )
    op.create_table(
        "build",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline", sa.String(), nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("day", sa.Date(), nullable=True),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("dated_inputs", sa.String(), nullable=False),
        sa.Column("lookup_inputs", sa.String(), nullable=False),
        sa.Column("delivery_id", ID, nullable=True),
        sa.Column("file_key", sa.String(), nullable=False),
        sa.Column("sha256", sa.String(), nullable=False),
        sa.Column("rows_in", sa.BigInteger(), nullable=False),
        sa.Column("rows_out", sa.BigInteger(), nullable=False),
        sa.Column("rows_dropped", sa.BigInteger(), nullable=False),
        sa.Column("incomplete", sa.Boolean(), nullable=False),
        sa.Column("columns_json", sa.String(), nullable=False),
        sa.Column("timeline_json", sa.String(), nullable=True),
        sa.Column("details_json", sa.String(), nullable=False),
        sa.Column("seconds", sa.Float(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("collected", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["delivery_id"], ["delivery.id"]),
        sa.ForeignKeyConstraint(["pipeline"], ["pipeline.name"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_build_by_partition", "build", ["pipeline", "table_name", "day"])
    op.create_table(
        "build_input",
        sa.Column("build_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("first_day", sa.Date(), nullable=True),
        sa.Column("last_day", sa.Date(), nullable=True),
        sa.Column("partitions", sa.Integer(), nullable=False),
        sa.Column("absent", sa.Integer(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("input_build_id", ID, nullable=True),
        sa.ForeignKeyConstraint(["build_id"], ["build.id"]),
        sa.ForeignKeyConstraint(["input_build_id"], ["build.id"]),
        sa.PrimaryKeyConstraint("build_id", "position"),
    )
    op.create_table(
        "check_result",
        sa.Column("id", ID, nullable=False),
        sa.Column("build_id", ID, nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("suite", sa.String(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("check_name", sa.String(), nullable=False),
        sa.Column("column_name", sa.String(), nullable=True),
        sa.Column("severity", sa.String(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.Column("blocks", sa.Boolean(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("expected", sa.String(), nullable=False),
        sa.Column("observed", sa.String(), nullable=False),
        sa.Column("examples_json", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["build_id"], ["build.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_check_result_build_id"), "check_result", ["build_id"])
    op.create_table(
        "failure",
        sa.Column("pipeline", sa.String(), nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("day_key", sa.String(), nullable=False),
        sa.Column("recipe_json", sa.String(), nullable=False),
        sa.Column("stage", sa.String(), nullable=False),
        sa.Column("error", sa.String(), nullable=False),
        sa.Column("command", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("suite", sa.String(), nullable=False),
        sa.Column("build_id", ID, nullable=True),
        sa.ForeignKeyConstraint(["build_id"], ["build.id"]),
        sa.ForeignKeyConstraint(["pipeline"], ["pipeline.name"]),
        sa.PrimaryKeyConstraint("pipeline", "table_name", "day_key"),
    )
    op.create_table(
        "publication",
        sa.Column("id", ID, nullable=False),
        sa.Column("pipeline", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("day", sa.Date(), nullable=True),
        sa.Column("action", sa.String(), nullable=False),
        sa.Column("build_id", ID, nullable=True),
        sa.Column("proof_id", ID, nullable=True),
        sa.Column("suite", sa.String(), nullable=False),
        sa.Column("hold_json", sa.String(), nullable=True),
        sa.Column("previous_id", ID, nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["build_id"], ["build.id"]),
        sa.ForeignKeyConstraint(["pipeline"], ["pipeline.name"]),
        sa.ForeignKeyConstraint(["previous_id"], ["publication.id"]),
        sa.ForeignKeyConstraint(["proof_id"], ["build.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_publication_by_partition", "publication", ["pipeline", "table_name", "day"])
    op.create_index("ix_publication_by_run", "publication", ["pipeline", "run_id"])
    op.create_table(
        "head",
        sa.Column("pipeline", sa.String(), nullable=False),
        sa.Column("table_name", sa.String(), nullable=False),
        sa.Column("day_key", sa.String(), nullable=False),
        sa.Column("publication_id", ID, nullable=False),
        sa.ForeignKeyConstraint(["pipeline"], ["pipeline.name"]),
        sa.ForeignKeyConstraint(["publication_id"], ["publication.id"]),
        sa.PrimaryKeyConstraint("pipeline", "table_name", "day_key"),
    )
