"""The same pixels under two patients. Both studies keep their reports, and neither is in a history meanwhile."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, bindparam, select
from sqlalchemy.orm import Session

from boneage.node.clinic.child import Patient
from boneage.node.ledger import notices, reports
from boneage.node.ledger.reports import ReportPolicy
from boneage.node.ledger.tables import ImageRow, StudyRow

_LATEST_TWINS = 20
"""A phantom's picture may come every day. The earlier ones were marked when their own twins came."""

_TWINS = (
    select(ImageRow, StudyRow)
    .join(StudyRow, StudyRow.id == ImageRow.study_id)
    .where(ImageRow.pixel_digest.is_not(None), ImageRow.pixel_digest.in_(bindparam("digests")))
    .where(ImageRow.study_id != bindparam("study_id"), ImageRow.removal.is_(None))
    .order_by(ImageRow.id.desc())
)
_RIVALS = _TWINS.with_only_columns(StudyRow.id, StudyRow.patient_id, StudyRow.issuer, StudyRow.disputed).limit(
    _LATEST_TWINS
)


def open_for(session: Session, policy: ReportPolicy, study: StudyRow, image: ImageRow) -> None:
    session.flush()
    found = session.connection().execute(_RIVALS, {"digests": [image.pixel_digest], "study_id": study.id})
    others = [row for row in found if not study.patient.has_same_id(Patient(row.patient_id, row.issuer))]
    study_ids = {row.id for row in others if not row.disputed}
    if others and not study.disputed:
        study_ids.add(study.id)
    undisputed = [session.get_one(StudyRow, study_id) for study_id in study_ids]
    for each in undisputed:
        each.disputed = True
    for each in undisputed:
        reports.replace_stale_quotes(session, policy, each)
    if undisputed:
        notices.add(
            session,
            image.id,
            f"Study {study.id} of patient {study.patient_id} has the same image as study {others[0].id} of patient "
            f"{others[0].patient_id}. Neither is in a child's history until you say whose it is, on that study's "
            "page or with: boneage confirm '#NUMBER'",
        )


def twins(session: Session, study: StudyRow) -> list[ImageRow]:
    """This study's images, as other patients' studies hold them."""
    return _twins(session, study, _digests(session, study, ImageRow.removal.is_(None)))


def close_settled(session: Session, study: StudyRow) -> None:
    """After this study has lost an image: free it, and its rivals, unless they have other twins."""
    rivals = {image.study_id for image in _twins(session, study, _digests(session, study), _LATEST_TWINS)}
    for study_id in (study.id, *rivals):
        each = session.get_one(StudyRow, study_id)
        digests = _digests(session, each, ImageRow.removal.is_(None))
        each.disputed = each.disputed and bool(_twins(session, each, digests, _LATEST_TWINS))


def _digests(session: Session, study: StudyRow, *where: ColumnElement[bool]) -> Collection[bytes | None]:
    hands = select(ImageRow.pixel_digest).where(ImageRow.study_id == study.id, ImageRow.pixel_digest.is_not(None))
    return list(set(session.scalars(hands.where(*where))))


def _twins(
    session: Session, study: StudyRow, digests: Collection[bytes | None], limit: int | None = None
) -> list[ImageRow]:
    found = session.execute(_TWINS.limit(limit), {"digests": digests, "study_id": study.id})
    return [image for image, other in found if not other.patient.has_same_id(study.patient)]
