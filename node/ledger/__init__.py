"""The ledger: the one true record of every image, result and delivery."""

from boneage.node.ledger.database import Ledger, LedgerError

__all__ = ["Ledger", "LedgerError"]
