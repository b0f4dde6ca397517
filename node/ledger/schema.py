"""Migration of the ledger to this program's schema."""

import logging
from pathlib import Path

from sqlalchemy import inspect, text
from sqlalchemy.orm import Session

from boneage.node.ledger.database import Ledger, LedgerError, lock

log = logging.getLogger(__name__)

MIGRATIONS = Path(__file__).parent / "migrations"


def known_revisions() -> list[str]:
    """In order. Each file is named for its revision, so an up-to-date ledger opens without importing Alembic."""
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def revision(session: Session) -> str | None:
    if not inspect(session.connection()).has_table("alembic_version"):
        return None
    return session.scalar(text("SELECT version_num FROM alembic_version"))


def bring_up_to_date(ledger: Ledger) -> None:
    known = known_revisions()
    with ledger.reading() as session:
        found = revision(session)
    if found == known[-1]:
        return
    if found is not None and found not in known:
        raise LedgerError(
            f"The ledger at {ledger} has schema {found}, from a newer boneage; this one knows up to {known[-1]}. "
            "Upgrade boneage, or restore the backup made before the upgrade."
        )

    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with ledger.writing() as session:
        lock(session, "schema")  # processes that start together migrate in turn, and the later find nothing to do
        config.attributes["connection"] = session.connection()
        command.upgrade(config, "head")
    log.info("Migrated the ledger from schema %s to %s", found or "nothing", known[-1])
