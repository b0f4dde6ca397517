"""The ledger on a PostgreSQL server, reached directly or through a pooler such as PgBouncer."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus
from sqlalchemy import URL, Connection, Engine, create_engine, event

from boneage.node.deadlines import CONNECT_SECONDS, READ_SECONDS
from boneage.node.ledger.errors import LedgerDamagedError, LedgerError, LedgerUnreachableError


class PostgresqlServer:
    def __init__(self, url: URL, **engine_options: Any) -> None:
        self.engine = create_engine(url, pool_pre_ping=True, **engine_options)
        event.listen(self.engine, "do_connect", _connect)
        event.listen(self.engine, "begin", _begin)
        event.listen(self.engine, "checkin", _forget_deadline)

    def is_absent(self) -> bool:
        return False

    def open(self) -> None:
        with self.engine.connect() as connection:
            encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding != "UTF8":
            raise LedgerError(
                f"The ledger's database is encoded in {encoding}, which does not hold every name. Make one with "
                "`createdb --encoding=UTF8 --template=template0`, and move any rows to it with pg_dump."
            )

    @contextmanager
    def writing(self, durable: bool, seconds: float) -> Iterator[Engine]:
        yield self.engine

    def translate(self, error: BaseException) -> LedgerError | None:
        if isinstance(error, errors.DataCorrupted | errors.IndexCorrupted | errors.UndefinedTable):
            return LedgerDamagedError(error.diag.message_primary)
        # A standby that takes no writes, a transaction that the server has ended, or a right that was withdrawn.
        if isinstance(error, psycopg.InternalError | errors.InsufficientPrivilege):
            return LedgerUnreachableError(f"PostgreSQL refuses: {error.diag.message_primary}.")
        return None

    def close(self) -> None:
        self.engine.dispose()


class _Connection(psycopg.Connection[Any]):
    """The deadline is kept here. A frozen server keeps none, and its kernel goes on answering TCP for it."""

    answer_seconds: float = CONNECT_SECONDS

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(gen, *arguments, **{"timeout": self.answer_seconds} | options)
        except psycopg.OperationalError:
            if self.info.transaction_status != TransactionStatus.ACTIVE or self.broken:
                raise
        with suppress(psycopg.Error):  # or else the query would keep its place in the queue for a lock
            self.cancel_safe(timeout=0.3)
        self.close()
        raise psycopg.OperationalError(
            f"PostgreSQL gave no answer in {self.answer_seconds:g} s. It may be frozen, or a table may be locked."
        )


def _connect(_dialect: object, _record: object, arguments: list[Any], stated: dict[str, Any]) -> _Connection:
    ours: dict[str, Any] = {
        "connect_timeout": CONNECT_SECONDS,
        "tcp_user_timeout": READ_SECONDS * 1000,
        "keepalives_idle": READ_SECONDS,
    }
    stated["client_encoding"] = "UTF8"
    connection = _Connection.connect(*arguments, **ours | stated)
    # A pooler makes up a process ID, and may run each transaction on another server connection.
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    connection.rollback()
    return connection


def _begin(connection: Connection) -> None:
    """Settings last for one transaction, since a pooler refuses start-up options and shares its sessions."""
    options = connection.get_execution_options()
    driver: Any = connection.connection.dbapi_connection
    driver.answer_seconds = seconds = options.get("seconds", READ_SECONDS)
    if options.get("writing"):
        connection.exec_driver_sql(
            # This frees the locks of a process that has frozen or vanished.
            f"SET LOCAL idle_in_transaction_session_timeout = '{2 * seconds:.0f}s'"
            + ("" if options["durable"] else "; SET LOCAL synchronous_commit = off")
        )


def _forget_deadline(driver: _Connection | None, _record: object) -> None:
    if driver:
        driver.answer_seconds = CONNECT_SECONDS
