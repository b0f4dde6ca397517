"""Which readers' ages have left the node for training, and the key to the exports' pseudonyms."""

import secrets
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from boneage.inference.assessment import Assessment
from boneage.inference.refusal import Outcome
from boneage.node.ledger import studies
from boneage.node.ledger.clock import now
from boneage.node.ledger.database import lock
from boneage.node.ledger.labels import IN_STUDY, SPLIT_GROUP
from boneage.node.ledger.tables import Base, ImageRow, StudyRow


class ExportedAgeRow(Base):
    __tablename__ = "exported_ages"

    image_id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[float] = mapped_column(default=now())
    """Of the first export that held it."""


class SecretRow(Base):
    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[bytes]


def pseudonym_key(session: Session) -> bytes:
    """Made once, so that a child has one pseudonym in every export."""
    lock(session, "exports")
    row = session.get(SecretRow, "pseudonyms") or SecretRow(name="pseudonyms", value=secrets.token_bytes(32))
    session.add(row)
    return row.value


def record(session: Session, image_ids: Collection[int]) -> None:
    lock(session, "exports")
    known = set(session.scalars(select(ExportedAgeRow.image_id)))
    session.add_all(ExportedAgeRow(image_id=image_id) for image_id in image_ids if image_id not in known)


def children_exported(session: Session, before: float) -> set[str]:
    exported = select(SPLIT_GROUP).join(ExportedAgeRow, ExportedAgeRow.image_id == ImageRow.id)
    return set(session.scalars(exported.where(ExportedAgeRow.at <= before)))


class KeptHand(NamedTuple):
    image_id: int
    study_id: int
    spool_name: str
    scanner: str
    sex: str
    child: str


def kept_hands(session: Session, scanners: Collection[str] | None) -> list[KeptHand]:
    """The images that the model gave an age, and whose pixels the node still has."""
    query = select(ImageRow.id, ImageRow.study_id, ImageRow.spool_name, ImageRow.scanner, StudyRow.sex, SPLIT_GROUP)
    query = query.join(StudyRow, IN_STUDY).where(ImageRow.spool_name.is_not(None), ImageRow.outcome == Outcome.ASSESSED)
    query = query.where(~ImageRow.trial, *([] if scanners is None else [ImageRow.scanner.in_(scanners)]))
    return [KeptHand._make(row) for row in session.execute(query)]


def assessment(session: Session, image_id: int) -> Assessment | None:
    stored = session.scalar(select(ImageRow.assessment).where(ImageRow.id == image_id))
    return studies.ASSESSMENT.validate_python(stored) if stored else None
