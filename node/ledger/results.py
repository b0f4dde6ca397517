"""Stored results, and a child's history."""

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from boneage.inference.refusal import Outcome
from boneage.node.clinic.result import Result
from boneage.node.ledger.tables import ImageRow, ResultRow, Standing

_LONGEST_HISTORY = 50

STANDING = (Standing.CURRENT, Standing.TRIAL)

_HISTORY = (
    select(ResultRow.document)
    .join(ResultRow.image)
    .where(ImageRow.patient_id == bindparam("patient_id"))
    .where(ResultRow.standing == Standing.CURRENT, ResultRow.outcome == Outcome.ASSESSED)
    .order_by(ImageRow.study_date.desc(), ResultRow.id.desc())
    .limit(_LONGEST_HISTORY)
)
_HISTORY_BEFORE = _HISTORY.where(ImageRow.study_date < bindparam("before"))


def load(row: ResultRow) -> Result:
    return Result.model_validate(row.document)


def standing_result(session: Session, image_id: int) -> ResultRow | None:
    """The image's one result that nothing has replaced."""
    return session.scalar(select(ResultRow).where(ResultRow.image_id == image_id, ResultRow.standing.in_(STANDING)))


def history(session: Session, patient_id: str, before: str | None = None) -> list[Result]:
    """The latest ages that stand under this patient ID, from studies before an ISO date if one is given.

    `Result.compose` picks those that are surely of one child.
    """
    if not patient_id:
        return []
    query = _HISTORY if before is None else _HISTORY_BEFORE
    documents = session.connection().scalars(query, {"patient_id": patient_id, "before": before})
    return [Result.model_validate(document) for document in documents]
