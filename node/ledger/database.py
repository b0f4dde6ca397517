"""Connections and transactions, alike on SQLite and PostgreSQL."""

import fcntl
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session

from boneage.node.errors import NodeError
from boneage.node.settings import Settings

SQLITE_FILE = "ledger.sqlite"
_PATIENCE_SECONDS = 15


class LedgerError(NodeError):
    """The ledger cannot be used by this program."""


class LedgerUnreachableError(LedgerError):
    """The database does not answer just now."""

    exit_status = 75  # EX_TEMPFAIL: worth a restart, unlike a fault in the configuration


OUTAGES = (OSError, OperationalError, InterfaceError, PoolTimeoutError, LedgerUnreachableError)
"""What a database that is down, or a disk that is full, raises. None of it is an image's fault."""


class Ledger:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.embedded = url.get_backend_name() == "sqlite"
        self.engine = _create_engine(url, durable=True)
        self._hasty_engine = _create_engine(url, durable=False)
        self._writers = _WriterQueue(Path(f"{url.database}-lock")) if self.embedded else None

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """Connect, and create or migrate the schema if it is behind."""
        from boneage.node.ledger.schema import bring_up_to_date

        try:
            _refuse_root(settings)
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            ledger = cls(ledger_url(settings))
            if ledger.embedded:
                ledger._create_file()
            bring_up_to_date(ledger)
        except OSError as error:
            raise LedgerError(f"Cannot write to {error.filename}: {error.strerror}. Check data_dir.") from None
        except ModuleNotFoundError as error:
            raise LedgerError(f"{error.name} is missing. In the source folder: pip install '.[postgres]'") from None
        except (DBAPIError, sqlite3.Error) as error:
            raise LedgerUnreachableError(
                f"Cannot open the ledger at {ledger}: {getattr(error, 'orig', error)}"
            ) from None
        return ledger

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """A session that blocks no writer."""
        with Session(self.engine, expire_on_commit=False) as session:
            yield session

    @contextmanager
    def writing(self, durable: bool = True) -> Iterator[Session]:
        """One transaction, committed on leaving. Keep it short, and never nest it: SQLite has one writer at a time.

        Without `durable` a power cut may undo it, which suits leases and heartbeats, and saves an fsync.
        """
        turn: AbstractContextManager[None] = self._writers.turn() if self._writers else nullcontext()
        engine = self.engine if durable else self._hasty_engine
        with turn, Session(engine, expire_on_commit=False) as session, session.begin():
            session.connection(execution_options={"writing": True})
            yield session

    def _create_file(self) -> None:
        assert self._writers
        with self._writers.turn():
            path = Path(str(self.url.database))
            if not path.exists():  # closing a file that this process has open would drop SQLite's locks
                path.touch(mode=0o600)
            with self.engine.connect() as connection:
                # The file remembers the mode, which cannot be set inside a transaction.
                connection.connection.cursor().execute("PRAGMA journal_mode=WAL")

    def close(self) -> None:
        self.engine.dispose()
        self._hasty_engine.dispose()


def lock(session: Session, key: str) -> None:
    """Until this writing transaction ends, any other that locks the same key waits."""
    if session.get_bind().dialect.name == "postgresql":  # a SQLite writer is alone already
        session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(key.encode()))))


def _refuse_root(settings: Settings) -> None:
    """Whatever root wrote into another user's node would be unreadable to that node."""
    if os.geteuid() == 0 and settings.spool_dir.exists() and (owner := settings.spool_dir.stat().st_uid):
        raise LedgerError(
            f"{settings.data_dir} is another user's. Run this as that user: sudo -u '#{owner}' boneage ..."
        )


def ledger_url(settings: Settings) -> URL:
    if settings.ledger.url is None:
        return URL.create("sqlite", database=str(settings.data_dir / SQLITE_FILE))
    try:
        url = make_url(settings.ledger.url.get_secret_value())
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise LedgerError(
            "ledger.url must look like postgresql://user:password@host/database. Leave it out for SQLite."
        )
    return url.set(drivername="postgresql+psycopg")


class _WriterQueue:
    """Lets SQLite's writers wait in the kernel. Its own busy handler polls, with sleeps of up to 100 ms."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._threads = threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        if not self._threads.acquire(timeout=_PATIENCE_SECONDS):
            raise LedgerUnreachableError("The ledger is held by another writer.")
        try:
            descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
        finally:
            self._threads.release()


def _create_engine(url: URL, durable: bool) -> Engine:
    # Errors would quote patient values without hide_parameters.
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 4, "max_overflow": 40}
    if url.get_backend_name() == "postgresql":
        server_options = [
            url.query.get("options", ""),
            "" if durable else "-c synchronous_commit=off",
            "-c idle_in_transaction_session_timeout=60s",  # frees the locks of a machine that vanished
        ]
        arguments = {
            "connect_timeout": 5,
            "tcp_user_timeout": _PATIENCE_SECONDS * 1000,
            "keepalives_idle": _PATIENCE_SECONDS,
            "options": " ".join(map(str, server_options)),
        }
        return create_engine(url, pool_pre_ping=True, connect_args=arguments, **options)

    # Our own writers queue elsewhere, so only another program makes SQLite wait. A sender should hear of that soon.
    engine = create_engine(url, connect_args={"timeout": 5 if durable else 1, "isolation_level": None}, **options)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA secure_delete=FAST")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns writer midway fails at once if another has written since, whatever the timeout.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writing") else "BEGIN")

    return engine
