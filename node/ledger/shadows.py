"""The shadow model's queue, and its answers beside the live model's. No report is ever made from them."""

from collections.abc import Collection

from sqlalchemy import ForeignKey, delete, func, select, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from boneage.node.ledger.clock import now
from boneage.node.ledger.database import lock
from boneage.node.ledger.models import ModelRow
from boneage.node.ledger.tables import Base, _partial


class ShadowRow(Base):
    __tablename__ = "shadow_runs"
    __table_args__ = (_partial("ix_shadow_runs_waiting", "model_id", "image_id", "due_at", where="due_at IS NOT NULL"),)

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"), primary_key=True)
    image_id: Mapped[int] = mapped_column(primary_key=True)
    due_at: Mapped[float | None] = mapped_column(default=0.0)
    """The end of a worker's lease, and None once the run is over."""
    attempts: Mapped[int] = mapped_column(default=0)
    live_model_id: Mapped[str | None]
    """None until there is an answer."""
    sex: Mapped[str] = mapped_column(default="")
    months: Mapped[float | None]
    live_months: Mapped[float | None]
    """None where that model gave no age."""


_WAITING = ShadowRow.due_at.is_not(None)
_SHADOWING = select(ModelRow.id).where(ModelRow.shadowing)


def follow(session: Session, image_id: int) -> None:
    """Queue an image that has just got a result, if a model shadows."""
    if model_id := session.connection().scalar(_SHADOWING):
        enqueue(session, model_id, [image_id])


def enqueue(session: Session, model_id: str, image_ids: Collection[int]) -> None:
    lock(session, "shadow")
    for image_id in image_ids:
        session.merge(ShadowRow(model_id=model_id, image_id=image_id, due_at=0.0, attempts=0))


def any_due(session: Session, model_id: str) -> bool:
    due = select(ShadowRow.image_id).where(ShadowRow.model_id == model_id, _WAITING, ShadowRow.due_at <= now())
    return session.scalar(due.limit(1)) is not None


def claim(session: Session, model_id: str, lease_seconds: float) -> ShadowRow | None:
    """The newest first."""
    lock(session, "shadow")
    due = select(ShadowRow).where(ShadowRow.model_id == model_id, _WAITING, ShadowRow.due_at <= now())
    if run := session.scalar(due.order_by(ShadowRow.image_id.desc()).limit(1)):
        run.attempts, run.due_at = run.attempts + 1, now() + lease_seconds
    return run


def finish(session: Session, run: ShadowRow, **answers: object) -> None:
    """Unless the image was queued again meanwhile, as after a change of sex."""
    same = (ShadowRow.model_id == run.model_id, ShadowRow.image_id == run.image_id, ShadowRow.attempts == run.attempts)
    session.connection().execute(update(ShadowRow).where(*same).values(due_at=None, **answers))


def waiting(session: Session, model_id: str) -> int:
    return session.scalar(select(func.count()).where(ShadowRow.model_id == model_id, _WAITING)) or 0


def stop(session: Session) -> None:
    """No model shadows any more. The answers so far stay."""
    lock(session, "shadow")
    session.connection().execute(update(ModelRow).values(shadowing=False))
    session.connection().execute(delete(ShadowRow).where(_WAITING))
