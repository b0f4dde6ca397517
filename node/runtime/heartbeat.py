"""A process's regular sign of life in the ledger, which also renews its leases."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from boneage.node.ledger import OUTAGES
from boneage.node.ledger.clock import now
from boneage.node.ledger.processes import ProcessRow
from boneage.node.runtime.logs import describe
from boneage.node.runtime.node import Node

log = logging.getLogger(__name__)


class Role(StrEnum):
    LISTENER = "listener"
    WORKER = "worker"
    SENDER = "sender"


@contextmanager
def repeating(action: Callable[[], object], seconds: float, name: str) -> Iterator[None]:
    """Call `action` on a thread, at once and then after each pause, whatever it raises."""
    done = threading.Event()

    def repeat() -> None:
        failing = False
        while not done.is_set():
            try:
                action()
                failing = False
            except Exception as error:
                if not failing:
                    log.warning("The %s failed: %s", name, describe(error), exc_info=not isinstance(error, OUTAGES))
                failing = True
            done.wait(seconds)

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(5)


def is_alive(node: Node) -> ColumnElement[bool]:
    return ProcessRow.seen_at > now() - node.settings.ledger.lease_seconds


def others(session: Session, node: Node, role: Role) -> int:
    """How many other processes are at work in this role."""
    peers = select(func.count()).where(ProcessRow.role == role, ProcessRow.name != node.name, is_alive(node))
    return session.scalar(peers) or 0


@contextmanager
def heartbeat(
    node: Node, role: Role, detail: Callable[[], str], renew: Callable[[Session], None] | None = None
) -> Iterator[None]:
    mine = ProcessRow.name == node.name

    def beat() -> None:
        with node.ledger.writing(durable=False) as session:
            seen = update(ProcessRow).where(mine).values(seen_at=now(), detail=detail())
            if not session.connection().execute(seen).rowcount:
                session.add(ProcessRow(name=node.name, role=role, detail=detail()))
            if renew:
                renew(session)

    try:
        with repeating(beat, node.settings.ledger.lease_seconds / 4, "heartbeat"):
            yield
    finally:
        with suppress(*OUTAGES), node.ledger.writing(durable=False) as session:
            session.execute(delete(ProcessRow).where(mine))
