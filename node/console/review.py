"""What a reader does with a result: accept it, correct it, or have it sent again."""

from datetime import date
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from boneage.inference.assessment import Scale
from boneage.inference.growth.adult_height import PLAUSIBLE_HEIGHT_CM
from boneage.inference.radiograph import Sex
from boneage.node.clinic.amendment import OLDEST_MONTHS, Amendment, AmendmentError
from boneage.node.clinic.result import Result
from boneage.node.console import blind, studies
from boneage.node.console.errors import ConflictError, ConsoleError
from boneage.node.ledger import deliveries, results
from boneage.node.ledger.readings import ReadingKind, ReadingRow
from boneage.node.ledger.tables import ResultRow, Standing
from boneage.node.ledger.worklist import Day
from boneage.node.runtime.actor import Actor
from boneage.node.work import corrections

Months = Annotated[float, Field(ge=0, le=OLDEST_MONTHS, allow_inf_nan=False, strict=True)]


class Acceptance(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    result_id: int = Field(description="The result that you saw. If another has replaced it, the answer is 409.")


class Correction(Acceptance):
    """What is left out stays as it is."""

    bone_age_months: Months | None = None
    scale: Scale = Field(Scale.GREULICH_PYLE, description="Of your bone age, where the model gave none.")
    sex: Sex | None = Field(None, description="With no bone age of your own, the image is assessed again.")
    birth_date: Day | None = Field(None, ge=date(1900, 1, 1))
    height_cm: float | None = Field(None, ge=PLAUSIBLE_HEIGHT_CM[0], le=PLAUSIBLE_HEIGHT_CM[1])


def accept(actor: Actor, image_id: int, acceptance: Acceptance) -> None:
    with actor.node.ledger.writing() as session:
        row = _seen(session, actor, image_id, acceptance.result_id)
        if row.standing is Standing.TRIAL:
            raise ConflictError("A trial is no study, so there is nothing to accept.")
        if row.bone_age_months is None:
            raise ConflictError("There is no bone age to accept. Enter your own instead.")
        again = exists().where(
            ReadingRow.image_id == image_id,
            ReadingRow.months == row.bone_age_months,
            ReadingRow.reader == actor.name,
            ReadingRow.kind == ReadingKind.ACCEPTED,
        )
        if not session.scalar(select(again)):
            _keep_reading(session, actor, row, ReadingKind.ACCEPTED, row.bone_age_months)
            actor.did(session, "accepted", image_id, f"{row.bone_age_months:g} months")


def correct(actor: Actor, image_id: int, correction: Correction) -> bool:
    """Issue a replacement. False if the reader only typed the reported age again, which accepts it."""
    with actor.node.ledger.reading() as session:
        result = results.load(_seen(session, actor, image_id, correction.result_id))
    changes = _changes(result, correction)
    agrees = correction.bone_age_months is not None and "bone_age_months" not in changes
    if not changes:
        if not agrees:
            raise ConsoleError("Nothing would change. Enter a bone age, or a new sex, birth date or height.")
        accept(actor, image_id, correction)
        return False
    amendment = Amendment.model_validate(changes | {"reader": actor.name, "scale": correction.scale})

    def also(session: Session, replacement: ResultRow | None) -> None:
        actor.did(session, "corrected", image_id, ", ".join(f"{name} = {value}" for name, value in changes.items()))
        if replacement and replacement.bone_age_months is not None and correction.bone_age_months is not None:
            model = result.assessment if result.assessment and result.assessment.sex == replacement.sex else None
            echoes = agrees or _repeats(correction.bone_age_months, model.bone_age_months if model else None)
            kind = ReadingKind.ACCEPTED if echoes else ReadingKind.CORRECTED
            _keep_reading(session, actor, replacement, kind, replacement.bone_age_months)

    try:
        corrections.correct(actor.node, correction.result_id, amendment, also)
    except AmendmentError as error:
        raise ConflictError(str(error)) from None
    return True


def retry(actor: Actor, image_id: int | None = None) -> int:
    """Try failed deliveries now, without waiting for their next turn. Returns how many there are."""
    with actor.node.ledger.writing() as session:
        if image_id:
            studies.existing(session, image_id)
        count = deliveries.retry(session, image_id=image_id)
        actor.did(session, "retried delivery", image_id, f"{count} failed")
    actor.node.notifier.wake_senders()
    return count


def _seen(session: Session, actor: Actor, image_id: int, result_id: int) -> ResultRow:
    image = studies.existing(session, image_id)
    blind.must_not_be_hidden(session, actor.name, image_id)
    if image.outcome is None or image.amendment:
        raise ConflictError("This image is being assessed. Wait for its result.")
    row = next((row for row in image.results if row.id == result_id), None)
    if row is None or row.standing not in results.STANDING:
        raise ConflictError("That is not this study's result any more. Look at the present one first.")
    return row


def _changes(result: Result, correction: Correction) -> dict[str, object]:
    months, sex = correction.bone_age_months, correction.sex
    new_sex = sex if sex != result.sex else None
    entered_height = result.adult_height.from_height_cm if result.adult_height and result.height_entered else None
    changes = {
        "bone_age_months": None if _repeats(months, result.bone_age_months) and not new_sex else months,
        "sex": new_sex,
        "birth_date": None if correction.birth_date == result.birth_date else correction.birth_date,
        "height_cm": None if correction.height_cm == entered_height else correction.height_cm,
    }
    return {name: value for name, value in changes.items() if value is not None}


def _repeats(typed: float | None, shown: float | None) -> bool:
    """A report shows whole months. Typed back, they are still the report's age, and must not pass for a reader's."""
    return shown is not None and typed in (shown, int(shown + 0.5))


def _keep_reading(session: Session, actor: Actor, row: ResultRow, kind: ReadingKind, months: float) -> None:
    if row.standing is Standing.TRIAL:  # no evidence about the site's images
        return
    session.add(ReadingRow(image_id=row.image_id, result_id=row.id, reader=actor.name, kind=kind, months=months))
