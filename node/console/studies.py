"""What the console tells of a study. Pages, the API and the CSV all show these values, and no others."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from boneage.node.clinic.result import Result
from boneage.node.console.errors import NotFoundError
from boneage.node.ledger import studies as stored
from boneage.node.ledger import worklist
from boneage.node.ledger.readings import ReadingKind, ReadingRow
from boneage.node.ledger.tables import DeliveryState, ImageRow, ResultRow, Standing, StudyRow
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
        found = worklist.find(session, search, size + 1)
        summaries = _summaries(session, found[:size])
    if summaries:
        actor.saw(action, listed=[summary.id for summary in summaries])
    return Page(studies=summaries, next=summaries[-1].id if len(found) > size else None)


def study(actor: Actor, number: int) -> Study:
    with actor.node.ledger.reading() as session:
        row = existing(session, number)
        image = shown_image(session, row)
        summary, *others = _summaries(session, [row, *stored.with_same_id(session, row)[-PAGE_SIZE:]])
        found = Study(
            **dict(summary),
            **_particulars(session, row),
            sender=image.calling_ae,
            pixels_kept=image.spool_name is not None,
            repeats_id=image.repeats_id,
            timings=image.timings or {},
            others=[other for other in others if other.status != "ignored"],
        )
    actor.saw("viewed", row.id, listed=[other.id for other in found.others])
    return found


def existing(session: Session, number: int) -> StudyRow:
    if (row := stored.find(session, number)) is None:
        raise NotFoundError("There is no such study. An ignored image is forgotten within a day.")
    return row


def shown_image(session: Session, row: StudyRow) -> ImageRow:
    report = stored.report(session, row.id)
    return report.image if report else stored.images(session, row.id)[0]


def _summaries(session: Session, rows: Sequence[StudyRow]) -> list[Summary]:
    summaries = []
    for row in rows:
        copied = "id patient_name patient_id issuer accession_number study_uid description scanner trial sex status"
        values = {name: getattr(row, name) for name in copied.split()} | {"hidden": False, "review": row.review}
        values |= {"received_at": moment(row.received_at), "birth_date": _day(row.birth_date)}
        image = shown_image(session, row)
        values |= {"study_date": _day(row.study_date), "reason": image.reason, "message": image.message}
        if report := stored.report(session, row.id):
            result = stored.result_of(report)
            refusal = result.refusal if result.bone_age_months is None else None
            states = {
                "failing" if each.state is DeliveryState.PENDING and each.last_error else each.state.value
                for stored_object in report.objects
                for each in stored_object.deliveries
            }
            values |= _figures(result) | {"result_id": report.id}
            values |= {"reason": refusal and refusal.reason, "message": refusal and refusal.message}
            values |= {"delivery": next((state for state in _WORST_FIRST if state in states), None)}
        summaries.append(Summary.model_validate(values))
    return summaries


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


def _particulars(session: Session, study: StudyRow) -> dict[str, Any]:
    if (report := stored.report(session, study.id)) is None:
        return {}
    rows, result = stored.results(session, study.id)[::-1], stored.present_result(session, study, report)
    of_study = select(ReadingRow).where(ReadingRow.result_id.in_([row.id for row in rows]))
    readings = session.scalars(of_study.order_by(ReadingRow.id.desc()))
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
        mature=stored.result_of(row).mature,
        deliveries=[
            Delivery(
                destination=delivery.destination,
                form=each.form,
                sop_instance_uid=each.sop_instance_uid,
                state=delivery.state,
                attempts=delivery.attempts,
                last_error=delivery.last_error,
                sent_at=moment(delivery.sent_at) if delivery.sent_at else None,
            )
            for each in row.objects
            for delivery in each.deliveries
        ],
    )
