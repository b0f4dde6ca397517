"""The console's users, readings and audit trail, and the worklist's indexes."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("role", sa.String(32), nullable=False),
        sa.Column("password_hash", sa.Text()),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "credentials",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("digest", sa.Text(), nullable=False, index=True, unique=True),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("user_name", sa.Text(), sa.ForeignKey("users.name"), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("used_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "login_attempts",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("name_digest", sa.Text(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("image_id", WHOLE),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Index("ix_audit_actor", "actor", "id"),
        sa.Index("ix_audit_image_id", "image_id", "id"),
    )
    op.create_table(
        "readings",
        sa.Column("id", WHOLE, primary_key=True),
        sa.Column("image_id", WHOLE, sa.ForeignKey("images.id"), nullable=False, index=True),
        sa.Column("result_id", WHOLE, sa.ForeignKey("results.id"), nullable=False),
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("months", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "blind_draws",
        sa.Column("reader", sa.Text(), primary_key=True),
        sa.Column("image_id", WHOLE, sa.ForeignKey("images.id"), primary_key=True),
        sa.Column("result_id", WHOLE, sa.ForeignKey("results.id"), nullable=False),
        sa.Column("ticket", sa.Text(), nullable=False),
        sa.Column("closed_at", sa.Double()),
    )
    searched = ["patient_name", "patient_id", "accession_number", "study_date", "scanner", "outcome", "state"]
    op.create_index("ix_images_worklist", "images", ["id", *searched])
    op.create_index("ix_images_scanner", "images", ["scanner", "id"])
