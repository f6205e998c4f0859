"""A partition is known by its key, which for a day is the same ISO text, since it may be an hour or a month."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_COLUMNS = {
    "decision": ["day"],
    "delivery": ["day"],
    "build": ["day"],
    "build_input": ["first_day", "last_day"],
    "publication": ["day"],
}


def upgrade() -> None:
    for table, columns in _COLUMNS.items():
        with op.batch_alter_table(table) as batch:
            for column in columns:
                as_text = f"to_char({column}, 'YYYY-MM-DD')"
                batch.alter_column(column, existing_type=sa.Date(), type_=sa.String(), postgresql_using=as_text)
