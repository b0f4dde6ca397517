"""A process's regular sign of life in the ledger, which also says what ails it and renews its leases."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import StrEnum

from boneage.node.errors import NodeError, TemporaryError
from boneage.node.ledger import OUTAGES, Session, clock_steps, processes
from boneage.node.ledger.database import lock
from boneage.node.ledger.processes import ProcessRow
from boneage.node.runtime import certificates, self_test
from boneage.node.runtime.logs import describe
from boneage.node.runtime.node import Node

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 5


class Role(StrEnum):
    LISTENER = "listener"
    WORKER = "worker"
    SENDER = "sender"


_TLS_SECTIONS = {Role.LISTENER: ("listener",), Role.WORKER: (), Role.SENDER: ("destinations",)}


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


def others(session: Session, node: Node, role: Role) -> int:
    """How many other processes are at work in this role."""
    return sum(row.role == role and row.name != node.name for row in _running(session, node))


@contextmanager
def heartbeat(
    node: Node, role: Role, detail: Callable[[], str], renew: Callable[[Session], None] | None = None
) -> Iterator[None]:
    """Raises `NodeError` if a running process gives one of our destinations another address."""
    # Read once, as the process itself has: a renewed file is of no use until a restart.
    fixed = {
        "role": role,
        "destinations": node.destination_addresses,
        "certificates": certificates.expiries(node.settings, *_TLS_SECTIONS[role]),
    }
    started_at, lease_seconds = time.monotonic(), node.settings.ledger.lease_seconds

    def beat() -> None:
        problems = own_problems(node) + (self_test.spool_problems(node) if role is Role.LISTENER else [])
        with node.ledger.writing(durable=False) as session:
            clock_steps.note_time(session)
            processes.beat(
                session, node.name, detail=detail(), problems=problems, warnings=node.notifier.warnings(), **fixed
            )
            # This process has taken the place of any that fell silent before it started.
            processes.forget(session, role, max(time.monotonic() - started_at, lease_seconds))
            if renew:
                renew(session)

    join(node, lambda session: processes.beat(session, node.name, detail=detail(), **fixed))
    try:
        with repeating(beat, min(lease_seconds / 4, _LONGEST_PAUSE_SECONDS), "heartbeat"):
            yield
    finally:
        with suppress(*OUTAGES), node.ledger.writing(durable=False) as session:
            processes.leave(session, node.name)


@contextmanager
def recording_failed_start(node: Node, role: Role) -> Iterator[None]:
    """So that /health can say what a process that keeps restarting waits for."""
    try:
        yield
    except TemporaryError as error:
        with suppress(*OUTAGES), node.ledger.writing(durable=False) as session:
            processes.record_failed_start(session, node.name, role, str(error))
        raise


def own_problems(node: Node) -> list[str]:
    """What only this process has met."""
    return [node.ledger.damage] if node.ledger.damage else node.admissions.problems()


def join(node: Node, register: Callable[[Session], None] = lambda _: None) -> None:
    """Return once no running process gives one of our destinations another address.

    One that was killed seems to run until its lease ends, so the refusal waits for its next heartbeat.
    """
    first_seen: dict[str, float] = {}
    while True:
        try:
            with node.ledger.writing(durable=False) as session:
                lock(session, "processes")
                rivals = {
                    row: why for row in _running(session, node) if (why := disputes(node.destination_addresses, [row]))
                }
                if not rivals:
                    return register(session)
        except OUTAGES as error:
            raise TemporaryError(self_test.ledger_fault(error)) from None
        for row, why in rivals.items():
            if first_seen.setdefault(row.name, row.seen_at) != row.seen_at:
                raise NodeError(why[0])
        time.sleep(0.2)


def disputes(addresses: Mapping[str, str], rows: Iterable[ProcessRow]) -> list[str]:
    """Reports wait under a destination's name, so two addresses for it would each get some of them."""
    return [
        f"Destination {name} is {address} here, but {row.destinations[name]} for the {row.role} that runs as "
        f"{row.host_and_pid}. A test node needs a data_dir and a ledger of its own. If the destination has "
        "moved, stop every process first."
        for row in rows
        for name, address in addresses.items()
        if row.destinations.get(name, address) != address
    ]


def _running(session: Session, node: Node) -> list[ProcessRow]:
    return processes.running(session, node.settings.ledger.lease_seconds)
