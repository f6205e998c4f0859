"""A failed check keeps a few of its rows, a pipeline has a stamp, and a publication says if it was partial."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("check_result", sa.Column("failing_rows_json", sa.String(), nullable=True))
    op.add_column("pipeline", sa.Column("stamp", sa.String(), nullable=True))
    op.add_column("publication", sa.Column("partial", sa.Boolean(), nullable=True))
