"""What can go wrong with the ledger."""

from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from boneage.node.errors import NodeError, TemporaryError

RESTORE = "run `boneage restore BACKUP`, or with no backup `boneage restore --afresh`"


class LedgerError(NodeError):
    """The ledger cannot be used by this program."""


class LedgerUnreachableError(LedgerError, TemporaryError):
    """The database does not answer just now."""


class LedgerMissingError(LedgerError):
    """An empty ledger must not take the place of one that has been used."""


class LedgerDamagedError(LedgerError):
    """What was stored is gone, or cannot be read."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            f"The ledger is damaged: {cause}. Stop the node, move ledger.sqlite* out of data_dir "
            f"(with PostgreSQL, name a new database), and {RESTORE}."
        )
        self.cause = cause


OUTAGES = (OSError, OperationalError, InterfaceError, PoolTimeoutError, LedgerError)
"""What a database that is down or damaged, or a disk that is full, raises. None of it is an image's fault."""
