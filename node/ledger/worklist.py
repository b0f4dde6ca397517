"""Finding studies, newest first, a page at a time."""

from datetime import date
from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from sqlalchemy import ColumnElement, Index, exists, or_, select
from sqlalchemy.orm import Session

from boneage.node.ledger import studies
from boneage.node.ledger.tables import (
    IS_OPEN,
    IS_PENDING,
    DeliveryRow,
    ImageRow,
    ObjectRow,
    ResultRow,
    Review,
    StudyRow,
    StudyStatus,
)

Index("ix_images_scanner", ImageRow.scanner, ImageRow.id)

UNANSWERED = IS_OPEN & (ImageRow.outcome.is_(None) | ImageRow.assess_as.is_not(None))
"""A job also stays open while its pictures are drawn, but by then it has its finding."""

LARGEST_ID = 2**63 - 1
PRINTABLE = r"^[^\x00-\x1f]*$"


def _spelt_date(value: object) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError("Write the date as 2016-02-29, or as 20160229") from None


Day = Annotated[date, BeforeValidator(_spelt_date)]
"""Pydantic alone would take a DICOM date, or a 0, for seconds since 1970."""


class Show(StrEnum):
    ASSESSED = "assessed"
    REFUSED = "refused"
    WAITING = "waiting"
    UNDELIVERED = "undelivered"
    UNREAD = "unread"
    CORRECTED = "corrected"
    WITHDRAWN = "withdrawn"
    IGNORED = "ignored"


class Search(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter would otherwise return every study

    q: str = Field(
        "",
        max_length=200,
        pattern=r"^[^\x00]*$",
        description="A whole patient ID, accession number or UID; failing that, parts of a name, ID or number.",
    )
    show: Show | None = Field(None, description="By default all but ignored images, unless `q` is given.")
    scanner: str = Field("", max_length=500, pattern=PRINTABLE, description="A scanner's name.")
    since: Day | None = Field(None, description="The earliest study date.")
    until: Day | None = Field(None, description="The latest study date.")
    before: int | None = Field(None, ge=1, le=LARGEST_ID, description="The `next` of the previous page.")


def find(session: Session, search: Search, limit: int) -> list[StudyRow]:
    conditions = [*_matching(session, search.q.strip()), *_filters(search)]
    return list(session.scalars(select(StudyRow).where(*conditions).order_by(StudyRow.id.desc()).limit(limit)))


def _matching(session: Session, text: str) -> list[ColumnElement[bool]]:
    if not text:
        return []
    keys = (StudyRow.patient_id, StudyRow.accession_number, StudyRow.study_uid)
    of_image = session.scalars(select(ImageRow.study_id).where(ImageRow.sop_instance_uid == text).limit(100)).all()
    whole = or_(StudyRow.id.in_(of_image), *(key == text for key in keys))
    if session.scalar(select(exists().where(whole))):
        return [whole]
    words = studies.searchable(text).replace("^", " ").replace(",", " ").split()[:6] or [text]
    return [StudyRow.search_text.contains(word, autoescape=True) for word in words]


def _filters(search: Search) -> list[ColumnElement[bool]]:
    filters = []
    if search.show:
        filters.append(_showing(search.show))
    elif not search.q.strip():
        filters.append(StudyRow.status != StudyStatus.IGNORED)
    if search.scanner:
        filters.append(StudyRow.scanner == search.scanner)
    if search.since:
        filters.append(StudyRow.study_date >= search.since.isoformat())
    if search.until:
        filters.append(StudyRow.study_date.between("0", search.until.isoformat()))
    if search.before:
        filters.append(StudyRow.id < search.before)
    return filters


def _showing(show: Show) -> ColumnElement[bool]:
    assessed = (StudyRow.status == StudyStatus.ASSESSED) & ~StudyRow.trial
    match show:
        case Show.UNDELIVERED:
            return StudyRow.id.in_(select(ResultRow.study_id).join(ObjectRow).join(DeliveryRow).where(IS_PENDING))
        case Show.UNREAD:
            return assessed & (StudyRow.review.is_(None) | StudyRow.asked_of.is_not(None))
        case Show.CORRECTED:
            return assessed & (StudyRow.review == Review.CORRECTED)
        case Show.WAITING | Show.IGNORED:
            return StudyRow.status == StudyStatus(show.value)
    return (StudyRow.status == StudyStatus(show.value)) & ~StudyRow.trial
