"""How an image stands to those of its study that came before: new, a repeat, or a correction."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from boneage.inference.radiograph import Sex
from boneage.inference.refusal import Outcome, Reason
from boneage.node.clinic.header import SourceHeader
from boneage.node.clinic.result import Amendment, Result
from boneage.node.ledger import results
from boneage.node.ledger.tables import DUPLICATE, DeliveryRow, DeliveryState, ImageRow, ObjectRow, ResultRow, Standing
from boneage.node.work.fingerprint import same_pixels

_KIN = (
    select(ImageRow, ResultRow)
    .outerjoin(ResultRow, (ResultRow.image_id == ImageRow.id) & (ResultRow.standing == Standing.CURRENT))
    .where(ImageRow.study_uid == bindparam("study_uid"), ImageRow.id != bindparam("id"), ~ImageRow.trial)
    .where(ResultRow.id.is_not(None) | ((ImageRow.reason == DUPLICATE) & (ImageRow.id > bindparam("id"))))
    .order_by(ImageRow.id)
)


@dataclass(frozen=True)
class Lineage:
    repeats_id: int | None = None
    """The image that already has this one's result."""
    superseded_ids: tuple[int, ...] = ()
    """The results that this image's will put aside."""
    predecessor: Result | None = None
    """The last of them, if it is the same patient's."""
    predecessor_sent: bool = False
    outdated: bool = False
    """Its sender repeats what another sender has corrected since."""


def trace(session: Session, image: ImageRow, fingerprint: bytes | None) -> Lineage:
    if image.trial:
        return Lineage()
    others = session.execute(_KIN, {"study_uid": image.study_uid, "id": image.id})
    superseded = []
    for other, result in others.all():
        same_uid = other.sop_instance_uid == image.sop_instance_uid
        readable = fingerprint is not None and other.fingerprint is not None
        if not (same_pixels(fingerprint, other.fingerprint) if fingerprint and other.fingerprint else same_uid):
            continue
        corrected = not _same_facts(other, image)
        if not (corrected or same_uid):
            continue
        served = other.send_reports or not image.send_reports
        if other.id > image.id and (corrected or result is None) and served:
            return Lineage(repeats_id=other.repeats_id or other.id)  # overtaken by a later word on the same image
        if result is None:
            continue
        if corrected and served and _repeats_itself(session, image, fingerprint, corrector=other):
            return Lineage(repeats_id=other.id, outdated=True)
        # Damaged before and whole now, or a failure that deserves another try.
        mended = result.outcome is Outcome.REFUSED and fingerprint and (not readable or other.reason == Reason.FAILED)
        if not corrected and served and not mended:
            return Lineage(repeats_id=other.id)
        if image.send_reports or not other.send_reports:  # what was sent gives way only to what will be sent
            superseded.append((other, result))
    ours = [pair for pair in superseded if same_patient(pair[0], image)]
    return Lineage(
        superseded_ids=tuple(result.id for _, result in superseded),
        predecessor=results.load(ours[-1][1]) if ours else None,
        predecessor_sent=bool(ours) and ours[-1][0].send_reports,
    )


def _repeats_itself(session: Session, image: ImageRow, fingerprint: bytes | None, corrector: ImageRow) -> bool:
    """A modality that sends its old copy again has not heard of the PACS's correction, and must not undo it."""
    if image.calling_ae == corrector.calling_ae or fingerprint is None:
        return False
    earlier = session.scalars(
        select(ImageRow)
        .where(ImageRow.study_uid == image.study_uid, ImageRow.calling_ae == image.calling_ae, ~ImageRow.trial)
        .where(ImageRow.id < image.id)
        .order_by(ImageRow.id.desc())
    ).all()
    last = next((each for each in earlier if each.fingerprint and same_pixels(fingerprint, each.fingerprint)), None)
    return last is not None and _same_facts(last, image)


def _same_facts(one: ImageRow, other: ImageRow) -> bool:
    return same_patient(one, other) and (one.birth_date, one.sex) == (other.birth_date, other.sex)


def same_patient(one: ImageRow, other: ImageRow) -> bool:
    """Within one study. A PACS may add its issuer to an image that had none."""
    return one.patient_id == other.patient_id and len({one.issuer, other.issuer} - {""}) <= 1


def naming_what_arrived(session: Session, result: Result, predecessor_id: int) -> Result:
    """A predecessor that is still unsent never will be, so its own predecessor is the report to name."""
    left = (DeliveryRow.state == DeliveryState.SENT) | DeliveryRow.leased_to.is_not(None)
    of_predecessor = select(DeliveryRow.id).join(DeliveryRow.object).where(ObjectRow.result_id == predecessor_id)
    if session.scalar(of_predecessor.where(left).limit(1)) or not session.scalar(of_predecessor.limit(1)):
        return result
    earlier = results.load(session.get_one(ResultRow, predecessor_id)).replaces
    return result.model_copy(update={"replaces": earlier}) if earlier and result.replaces else result


def surviving_amendments(predecessor: Result | None, header: SourceHeader) -> list[Amendment]:
    """What readers entered still holds after a corrected resend, except where the resend corrects that very fact."""
    if predecessor is None:
        return []
    overruled: dict[str, None] = {}
    if header.sex != predecessor.header.sex and header.sex in Sex.__members__.values():
        overruled["sex"] = None
        if predecessor.sex not in (None, header.sex):
            overruled["bone_age_months"] = None  # it was read in the other sex's atlas
    if header.birth_date and header.birth_date != predecessor.header.birth_date:
        overruled["birth_date"] = None
    kept = (amendment.model_copy(update=overruled) for amendment in predecessor.amendments)
    return [a for a in kept if (a.bone_age_months, a.sex, a.birth_date, a.height_cm) != (None,) * 4]
