"""The audit trail: who saw and changed what. Rows are only ever added."""

from sqlalchemy import Index, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from boneage.node.ledger.clock import now
from boneage.node.ledger.tables import Base

_ONE_VIEWING_SECONDS = 300


class AuditRow(Base):
    __tablename__ = "audit"
    __table_args__ = (Index("ix_audit_actor", "actor", "id"), Index("ix_audit_image_id", "image_id", "id"))

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[float] = mapped_column(default=now())
    actor: Mapped[str]
    address: Mapped[str] = mapped_column(default="")
    action: Mapped[str]
    image_id: Mapped[int | None]
    """No foreign key: the trail outlives an ignored image's row."""
    detail: Mapped[str] = mapped_column(default="")
    """It may hold patient data: show it, but never log it."""


def record(
    session: Session, actor: str, action: str, image_id: int | None = None, detail: str = "", address: str = ""
) -> None:
    """In the transaction that does the deed, so that neither stands without the other."""
    session.add(AuditRow(actor=actor, action=action, image_id=image_id, detail=detail, address=address))


def just_recorded(session: Session, actor: str, action: str, image_id: int | None, detail: str, address: str) -> bool:
    """Whether this repeats one of the actor's last few entries, as when a page refreshes itself."""
    latest = (
        select(AuditRow.action, AuditRow.image_id, AuditRow.detail, AuditRow.address, now() - AuditRow.at)
        .where(AuditRow.actor == actor)
        .order_by(AuditRow.id.desc())
        .limit(4)
    )
    deed = [action, image_id, detail, address]
    return any(entry == deed and age < _ONE_VIEWING_SECONDS for *entry, age in session.execute(latest))


def entries(
    session: Session, limit: int, actor: str = "", image_id: int | None = None, before: int | None = None
) -> list[AuditRow]:
    """Newest first."""
    query = select(AuditRow).order_by(AuditRow.id.desc()).limit(limit)
    if actor:
        query = query.where(AuditRow.actor == actor)
    if image_id:
        query = query.where(AuditRow.image_id == image_id)
    if before:
        query = query.where(AuditRow.id < before)
    return list(session.scalars(query))
