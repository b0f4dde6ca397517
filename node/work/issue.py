"""Issues a result: the one way by which the model's, a resend's and a reader's reach the ledger and the senders."""

import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, insert, select
from sqlalchemy.orm import Session

from boneage.inference.refusal import Outcome
from boneage.node.clinic.forms import Form
from boneage.node.clinic.result import Result
from boneage.node.ledger import deliveries, jobs, shadows
from boneage.node.ledger.results import STANDING
from boneage.node.ledger.tables import DeliveryRow, DeliveryState, ImageRow, NoticeRow, ObjectRow, ResultRow, Standing
from boneage.node.reports.forms import render
from boneage.node.reports.instance import instance_uid
from boneage.node.settings import Settings
from boneage.node.work.lineage import same_patient

DRAWN_FORMS = (Form.PICTURE, Form.PDF)
"""Drawn by a worker after the SR has left, which is why their rows come before their bytes."""

# Built once, and past the ORM, which would take longer over these than the database does.
_ADD_RESULT = insert(ResultRow).returning(ResultRow.id)
_ADD_OBJECT = insert(ObjectRow).returning(ObjectRow.id)
_IN_STUDY = (
    select(ResultRow.id)
    .join(ResultRow.image)
    .where(ImageRow.study_uid == bindparam("study_uid"), ImageRow.patient_id == bindparam("patient_id"))
    .where(ImageRow.send_reports, ResultRow.standing == Standing.CURRENT, ResultRow.outcome == bindparam("outcome"))
)


class OvertakenError(Exception):
    """A result that was to be replaced has just been replaced by another."""


@dataclass(frozen=True)
class Issue:
    """A result with its SRs encoded. That takes time, so it is done before the transaction."""

    result: Result
    forms: dict[Form, bytes | None]
    features: Sequence[float] = ()


def wanted_forms(settings: Settings) -> list[Form]:
    return [form for form in Form if any(form in destination.forms for destination in settings.destinations)]


def prepare(settings: Settings, image: ImageRow, result: Result, features: Sequence[float] = ()) -> Issue:
    forms = wanted_forms(settings) if image.send_reports else []
    return Issue(result, {form: None if form in DRAWN_FORMS else render(result, form).data for form in forms}, features)


def store(
    session: Session, settings: Settings, image: ImageRow, issue: Issue, superseded_ids: Collection[int] = ()
) -> int:
    """Returns the result's ID. Call it with the study locked, and wake the senders after the commit."""
    result, connection = issue.result, session.connection()
    replaced = supersede(session, image, superseded_ids, replaced=True)
    refusal = result.refusal if result.outcome is not Outcome.ASSESSED else None
    to_send = issue.forms and _keeps_study_free_of_refusals(session, image, is_refusal=refusal is not None)
    columns = {
        "image_id": image.id,
        "standing": Standing.TRIAL if image.trial else Standing.CURRENT,
        "replaces_id": replaced.id if replaced else None,
        "author": result.amendments[-1].reader if replaced and replaced.image_id == image.id else None,
        "outcome": result.outcome,
        "bone_age_months": result.bone_age_months,
        "model_id": result.assessment.model_id if result.assessment else None,
        "birth_date": result.birth_date.isoformat() if result.birth_date else "",
        "sex": result.sex or "",
        "document": result.model_dump(mode="json"),
        "features": array.array("f", issue.features).tobytes() or (replaced.features if replaced else None),
    }
    result_id = connection.execute(_ADD_RESULT, columns).scalar_one()
    delay_seconds = settings.reports.refusal_delay_seconds if refusal and not replaced else 0
    for form, content in issue.forms.items() if to_send else ():
        uids = {"sop_class_uid": form.sop_class_uid, "sop_instance_uid": instance_uid(result.uid, form)}
        columns = {"result_id": result_id, "form": form, "content": content, **uids}
        object_id = connection.execute(_ADD_OBJECT, columns).scalar_one()
        for destination in settings.destinations:
            if form in destination.forms:
                deliveries.owe(session, object_id, destination.name, image.priority, delay_seconds)
    reason, message = (refusal.reason, refusal.message) if refusal else (None, None)
    jobs.conclude(session, image, result.outcome, reason, message)
    if not image.trial:
        shadows.follow(session, image.id)
    return result_id


def supersede(session: Session, image: ImageRow, result_ids: Collection[int], replaced: bool) -> ResultRow | None:
    """Put results aside for `image`'s sake, and stop their unsent objects. Returns the last that it replaces."""
    predecessor = None
    for result_id in result_ids:
        row = session.get_one(ResultRow, result_id, populate_existing=True)
        if row.standing not in STANDING:
            raise OvertakenError
        if replaced and same_patient(row.image, image):
            row.standing, predecessor = Standing.REPLACED, row
            deliveries.cancel(session, "Replaced before it was sent.", ObjectRow.result_id == row.id)
        else:
            _withdraw(session, row, image)
        session.flush()
    return predecessor


def _withdraw(session: Session, row: ResultRow, successor: ImageRow) -> None:
    """No replacement may name a report across patients, so only an administrator can clear the PACS of it."""
    row.standing = Standing.WITHDRAWN
    chain = [row]
    while chain[-1].replaces_id:
        chain.append(session.get_one(ResultRow, chain[-1].replaces_id))
    objects = ObjectRow.result_id.in_([each.id for each in chain])
    deliveries.cancel(session, "Withdrawn before it was sent.", objects)
    # An object that was tried may have arrived even though no answer did.
    tried = (DeliveryRow.state == DeliveryState.SENT) | (DeliveryRow.attempts > 0)
    sent = session.execute(
        select(DeliveryRow.destination, ObjectRow.form, ObjectRow.sop_instance_uid)
        .join(DeliveryRow.object)
        .where(objects, tried)
        .order_by(DeliveryRow.id)
    ).all()
    if sent:
        image = row.image
        now_is = "corrected, and is not for assessing" if same_patient(image, successor) else "for another patient"
        message = (
            f"Image {image.id} of patient {image.patient_id} came again {now_is} (image {successor.id}). "
            f"Remove from study {image.study_uid}, where present: "
            + "; ".join(f"{form} {uid} at {destination}" for destination, form, uid in sent)
        )
        session.add(NoticeRow(image_id=image.id, message=message))


def _keeps_study_free_of_refusals(session: Session, image: ImageRow, is_refusal: bool) -> bool:
    """No refusal goes to a study that has an age: an age cancels those that wait, and a later one is not sent."""
    opposite = Outcome.ASSESSED if is_refusal else Outcome.REFUSED
    wanted = {"study_uid": image.study_uid, "patient_id": image.patient_id, "outcome": opposite}
    others = session.connection().scalars(_IN_STUDY, wanted).all()
    if others and not is_refusal:
        deliveries.cancel(session, "Another image of the study got an age.", ObjectRow.result_id.in_(others))
    return not (others and is_refusal)
