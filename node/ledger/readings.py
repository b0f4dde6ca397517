"""Readers' own bone ages, and how much of the model's each reader had seen."""

from enum import StrEnum

from sqlalchemy import ForeignKey, select
from sqlalchemy.orm import Mapped, Session, mapped_column, relationship

from boneage.node.ledger.clock import now
from boneage.node.ledger.tables import Base, ImageRow, ResultRow, by_value


class ReadingKind(StrEnum):
    ACCEPTED = "accepted"
    """The reported age itself, so no evidence about the model."""
    CORRECTED = "corrected"
    BLIND = "blind"


class ReadingRow(Base):
    __tablename__ = "readings"

    id: Mapped[int] = mapped_column(primary_key=True)
    image_id: Mapped[int] = mapped_column(ForeignKey("images.id"), index=True)
    result_id: Mapped[int] = mapped_column(ForeignKey("results.id"))
    """The result that was accepted, read blind or issued by the correction. The age was read for its sex."""
    reader: Mapped[str]
    kind: Mapped[ReadingKind] = mapped_column(by_value(ReadingKind))
    months: Mapped[float]
    created_at: Mapped[float] = mapped_column(default=now())
    retracted_at: Mapped[float | None]
    """Its reader took it back as a slip."""


class BlindDrawRow(Base):
    """A hand given to a reader to read blind."""

    __tablename__ = "blind_draws"

    reader: Mapped[str] = mapped_column(primary_key=True)
    image_id: Mapped[int] = mapped_column(ForeignKey("images.id"), primary_key=True)
    result_id: Mapped[int] = mapped_column(ForeignKey("results.id"))
    ticket: Mapped[str]
    """Stands for the image in pages and the API, where its id would lead to its result."""
    closed_at: Mapped[float | None]

    image: Mapped[ImageRow] = relationship(lazy="joined")


def add_once(session: Session, result: ResultRow, reader: str, kind: ReadingKind) -> bool:
    """Keep the result's age as this reader's. False if her last word on the image was the same already."""
    hers = select(ReadingRow.kind, ReadingRow.months, ResultRow.sex).join(
        ResultRow, ResultRow.id == ReadingRow.result_id
    )
    hers = hers.where(ReadingRow.image_id == result.image_id, ReadingRow.reader == reader)
    last = session.execute(hers.order_by(ReadingRow.id.desc()).limit(1)).first()
    if last and tuple(last) == (kind, result.bone_age_months, result.sex):
        return False
    reading = {"image_id": result.image_id, "result_id": result.id, "months": result.bone_age_months}
    session.add(ReadingRow(reader=reader, kind=kind, **reading))
    return True
