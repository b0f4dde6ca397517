"""Notices for the administrator."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from boneage.node.ledger.clock import now
from boneage.node.ledger.tables import NoticeRow


def undismissed(session: Session) -> list[NoticeRow]:
    return list(session.scalars(select(NoticeRow).where(NoticeRow.dismissed_at.is_(None)).order_by(NoticeRow.id)))


def dismiss(session: Session, notice_id: int) -> bool:
    still_open = update(NoticeRow).where(NoticeRow.id == notice_id, NoticeRow.dismissed_at.is_(None))
    return session.connection().execute(still_open.values(dismissed_at=now())).rowcount == 1


def add(session: Session, image_id: int | None, message: str) -> None:
    session.add(NoticeRow(image_id=image_id, message=message))
