"""Images, results, report objects and their deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    op.create_table(
        "images",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("calling_ae", sa.Text(), nullable=False),
        sa.Column("spool_name", sa.Text()),
        sa.Column("size_bytes", WHOLE, nullable=False),
        sa.Column("sop_class_uid", sa.Text(), nullable=False),
        sa.Column("sop_instance_uid", sa.Text(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("accession_number", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("patient_name", sa.Text(), nullable=False),
        sa.Column("birth_date", sa.Text(), nullable=False),
        sa.Column("sex", sa.Text(), nullable=False),
        sa.Column("study_date", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("scanner", sa.Text(), nullable=False),
        sa.Column("header", sa.JSON()),
        sa.Column("fingerprint", sa.LargeBinary()),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("priority", WHOLE, nullable=False),
        sa.Column("send_reports", sa.Boolean(), nullable=False),
        sa.Column("trial", sa.Boolean(), nullable=False),
        sa.Column("amendment", sa.JSON()),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("leased_to", sa.Text()),
        sa.Column("attempt", WHOLE, nullable=False),
        sa.Column("mishaps", WHOLE, nullable=False),
        sa.Column("finished_at", sa.Double()),
        sa.Column("timings", sa.JSON()),
        sa.Column("outcome", sa.String(32)),
        sa.Column("reason", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("repeats_id", WHOLE),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_images_accession_number", "images", ["accession_number"])
    _partial_index("ix_images_leased", "images", ["study_uid"], "leased_to IS NOT NULL")
    _partial_index("ix_images_open", "images", ["priority", "id"], "state = 'open'")
    op.create_index("ix_images_patient_id", "images", ["patient_id"])
    op.create_index("ix_images_received_at", "images", ["received_at"])
    op.create_index("ix_images_sop_instance_uid", "images", ["sop_instance_uid"])
    _partial_index("ix_images_spooled", "images", ["spool_name"], "spool_name IS NOT NULL")
    op.create_index("ix_images_study_uid", "images", ["study_uid"])
    _partial_index("ix_images_unwanted", "images", ["finished_at"], "outcome = 'ignored'")
    op.create_table(
        "processes",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "tallies",
        sa.Column("outcome", sa.String(32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("images", WHOLE, nullable=False),
        sa.Column("counted_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("outcome", "reason"),
    )
    op.create_table(
        "notices",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("image_id", WHOLE),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("dismissed_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["image_id"],
            ["images.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "results",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("image_id", WHOLE, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("standing", sa.String(32), nullable=False),
        sa.Column("replaces_id", WHOLE),
        sa.Column("author", sa.Text()),
        sa.Column("outcome", sa.String(32), nullable=False),
        sa.Column("bone_age_months", sa.Double()),
        sa.Column("model_id", sa.Text()),
        sa.Column("birth_date", sa.Text(), nullable=False),
        sa.Column("sex", sa.Text(), nullable=False),
        sa.Column("document", sa.JSON(), nullable=False),
        sa.Column("features", sa.LargeBinary()),
        sa.ForeignKeyConstraint(
            ["image_id"],
            ["images.id"],
        ),
        sa.ForeignKeyConstraint(
            ["replaces_id"],
            ["results.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_results_image_id", "results", ["image_id"])
    op.create_table(
        "objects",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("result_id", WHOLE, nullable=False),
        sa.Column("form", sa.String(32), nullable=False),
        sa.Column("sop_class_uid", sa.Text(), nullable=False),
        sa.Column("sop_instance_uid", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary()),
        sa.Column("spool_name", sa.Text()),
        sa.ForeignKeyConstraint(
            ["result_id"],
            ["results.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_objects_result_id", "objects", ["result_id"])
    op.create_index("ix_objects_sop_instance_uid", "objects", ["sop_instance_uid"])
    _partial_index("ix_objects_spooled", "objects", ["spool_name"], "spool_name IS NOT NULL")
    op.create_table(
        "deliveries",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("object_id", WHOLE, nullable=False),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("state", sa.String(32), nullable=False),
        sa.Column("priority", WHOLE, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("leased_to", sa.Text()),
        sa.Column("attempts", WHOLE, nullable=False),
        sa.Column("last_error", sa.Text()),
        sa.Column("sent_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["object_id"],
            ["objects.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_deliveries_object_id", "deliveries", ["object_id"])
    _partial_index(
        "ix_deliveries_pending", "deliveries", ["destination", "priority", "due_at", "id"], "state = 'pending'"
    )
