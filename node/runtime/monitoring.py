"""The node's state, read from the ledger, so that any process can report on all of them. It names no patient."""

from dataclasses import asdict, dataclass, field
from typing import Any

from sqlalchemy import func, select

from boneage.node.ledger import OUTAGES
from boneage.node.ledger.clock import now
from boneage.node.ledger.processes import ProcessRow
from boneage.node.ledger.tables import (
    IS_OPEN,
    IS_PENDING,
    LIVE,
    DeliveryRow,
    ImageRow,
    NoticeRow,
    TallyRow,
)
from boneage.node.runtime.heartbeat import Role, is_alive
from boneage.node.runtime.node import Node

_LATE_SECONDS = 900


@dataclass(frozen=True)
class Backlog:
    count: int = 0
    oldest_seconds: float = 0.0


@dataclass(frozen=True)
class Status:
    live: Backlog
    backfill: Backlog
    idle_seconds: float | None
    """Since a recent job was last finished."""
    undelivered: dict[str, Backlog]
    """By destination, with those that are no longer configured."""
    processes: list[ProcessRow]
    outcomes: dict[tuple[str, str], int]
    """By outcome and reason, since the ledger began."""
    notices: int
    free_bytes: int


@dataclass(frozen=True)
class Health:
    problems: list[str]
    warnings: list[str] = field(default_factory=list)
    """What needs a person, but not a restart."""
    waiting_jobs: int | None = None
    oldest_waiting_seconds: float | None = None
    undelivered_objects: int | None = None

    @property
    def ok(self) -> bool:
        return not self.problems

    def as_json(self) -> dict[str, Any]:
        return {"status": "ok" if self.ok else "failing"} | asdict(self)


def status(node: Node) -> Status:
    with node.ledger.reading() as session:
        queues = select(ImageRow.priority == LIVE, func.count(), now() - func.min(ImageRow.queued_at)).where(IS_OPEN)
        waiting = {bool(live): Backlog(n, age) for live, n, age in session.execute(queues.group_by(ImageRow.priority))}
        owed = select(DeliveryRow.destination, func.count(), now() - func.min(DeliveryRow.created_at)).where(IS_PENDING)
        undelivered = {
            name: Backlog(n, age) for name, n, age in session.execute(owed.group_by(DeliveryRow.destination))
        }
        return Status(
            live=waiting.get(True, Backlog()),
            backfill=waiting.get(False, Backlog()),
            idle_seconds=session.scalar(select(now() - func.max(TallyRow.counted_at))),
            undelivered={destination.name: Backlog() for destination in node.settings.destinations} | undelivered,
            processes=list(session.scalars(select(ProcessRow).where(is_alive(node)).order_by(ProcessRow.role))),
            outcomes={(row.outcome, row.reason): row.images for row in session.scalars(select(TallyRow))},
            notices=session.scalar(select(func.count()).where(NoticeRow.dismissed_at.is_(None))) or 0,
            free_bytes=node.spool.free_bytes(),
        )


def health(node: Node, role: Role | None = None) -> Health:
    """Of the whole node, or only of what this process answers for in its `role`."""
    try:
        return judge(node, status(node), role)
    except OUTAGES:
        return Health(["The ledger or the spool cannot be reached."])


def judge(node: Node, state: Status, role: Role | None = None) -> Health:
    running = {process.role for process in state.processes if role is None or process.name == node.name}
    problems = [f"No {each} is running." for each in ([role] if role else Role) if each not in running]
    oldest = max(state.live.oldest_seconds, state.backfill.oldest_seconds)
    # Health means progress: a long queue that moves is no fault, and a short one that stands still is.
    stalled = min(oldest, oldest if state.idle_seconds is None else state.idle_seconds)
    if role in (None, Role.WORKER) and stalled > node.settings.worker.timeout_seconds:
        problems.append(f"Jobs are waiting, and none has been finished for {stalled:.0f} s.")
    if role in (None, Role.LISTENER) and state.free_bytes < node.settings.listener.min_free_mb << 20:
        problems.append(f"Only {state.free_bytes >> 20} MB of disk is free, so images are being turned away.")
    warnings = [
        f"{backlog.count} objects are undelivered to {name}, the oldest for {backlog.oldest_seconds / 60:.0f} minutes."
        for name, backlog in state.undelivered.items()
        if backlog.oldest_seconds > _LATE_SECONDS
    ]
    if state.live.oldest_seconds > _LATE_SECONDS:
        warnings.append(f"An image has waited for {state.live.oldest_seconds / 60:.0f} minutes.")
    if state.notices:
        warnings.append(f"Notices that await an administrator: {state.notices}.")
    undelivered = sum(backlog.count for backlog in state.undelivered.values())
    return Health(problems, warnings, state.live.count + state.backfill.count, round(oldest, 1), undelivered)
