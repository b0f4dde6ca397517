"""The ledger's schema, and its migration."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path

from sqlalchemy import Table, inspect, text
from sqlalchemy.orm import Session

from boneage.node.ledger.tables import Base

MIGRATIONS = Path(__file__).parent / "migrations"


def known_revisions() -> list[str]:
    """In order. Each file is named for its revision, so an up-to-date ledger opens without importing Alembic."""
    return sorted(path.name.partition("_")[0] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def revision(session: Session) -> str | None:
    if not inspect(session.connection()).has_table("alembic_version"):
        return None
    return session.scalar(text("SELECT version_num FROM alembic_version"))


def migrate(session: Session) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    config.attributes["connection"] = session.connection()
    command.upgrade(config, "head")


@cache
def all_tables() -> list[Table]:
    """Parents before children."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "postgresql":  # its driver is an extra
            importlib.import_module(f"{__package__}.{module.name}")
    return list(Base.metadata.sorted_tables)
