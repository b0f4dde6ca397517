"""What the watch last found on each scanner. A worker writes it, so that pages and metrics only have to read."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Mapped, Session, mapped_column

from boneage.node.ledger.tables import Base


class Flag(StrEnum):
    NEW = "new"
    UNFAMILIAR = "unfamiliar"
    DRIFTING = "drifting"
    REFUSALS = "refusals"
    DISAGREEMENT = "disagreement"


class Findings(BaseModel):
    scanner: str
    hands: int = Field(description="The latest assessed hands, over which the distances are taken.")
    distance: float | None = Field(description="Distance from the training data, for hands of the same ages and sexes.")
    drift: float | None = Field(description="Distance from this scanner's own earlier hands.")
    refusal_rate: float = Field(description="The share of its latest hand images that the model refused.")
    readings: int = Field(description="Readers' own ages of images that the live model assessed.")
    bias_months: float | None = Field(description="The model's age minus the reader's.")
    mae_months: float | None = Field(description="The mean absolute difference between model and reader.")
    flags: dict[Flag, str] = Field(description="Each with what was seen, and what to do.")


class DriftRow(Base):
    __tablename__ = "scanner_watches"

    scanner: Mapped[str] = mapped_column(primary_key=True)
    accepted_from_id: Mapped[int | None]
    """An administrator has accepted the scanner's look as it was from this image on."""
    findings: Mapped[dict[str, Any]]


def findings(session: Session) -> list[Findings]:
    stored = select(DriftRow.findings).order_by(DriftRow.scanner)
    return [Findings.model_validate(each) for each in session.scalars(stored)]
