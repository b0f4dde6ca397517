"""Whether each of a shadow run's two ages is only an upper bound."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for name in ("at_or_below", "live_at_or_below"):
        op.add_column("shadow_runs", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
