"""Finding images, newest first, a page at a time."""

from datetime import date
from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from sqlalchemy import ColumnElement, Index, and_, exists, or_, select
from sqlalchemy.orm import Session

from boneage.inference.refusal import Outcome
from boneage.node.ledger.readings import ReadingKind, ReadingRow
from boneage.node.ledger.tables import IS_OPEN, IS_PENDING, DeliveryRow, ImageRow, ObjectRow, ResultRow, Standing

# A search by part of a name has to look at every image. This lets it do so without reading their rows.
_SEARCHED = (ImageRow.patient_name, ImageRow.patient_id, ImageRow.accession_number)
Index("ix_images_worklist", ImageRow.id, *_SEARCHED, "study_date", "scanner", "outcome", "state")
Index("ix_images_scanner", ImageRow.scanner, ImageRow.id)

UNANSWERED = IS_OPEN & (ImageRow.outcome.is_(None) | ImageRow.amendment.is_not(None))
"""A job also stays open while its pictures are drawn, but by then it has its result."""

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


def find(session: Session, search: Search, limit: int) -> list[ImageRow]:
    conditions = [*_matching(session, search.q.strip()), *_filters(search)]
    ids = session.scalars(select(ImageRow.id).where(*conditions).order_by(ImageRow.id.desc()).limit(limit)).all()
    return list(session.scalars(select(ImageRow).where(ImageRow.id.in_(ids)).order_by(ImageRow.id.desc())))


def of_same_child(image: ImageRow) -> ColumnElement[bool]:
    """Images filed under this one's patient or study, itself included."""
    same = [ImageRow.id == image.id]
    if image.study_uid:
        same.append(ImageRow.study_uid == image.study_uid)
    if image.patient_id:
        same.append(and_(ImageRow.patient_id == image.patient_id, ImageRow.issuer == image.issuer))
    return or_(*same)


def _matching(session: Session, text: str) -> list[ColumnElement[bool]]:
    if not text:
        return []
    keys = (ImageRow.patient_id, ImageRow.accession_number, ImageRow.study_uid, ImageRow.sop_instance_uid)
    whole = or_(*(key == text for key in keys))
    if session.scalar(select(exists().where(whole))):
        return [whole]
    sqlite = session.get_bind().dialect.name == "sqlite"
    return [_holding(word, sqlite) for word in text.replace("^", " ").replace(",", " ").split()[:6]]


def _holding(word: str, sqlite: bool) -> ColumnElement[bool]:
    # Only ASCII letters are folded, so a name's others are tried as names are typed.
    spellings = {each.encode().lower(): each for each in (word.lower(), word.upper(), word.title(), word)}.values()
    if sqlite:  # its LIKE ignores case by itself, and lowering each value first takes three times as long
        tries = [(ImageRow.patient_name, each) for each in spellings] + [(key, word) for key in _SEARCHED[1:]]
        return or_(*(key.contains(text, autoescape=True) for key, text in tries))
    # PostgreSQL spends its time lowering, so it does that once a row, and without the locale.
    joined = (ImageRow.patient_name + " " + ImageRow.patient_id + " " + ImageRow.accession_number).collate("C")
    return or_(*(joined.icontains(each, autoescape=True) for each in spellings))


def _filters(search: Search) -> list[ColumnElement[bool]]:
    filters = []
    if search.show:
        filters.append(_showing(search.show))
    elif not search.q.strip():
        filters.append(ImageRow.outcome.is_distinct_from(Outcome.IGNORED))
    if search.scanner:
        filters.append(ImageRow.scanner + "" == search.scanner)  # by the scanner's index, each row would be read
    if search.since:
        filters.append(ImageRow.study_date >= search.since.isoformat())
    if search.until:
        filters.append(ImageRow.study_date.between("0", search.until.isoformat()))
    if search.before:
        filters.append(ImageRow.id < search.before)
    return filters


def _showing(show: Show) -> ColumnElement[bool]:
    # Neither a trial nor a result that was replaced or withdrawn is a child's bone age.
    stands = exists().where(ResultRow.image_id == ImageRow.id, ResultRow.standing == Standing.CURRENT)
    match show:
        case Show.WAITING:
            return ImageRow.id.in_(select(ImageRow.id).where(UNANSWERED))
        case Show.UNDELIVERED:
            owed = select(ResultRow.image_id).join(ObjectRow).join(DeliveryRow)
            return ImageRow.id.in_(owed.where(IS_PENDING))
        case Show.UNREAD:
            read = exists().where(ReadingRow.image_id == ImageRow.id, ReadingRow.kind != ReadingKind.BLIND)
            return and_(ImageRow.outcome == Outcome.ASSESSED, ~read, stands)
        case Show.CORRECTED:
            corrected = select(ReadingRow.image_id).where(ReadingRow.kind == ReadingKind.CORRECTED)
            return and_(ImageRow.id.in_(corrected), stands)
        case Show.IGNORED:
            return ImageRow.outcome == Outcome.IGNORED
    return and_(ImageRow.outcome == Outcome(show.value), stands)
