"""How the node is doing: its queue, its destinations, its scanners, and what awaits an administrator."""

from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import select

from boneage.node.console.errors import NotFoundError, must_administer
from boneage.node.console.studies import moment
from boneage.node.ledger import drift, scanners
from boneage.node.ledger import notices as stored_notices
from boneage.node.ledger.drift import Findings
from boneage.node.ledger.scanners import ScannerFigures
from boneage.node.ledger.tables import IS_PENDING, DeliveryRow, NoticeRow
from boneage.node.runtime import monitoring
from boneage.node.runtime.actor import Actor
from boneage.node.runtime.monitoring import Backlog

_NOTICES_SHOWN = 20


class Destination(BaseModel):
    name: str
    undelivered: Backlog
    last_error: str | None


class Process(BaseModel):
    role: str
    detail: str


class Overview(BaseModel):
    problems: list[str]
    warnings: list[str]
    live: Backlog = Field(description="Images in the queue.")
    backfill: Backlog
    processes: list[Process]
    destinations: list[Destination]
    scanners: list[ScannerFigures] = Field(description=f"Over each one's latest {scanners.LATEST_IMAGES} images.")
    watch: list[Findings] = Field(description="How the model fares on each scanner, as of the last minute.")


class Notice(BaseModel):
    id: int
    at: datetime
    study_id: int | None
    message: str


def overview(actor: Actor) -> Overview:
    status = monitoring.status(actor.node)
    health = monitoring.judge(actor.node, status)
    errors = select(DeliveryRow.last_error).where(IS_PENDING, DeliveryRow.last_error.is_not(None)).limit(1)
    with actor.node.ledger.reading() as session:
        return Overview(
            problems=health.problems,
            warnings=health.warnings,
            live=status.live,
            backfill=status.backfill,
            processes=[Process(role=process.role, detail=process.detail) for process in status.processes],
            destinations=[
                Destination(
                    name=name,
                    undelivered=owed,
                    last_error=session.scalar(errors.where(DeliveryRow.destination == name)),
                )
                for name, owed in status.undelivered.items()
            ],
            scanners=scanners.figures(session),
            watch=drift.findings(session),
        )


def scanner_names(actor: Actor) -> list[str]:
    with actor.node.ledger.reading() as session:
        return scanners.names(session)


def notices(actor: Actor) -> list[Notice]:
    """The oldest that are still open. Readers have none."""
    if not actor.administrator:
        return []
    with actor.node.ledger.reading() as session:
        rows = stored_notices.undismissed(session)[:_NOTICES_SHOWN]
    return [Notice(id=row.id, at=moment(row.created_at), study_id=row.image_id, message=row.message) for row in rows]


def dismiss(actor: Actor, notice_id: int) -> None:
    must_administer(actor)
    with actor.node.ledger.writing() as session:
        if not stored_notices.dismiss(session, notice_id):
            raise NotFoundError("There is no such notice, or it has been dealt with.")
        notice = session.get_one(NoticeRow, notice_id)
        actor.did(session, "dismissed notice", notice.image_id, notice.message)
