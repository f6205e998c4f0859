"""Each run notes the Prefect flow run that shows it."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("run", sa.Column("flow_run_id", sa.String(), nullable=True))
