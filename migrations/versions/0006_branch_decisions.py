"""A decision can belong to a branch."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("decision", sa.Column("branch_id", sa.String(), nullable=True))
