"""A consistent copy of a running node, and its return.

A backup is itself a data folder with a SQLite ledger, whatever database it came from and whatever it goes back to.
"""

import importlib
import pkgutil
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection, Table, func, insert, select, text, union_all, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from boneage.inference.folders import is_vacant, whole_folder
from boneage.node import ledger as ledger_package
from boneage.node.errors import NodeError
from boneage.node.ledger import models
from boneage.node.ledger.database import SQLITE_FILE, LedgerError
from boneage.node.ledger.models import ModelRow, PromotionRow
from boneage.node.ledger.processes import ProcessRow
from boneage.node.ledger.spool import Spool, sync
from boneage.node.ledger.tables import IS_OPEN, Base, DeliveryRow, ImageRow, ObjectRow
from boneage.node.runtime import monitoring
from boneage.node.runtime.logs import describe
from boneage.node.runtime.node import Node
from boneage.node.settings import LedgerSettings, Settings

_ROWS_AT_ONCE = 500


@dataclass(frozen=True)
class Contents:
    images: int
    waiting: int
    files: int
    models: int
    lost: int = 0
    """Files that the ledger names and the spool lacks."""

    def __str__(self) -> str:
        return f"Images: {self.images} ({self.waiting} unfinished). Files: {self.files}. Models: {self.models}."


def back_up(node: Node, out: Path) -> Contents:
    """`out` appears only when it is whole."""
    with _explained(f"back up to {out}"):
        if not is_vacant(out):
            raise NodeError(f"{out} already exists. Give each backup a new folder.")
        with whole_folder(out, 0o700) as draft, closing(_embedded(node.settings, draft)) as copy:
            with copy.ledger.writing() as session:
                _copy_rows(node, session)
            # The ledger first: a file is in the spool before any row names it.
            missing = _copy_files(copy, node.spool, copy.spool)
            _forget(copy, missing)
            _copy_models(node.settings, copy.settings)
            # Retention may have removed files since the ledger was copied. Any other that is missing is a loss.
            contents = replace(_contents(copy), lost=len(set(missing) & set(_spool_names(node))))
        sync(out.parent)
    return contents


def restore(node: Node, backup: Path) -> Contents:
    """Into a node that has received nothing. The rows come last and in one transaction, so a failure can be retried."""
    if not (backup / SQLITE_FILE).is_file():
        raise NodeError(f"{backup} is no backup: it has no {SQLITE_FILE}.")
    if monitoring.status(node).processes:
        raise NodeError("The node is running. Stop all its processes before restoring.")
    with node.ledger.reading() as session:
        _must_be_unused(session, node)
    with _explained(f"restore {backup}"), tempfile.TemporaryDirectory(dir=node.settings.data_dir) as scratch:
        # An older backup is migrated on opening, which must happen to a copy.
        for path in backup.glob(f"{SQLITE_FILE}*"):
            shutil.copyfile(path, Path(scratch, path.name))
        try:
            copy = _embedded(node.settings, Path(scratch))
        except LedgerError as error:
            raise NodeError(str(error).replace(scratch, str(backup))) from None
        with closing(copy):
            if missing := _copy_files(copy, Spool(backup / "spool"), node.spool):
                raise NodeError(f"{backup} is incomplete: {len(missing)} files of its spool are missing.")
            _copy_models(_settings_at(node.settings, backup), node.settings)
            with node.ledger.writing() as session:
                _must_be_unused(session, node)
                for table in reversed(_tables()):
                    session.execute(table.delete())
                _copy_rows(copy, session)
                for leased in (ImageRow, DeliveryRow):  # their holders are gone
                    session.execute(
                        update(leased).where(leased.leased_to.is_not(None)).values(leased_to=None, due_at=0)
                    )
                _advance_sequences(session.connection())
    return _contents(node)


@contextmanager
def _explained(deed: str) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise NodeError(f"Cannot {deed}: permission denied on {error.filename}. Give it to the node's user.") from None
    except (OSError, DBAPIError) as error:
        raise NodeError(f"Cannot {deed}: {describe(error)}") from None


def _settings_at(settings: Settings, folder: Path) -> Settings:
    return settings.model_copy(update={"data_dir": folder, "ledger": LedgerSettings()})


def _embedded(settings: Settings, folder: Path) -> Node:
    return Node.open(_settings_at(settings, folder))


def _tables() -> list[Table]:
    """Parents before children."""
    for module in pkgutil.iter_modules(ledger_package.__path__):
        importlib.import_module(f"{ledger_package.__name__}.{module.name}")
    return [table for table in Base.metadata.sorted_tables if table is not ProcessRow.__table__]


def _must_be_unused(session: Session, node: Node) -> None:
    """`boneage check` registers a first model, which is no use of the node."""
    for table in set(_tables()) - {ModelRow.__table__, PromotionRow.__table__}:
        if session.scalar(select(text("1")).select_from(table).limit(1)):
            raise NodeError(
                f"The ledger at {node.ledger} is in use, and a restore would overwrite it. "
                "Move the contents of data_dir aside, and with PostgreSQL name a new database."
            )


def _copy_rows(source: Node, target: Session) -> None:
    with source.ledger.engine.connect() as connection:
        if not source.ledger.embedded:  # a SQLite transaction sees one moment by itself
            connection.execution_options(isolation_level="REPEATABLE READ")
        for table in _tables():
            rows = select(table).order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
            for some in connection.execute(rows).partitions():
                target.connection().execute(insert(table), [row._asdict() for row in some])


def _advance_sequences(connection: Connection) -> None:
    """PostgreSQL does not notice numbers that were given to it."""
    if connection.dialect.name == "postgresql":
        for table in _tables():
            if (column := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, column.name)
                connection.execute(select(func.setval(sequence, func.max(column))))


def _spool_names(node: Node) -> list[str]:
    kept = (select(row.spool_name).where(row.spool_name.is_not(None)) for row in (ImageRow, ObjectRow))
    with node.ledger.reading() as session:
        return list(session.scalars(union_all(*kept)))


def _copy_files(named_by: Node, source: Spool, target: Spool) -> list[str]:
    """Returns the names of those that are not there."""
    missing, folders = [], set()
    for name in _spool_names(named_by):
        try:
            sync(shutil.copyfile(source.path(name), target.path(name)))
            folders.add(target.path(name).parent)
        except FileNotFoundError:
            missing.append(name)
    for folder in folders:
        sync(folder)
    return missing


def _forget(copy: Node, missing: list[str]) -> None:
    with copy.ledger.writing() as session:
        for name in missing:
            for row in (ImageRow, ObjectRow):
                session.execute(update(row).where(row.spool_name == name).values(spool_name=None))


def _copy_models(source: Settings, target: Settings) -> None:
    """Unchecked, since one bundle that this release cannot read must not cost the whole backup."""
    for file in source.models_dir.glob("[!.]*/*"):
        folder = target.models_dir / file.parent.name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sync(shutil.copyfile(file, folder / file.name))
        sync(folder)


def _contents(node: Node) -> Contents:
    with node.ledger.reading() as session:
        images = select(func.count()).select_from(ImageRow)
        counts = session.scalar(images) or 0, session.scalar(images.where(IS_OPEN)) or 0
        bundles = len(models.listed(session))
    return Contents(*counts, len(_spool_names(node)), bundles)
