"""Tests of the database itself."""

import secrets

from sqlalchemy import JSON, func, select, text

from boneage.node.ledger import processes
from boneage.node.ledger.database import Ledger
from boneage.node.ledger.errors import LedgerDamagedError
from boneage.node.ledger.processes import ProcessRow
from boneage.node.ledger.schema import all_tables


def write_and_read(ledger: Ledger) -> None:
    """Commit a row as an image's is committed, and read it back. Raises one of `OUTAGES`."""
    name = f"self-test:{secrets.token_hex(8)}"
    with ledger.writing() as session:
        if not ledger.embedded:  # the lock that any write takes, so that a single locked table is noticed
            tables = ", ".join(f'"{table.name}"' for table in all_tables())
            session.execute(text(f"LOCK TABLE {tables} IN ROW EXCLUSIVE MODE"))
        session.add(ProcessRow(name=name, role="self-test", seen_at=0))
    with ledger.writing(durable=False) as session:
        if session.get(ProcessRow, name) is None:
            raise LedgerDamagedError("a row that was just committed is not there")
        processes.leave(session, name)


def scan(ledger: Ledger) -> None:
    """Read every page of a SQLite ledger, and raise `LedgerDamagedError`. PostgreSQL has pg_amcheck for this."""
    if not ledger.embedded:
        return
    with ledger.snapshot() as session:
        if (verdict := session.scalar(text("PRAGMA quick_check(1)"))) != "ok":
            raise LedgerDamagedError(verdict.splitlines()[-1])
        for column in (each for table in all_tables() for each in table.columns if isinstance(each.type, JSON)):
            if count := session.scalar(select(func.count()).where(column.is_not(None), func.json_valid(column) == 0)):
                raise LedgerDamagedError(f"{count} values of {column} cannot be read")
