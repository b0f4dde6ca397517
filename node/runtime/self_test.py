"""Whether an image could be kept just now. `boneage check`, /health and the listener's heartbeat all ask here."""

from boneage.node.ledger import OUTAGES, LedgerError, integrity
from boneage.node.runtime.logs import describe
from boneage.node.runtime.node import Node


def spool_problems(node: Node) -> list[str]:
    folder = node.spool.folder
    try:
        if not node.make_room():
            return [
                f"{node.spool.free_bytes() >> 20} MB is free in {folder}, under listener.min_free_mb "
                f"({node.settings.listener.min_free_mb}), so images are turned away. "
                "Make room, or lower retention.keep_days."
            ]
        node.spool.write_and_read()
    except OSError as error:
        return [
            f"Cannot write to {error.filename or folder}: {error.strerror}. "
            "Check its owner, how it is mounted, and its free space and inodes."
        ]
    return []


def ledger_problems(node: Node) -> list[str]:
    try:
        integrity.write_and_read(node.ledger)
    except OUTAGES as error:
        return [ledger_fault(error)]
    return []


def ledger_fault(error: Exception) -> str:
    return str(error) if isinstance(error, LedgerError) else f"The ledger cannot be used ({describe(error)})."
