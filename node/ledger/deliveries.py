"""Each object's way to each destination."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, bindparam, exists, func, insert, select, update
from sqlalchemy.orm import Session, aliased

from boneage.inference.refusal import Outcome
from boneage.node.clinic.forms import Form
from boneage.node.ledger.clock import now
from boneage.node.ledger.objects import IS_WRITTEN
from boneage.node.ledger.tables import (
    IS_PENDING,
    PRIORITIES,
    DeliveryRow,
    DeliveryState,
    ImageRow,
    ObjectRow,
    ResultRow,
    Standing,
)


@dataclass(frozen=True)
class Parcel:
    delivery_id: int
    attempts: int
    image_id: int
    form: Form
    spool_name: str | None
    content: bytes | None = field(repr=False)


_sibling = aliased(ImageRow)
_STUDY_UNDECIDED = exists().where(_sibling.study_uid == ImageRow.study_uid, _sibling.outcome.is_(None))
_IS_DUE = IS_PENDING & (DeliveryRow.due_at <= now())
_NEXT = (
    select(DeliveryRow.id, DeliveryRow.attempts, ImageRow.id, ObjectRow.form, ObjectRow.spool_name, ObjectRow.content)
    .join(DeliveryRow.object)
    .join(ObjectRow.result)
    .join(ResultRow.image)
    .where(_IS_DUE, DeliveryRow.destination == bindparam("destination"), DeliveryRow.priority.in_(PRIORITIES))
    # A refusal waits while another image of its study may yet get an age.
    .where(IS_WRITTEN, (ResultRow.outcome == Outcome.ASSESSED) | ~_STUDY_UNDECIDED)
    .order_by(DeliveryRow.priority, DeliveryRow.due_at, DeliveryRow.id)
    .limit(1)
)
_ONE = update(DeliveryRow).where(DeliveryRow.id == bindparam("delivery_id"))
_CLAIM = _ONE.where(_IS_DUE).values(due_at=now() + bindparam("seconds"), attempts=DeliveryRow.attempts + 1)
_CONFIRM = _ONE.values(state=DeliveryState.SENT, sent_at=now(), leased_to=None, last_error=None)
_OWE = insert(DeliveryRow)
_OWE_LATER = _OWE.values(due_at=now() + bindparam("seconds"))


def owe(session: Session, object_id: int, destination: str, priority: int, after_seconds: float) -> None:
    owed = {"object_id": object_id, "destination": destination, "priority": priority}
    if after_seconds:
        session.connection().execute(_OWE_LATER, owed | {"seconds": after_seconds})
    else:
        session.connection().execute(_OWE, owed)


def next_due(session: Session, destination: str) -> Parcel | None:
    row = session.connection().execute(_NEXT, {"destination": destination}).first()
    return Parcel(*row) if row else None


def claim(session: Session, parcel: Parcel, sender: str, lease_seconds: float) -> bool:
    """False if another sender was first, or the object has just been replaced."""
    lease = {"delivery_id": parcel.delivery_id, "leased_to": sender, "seconds": lease_seconds}
    return session.connection().execute(_CLAIM, lease).rowcount == 1


def renew(session: Session, sender: str, delivery_ids: Collection[int], lease_seconds: float) -> None:
    if delivery_ids:
        held = DeliveryRow.id.in_(delivery_ids), DeliveryRow.leased_to == sender
        _update(session, {"due_at": now() + lease_seconds}, *held)


def confirm(session: Session, parcel: Parcel) -> None:
    """It holds even for a delivery that was cancelled in flight: the destination has the object."""
    session.connection().execute(_CONFIRM, {"delivery_id": parcel.delivery_id})


def postpone(session: Session, parcel: Parcel, sender: str, error: str, seconds: float) -> None:
    later = {"due_at": now() + seconds, "leased_to": None, "last_error": error}
    _update(session, later, DeliveryRow.id == parcel.delivery_id, DeliveryRow.leased_to == sender, IS_PENDING)


def postpone_all(session: Session, destination: str, error: str, seconds: float, form: Form | None = None) -> None:
    """For a failure that every due object, or every one of a form, would meet alike."""
    later = {"due_at": now() + seconds, "leased_to": None, "last_error": error, "attempts": DeliveryRow.attempts + 1}
    of_form = [DeliveryRow.object.has(ObjectRow.form == form)] if form else []
    _update(session, later, _IS_DUE, DeliveryRow.destination == destination, *of_form)


def retry(session: Session, image_id: int | None = None, destination: str | None = None) -> int:
    """Make the failed deliveries due now, and count them."""
    failed = DeliveryRow.last_error.is_not(None), DeliveryRow.leased_to.is_(None)
    return _update(session, {"due_at": 0}, IS_PENDING, *failed, *_chosen(image_id, destination))


def repeat(session: Session, image_id: int, destination: str | None = None) -> int:
    """Send once more what was delivered, is still kept, and has not been replaced."""
    current = DeliveryRow.object.has(IS_WRITTEN & ObjectRow.result.has(ResultRow.standing == Standing.CURRENT))
    anew = {"state": DeliveryState.PENDING, "due_at": 0, "created_at": now(), "sent_at": None}
    return _update(session, anew, DeliveryRow.state == DeliveryState.SENT, current, *_chosen(image_id, destination))


def give_up(session: Session, image_id: int | None = None, destination: str | None = None) -> int:
    return _update(session, _cancelled("Given up by the administrator."), IS_PENDING, *_chosen(image_id, destination))


def failures(session: Session, destination: str) -> list[tuple[str | None, int]]:
    """The commonest reasons why objects are undelivered, with their counts."""
    reasons = (
        select(DeliveryRow.last_error, func.count())
        .where(IS_PENDING, DeliveryRow.destination == destination, DeliveryRow.last_error.is_not(None))
        .group_by(DeliveryRow.last_error)
        .order_by(func.count().desc())
    )
    return [(error, count) for error, count in session.execute(reasons.limit(5))]


def cancel(session: Session, why: str, objects: ColumnElement[bool]) -> None:
    chosen = DeliveryRow.object_id.in_(select(ObjectRow.id).where(objects))
    _update(session, _cancelled(why), DeliveryRow.state == DeliveryState.PENDING, chosen)


def cancel_undrawn(session: Session, why: str, image_id: int) -> None:
    cancel(session, why, ~IS_WRITTEN & ObjectRow.result.has(ResultRow.image_id == image_id))


def _cancelled(why: str) -> dict[str, Any]:
    return {"state": DeliveryState.CANCELLED, "last_error": why}


def _chosen(image_id: int | None, destination: str | None) -> list[ColumnElement[bool]]:
    conditions = [] if destination is None else [DeliveryRow.destination == destination]
    if image_id is not None:
        objects = select(ObjectRow.id).join(ObjectRow.result).where(ResultRow.image_id == image_id)
        conditions.append(DeliveryRow.object_id.in_(objects))
    return conditions


def _update(session: Session, values: dict[str, Any], *conditions: ColumnElement[bool]) -> int:
    return session.connection().execute(update(DeliveryRow).where(*conditions).values(values)).rowcount
