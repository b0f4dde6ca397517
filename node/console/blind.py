"""Blind reading: a random sample of hands, shown with no name, no date of birth and no result."""

import secrets

from pydantic import BaseModel, Field
from sqlalchemy import Select, exists, func, select
from sqlalchemy.orm import Session, aliased

from boneage.inference.refusal import Outcome
from boneage.node.console.errors import NotFoundError
from boneage.node.ledger import studies
from boneage.node.ledger.audit import AuditRow
from boneage.node.ledger.clock import now
from boneage.node.ledger.database import lock
from boneage.node.ledger.readings import BlindDrawRow, ReadingKind, ReadingRow
from boneage.node.ledger.tables import ImageRow, ResultRow, Standing
from boneage.node.runtime.actor import Actor

NEWEST_IMAGES = 2000
_KNUTH, _RANGE = 2654435761, 2**32


class Hand(BaseModel):
    ticket: str
    sex: str
    scale: str = Field(description="The method to read by.")


class Comparison(BaseModel):
    study_id: int
    reader_months: float
    model_months: float
    mature: bool = Field(description='The model reads "at or above".')


def in_hand(actor: Actor) -> Hand | None:
    with actor.node.ledger.reading() as session:
        draw = _open_draw(session, actor.name)
        return _hand(session, draw) if draw else None


def waiting(actor: Actor) -> int:
    with actor.node.ledger.reading() as session:
        return session.execute(select(func.count()).select_from(_sample(actor).subquery())).scalar_one()


def draw(actor: Actor) -> Hand | None:
    """The reader's open hand, or else a new one, if any is left."""
    with actor.node.ledger.reading() as session:
        picked = session.execute(_sample(actor).order_by(func.random()).limit(1)).first()
    with actor.node.ledger.writing() as session:
        lock(session, f"blind {actor.name}")
        drawn = _open_draw(session, actor.name)
        if drawn is None and picked and not session.get(BlindDrawRow, (actor.name, picked[0])):
            drawn = BlindDrawRow(reader=actor.name, image_id=picked[0], result_id=picked[1])
            drawn.ticket = secrets.token_hex(12)
            session.add(drawn)
            actor.did(session, "drew blind", drawn.image_id)
        return _hand(session, drawn) if drawn else None


def read(actor: Actor, ticket: str, months: float) -> Comparison:
    """The age is kept as evidence about the model. No report changes."""
    with actor.node.ledger.writing() as session:
        drawn = _close(session, actor, ticket)
        reading = {"image_id": drawn.image_id, "result_id": drawn.result_id, "reader": actor.name, "months": months}
        session.add(ReadingRow(kind=ReadingKind.BLIND, **reading))
        actor.did(session, "read blind", drawn.image_id, f"{months:g} months")
        assessment = studies.result_of(session.get_one(ResultRow, drawn.result_id)).assessment
    assert assessment is not None
    return Comparison(
        study_id=drawn.image_id, reader_months=months, model_months=assessment.bone_age_months, mature=assessment.mature
    )


def pass_over(actor: Actor, ticket: str) -> None:
    with actor.node.ledger.writing() as session:
        actor.did(session, "passed over blind", _close(session, actor, ticket).image_id)


def held(session: Session, reader: str, ticket: str) -> BlindDrawRow:
    drawn = _open_draw(session, reader)
    if drawn is None or drawn.ticket != ticket:
        raise NotFoundError("This hand is no longer open for blind reading.")
    return drawn


def _close(session: Session, actor: Actor, ticket: str) -> BlindDrawRow:
    lock(session, f"blind {actor.name}")
    drawn = held(session, actor.name, ticket)
    drawn.closed_at = now()
    return drawn


def _open_draw(session: Session, reader: str) -> BlindDrawRow | None:
    return session.scalar(select(BlindDrawRow).where(BlindDrawRow.reader == reader, BlindDrawRow.closed_at.is_(None)))


def _hand(session: Session, drawn: BlindDrawRow) -> Hand:
    result = studies.result_of(session.get_one(ResultRow, drawn.result_id))
    return Hand(ticket=drawn.ticket, sex=str(result.sex), scale=str(result.scale))


def _sample(actor: Actor) -> Select[int, int]:
    """A hash of the image's number decides, so that neither the result nor a reader's doubt of it has a say."""
    assessed = select(ImageRow.id).where(ImageRow.outcome == Outcome.ASSESSED)
    newest = assessed.order_by(ImageRow.id.desc()).limit(NEWEST_IMAGES).subquery()
    chosen = select(newest.c.id).where(
        newest.c.id * _KNUTH % _RANGE < int(actor.node.settings.console.blind_share * _RANGE)
    )
    other = aliased(ImageRow)
    # The empty suffix steers SQLite to the image's few entries, and away from the reader's many.
    opened = select(AuditRow.id).where(AuditRow.study_id == other.study_id, AuditRow.actor + "" == actor.name).exists()
    return (
        select(ImageRow.id, ResultRow.id)
        .join(ResultRow)
        .where(
            ImageRow.id.in_(chosen),
            ImageRow.spool_name.is_not(None),
            ResultRow.standing == Standing.CURRENT,
            ResultRow.model_id.is_not(None),
            ResultRow.sex == ImageRow.sex,  # after a correction, the model's age may be for the other sex
            ~exists().where(ReadingRow.image_id == ImageRow.id, ReadingRow.kind == ReadingKind.BLIND),
            ~exists().where(other.study_uid == ImageRow.study_uid, opened),
            ~exists().where(other.patient_id == ImageRow.patient_id, ImageRow.patient_id != "", opened),
        )
    )
