"""Model bundles and their promotions, shadow runs, exports, and scanners' drift."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("added_at", sa.Double(), nullable=False),
        sa.Column("feature_space", sa.Text(), nullable=False),
        sa.Column("shadowing", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "promotions",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("model_id", sa.Text(), sa.ForeignKey("models.id"), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("rolled_back_at", sa.Double()),
    )
    op.create_table(
        "shadow_runs",
        sa.Column("model_id", sa.Text(), sa.ForeignKey("models.id"), primary_key=True),
        sa.Column("image_id", WHOLE, primary_key=True),
        sa.Column("due_at", sa.Double()),
        sa.Column("attempts", WHOLE, nullable=False),
        sa.Column("live_model_id", sa.Text()),
        sa.Column("sex", sa.Text(), nullable=False),
        sa.Column("months", sa.Double()),
        sa.Column("live_months", sa.Double()),
    )
    waiting = sa.text("due_at IS NOT NULL")
    op.create_index(
        "ix_shadow_runs_waiting",
        "shadow_runs",
        ["model_id", "image_id", "due_at"],
        sqlite_where=waiting,
        postgresql_where=waiting,
    )
    op.create_table(
        "exported_ages",
        sa.Column("image_id", WHOLE, primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.create_table(
        "secrets",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("value", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "scanner_watches",
        sa.Column("scanner", sa.Text(), primary_key=True),
        sa.Column("accepted_from_id", WHOLE),
        sa.Column("findings", sa.JSON(none_as_null=True), nullable=False),
    )
