"""Users' full names, users of a single sign-on provider, and tokens that have never been used."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("users", sa.Column("full_name", sa.Text(), nullable=False, server_default=""))
    op.add_column("users", sa.Column("subject", sa.Text()))
    op.create_index("ix_users_subject", "users", ["subject"], unique=True)
    with op.batch_alter_table("credentials", table_kwargs={"sqlite_autoincrement": True}) as credentials:
        credentials.alter_column("used_at", existing_type=sa.Double(), nullable=True)
    op.execute("UPDATE credentials SET used_at = NULL WHERE kind = 'token' AND used_at = created_at")
