"""What the console tells of a study. Pages, the API and the CSV all show these values, and no others."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload, undefer

from boneage.node.clinic.result import Result
from boneage.node.console import blind
from boneage.node.console.errors import NotFoundError
from boneage.node.ledger import results, worklist
from boneage.node.ledger.readings import ReadingKind, ReadingRow
from boneage.node.ledger.tables import DeliveryRow, DeliveryState, ImageRow, ObjectRow, ResultRow, Standing
from boneage.node.ledger.worklist import Search
from boneage.node.reports import wording
from boneage.node.runtime.actor import Actor

PAGE_SIZE = 50
_WORST_FIRST = ("failing", "pending", "cancelled", "sent")


class Summary(BaseModel):
    """One received image, and the result that it has now."""

    id: int
    received_at: datetime
    patient_name: str
    patient_id: str
    issuer: str
    birth_date: date | None
    sex: str
    accession_number: str
    study_uid: str
    study_date: date | None
    description: str
    scanner: str
    trial: bool = Field(description="Uploaded to try. Nothing is sent for it.")
    status: Literal["waiting", "assessed", "refused", "ignored", "replaced", "withdrawn"] = Field(
        description="The figures stand only where it is `assessed`."
    )
    reason: str | None
    message: str | None
    hidden: bool = Field(description="You have this child's hand open for blind reading, so the result is left out.")
    result_id: int | None = Field(None, description="Give it back when you accept or correct the result.")
    bone_age_months: float | None = None
    interval_months: tuple[float, float] | None = Field(None, description="The model's 90% interval.")
    mature: bool | None = Field(None, description='The bone age reads "at or above".')
    age_months: float | None = Field(None, description="Chronological age on the study date.")
    sd_score: float | None = None
    verdict: str | None = None
    adult_height_cm: float | None = None
    scale: str | None = None
    model_id: str | None = None
    read_by: str | None = Field(None, description="The reader whose age is reported, if it is not the model's.")
    review: Literal["accepted", "corrected"] | None = None
    delivery: Literal["sent", "cancelled", "pending", "failing"] | None = Field(
        None, description="The worst of its objects."
    )


class Page(BaseModel):
    studies: list[Summary]
    next: int | None = Field(description="Give it as `before` to get the following page.")


class Delivery(BaseModel):
    destination: str
    form: str
    sop_instance_uid: str
    state: DeliveryState
    attempts: int
    last_error: str | None
    sent_at: datetime | None


class Report(BaseModel):
    result_id: int
    issued_at: datetime
    standing: Standing
    author: str | None
    bone_age_months: float | None
    mature: bool
    deliveries: list[Delivery]


class Reading(BaseModel):
    result_id: int
    reader: str
    kind: ReadingKind
    months: float
    at: datetime


class Study(Summary):
    sender: str
    pixels_kept: bool
    repeats_id: int | None = Field(description="For a duplicate, the study that has the result.")
    timings: dict[str, float] = Field(description="Seconds by stage.")
    figures: list[tuple[str, str]] = Field([], description="Labels and values, worded as in the report.")
    dictation: str | None = None
    notes: list[str] = []
    reports: list[Report] = Field([], description="Newest first.")
    readings: list[Reading] = []
    others: list[Summary] = Field([], description="This patient's other images.")


def moment(epoch: float) -> datetime:
    return datetime.fromtimestamp(round(epoch)).astimezone()


def page(actor: Actor, search: Search, size: int = PAGE_SIZE, action: str = "listed") -> Page:
    with actor.node.ledger.reading() as session:
        images = worklist.find(session, search, size + 1)
        summaries = _summaries(session, actor, images[:size])
    if summaries:
        actor.saw(action, detail="studies " + " ".join(str(summary.id) for summary in summaries))
    return Page(studies=summaries, next=summaries[-1].id if len(images) > size else None)


def study(actor: Actor, image_id: int) -> Study:
    with actor.node.ledger.reading() as session:
        image = existing(session, image_id)
        related = select(ImageRow).where(worklist.of_same_child(image), ImageRow.id != image.id, ~ImageRow.trial)
        # An image that came again for another patient shares the study's UID, and nothing else.
        related = related.where(ImageRow.patient_id == image.patient_id)
        others = session.scalars(related.order_by(ImageRow.id.desc()).limit(PAGE_SIZE)).all()
        summary, *other_summaries = _summaries(session, actor, [image, *others])
        found = Study(
            **dict(summary),
            **({} if summary.hidden else _particulars(session, image)),
            sender=image.calling_ae,
            pixels_kept=image.spool_name is not None,
            repeats_id=image.repeats_id,
            timings=image.timings or {},
            others=[other for other in other_summaries if other.status != "ignored"],
        )
    actor.saw("viewed", image_id)
    return found


def existing(session: Session, image_id: int) -> ImageRow:
    if (image := session.get(ImageRow, image_id)) is None:
        raise NotFoundError("There is no such study. An ignored image is forgotten within a day.")
    return image


def _summaries(session: Session, actor: Actor, images: Sequence[ImageRow]) -> list[Summary]:
    ids = [image.id for image in images]
    hidden = blind.hidden_from(session, actor.name)
    stored = select(ResultRow).where(ResultRow.image_id.in_(ids)).options(undefer(ResultRow.document))
    latest = {row.image_id: row for row in session.scalars(stored.order_by(ResultRow.id))}
    sent = select(ObjectRow.result_id, DeliveryRow.state, DeliveryRow.last_error).join(DeliveryRow)
    deliveries = defaultdict(set)
    for result_id, state, error in session.execute(
        sent.where(ObjectRow.result_id.in_([r.id for r in latest.values()]))
    ):
        deliveries[result_id].add("failing" if state is DeliveryState.PENDING and error else state.value)
    # By the age, which stays accepted when a height or a birth date is added.
    accepts = select(ReadingRow.image_id, ReadingRow.months).where(ReadingRow.kind == ReadingKind.ACCEPTED)
    accepted = {tuple(each) for each in session.execute(accepts.where(ReadingRow.image_id.in_(ids)))}

    summaries = []
    for image in images:
        row = latest.get(image.id)
        values = _filing(image, row) | {"hidden": image.id in hidden}
        if row and image.id not in hidden:
            result = results.load(row)
            review = "accepted" if (image.id, row.bone_age_months) in accepted else None
            values |= _figures(result) | {
                "result_id": row.id,
                "review": "corrected" if result.read_by else review,
                "delivery": next((s for s in _WORST_FIRST if s in deliveries[row.id]), None),
            }
        summaries.append(Summary.model_validate(values))
    return summaries


def _filing(image: ImageRow, row: ResultRow | None) -> dict[str, Any]:
    status: str | None = image.outcome
    if image.outcome is None or image.amendment:
        status = "waiting"
    elif row and row.standing not in results.STANDING:
        status = row.standing
    copied = "id patient_name patient_id issuer accession_number study_uid description scanner trial reason message"
    return {name: getattr(image, name) for name in copied.split()} | {
        "received_at": moment(image.received_at),
        "birth_date": _day((row or image).birth_date),
        "sex": (row or image).sex,
        "study_date": _day(image.study_date),
        "status": str(status),
    }


def _day(stored: str) -> date | None:
    return date.fromisoformat(stored) if stored else None


def _figures(result: Result) -> dict[str, Any]:
    copied = ("bone_age_months", "interval_months", "mature", "age_months", "scale", "read_by")
    return {name: getattr(result, name) for name in copied} | {
        "sd_score": result.maturity and result.maturity.sd_score,
        "verdict": result.maturity and result.maturity.verdict,
        "adult_height_cm": result.adult_height and result.adult_height.cm,
        "model_id": result.assessment and result.assessment.model_id,
    }


def _particulars(session: Session, image: ImageRow) -> dict[str, Any]:
    with_deliveries = selectinload(ResultRow.objects).selectinload(ObjectRow.deliveries)
    query = (
        select(ResultRow).where(ResultRow.image_id == image.id).options(with_deliveries, undefer(ResultRow.document))
    )
    rows = session.scalars(query.order_by(ResultRow.id.desc())).all()
    if not rows:
        return {}
    result = results.load(rows[0])
    readings = session.scalars(select(ReadingRow).where(ReadingRow.image_id == image.id).order_by(ReadingRow.id.desc()))
    return {
        "figures": wording.figures(result),
        "dictation": wording.dictation(result),
        "notes": wording.notes(result),
        "reports": [_report(row) for row in rows],
        "readings": [
            Reading(result_id=r.result_id, reader=r.reader, kind=r.kind, months=r.months, at=moment(r.created_at))
            for r in readings
        ],
    }


def _report(row: ResultRow) -> Report:
    return Report(
        result_id=row.id,
        issued_at=moment(row.created_at),
        standing=row.standing,
        author=row.author,
        bone_age_months=row.bone_age_months,
        mature=results.load(row).mature,
        deliveries=[
            Delivery(
                destination=delivery.destination,
                form=stored.form,
                sop_instance_uid=stored.sop_instance_uid,
                state=delivery.state,
                attempts=delivery.attempts,
                last_error=delivery.last_error,
                sent_at=moment(delivery.sent_at) if delivery.sent_at else None,
            )
            for stored in row.objects
            for delivery in stored.deliveries
        ],
    )
