"""What a reader does with a result: accept it, correct it, or have it sent again."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from boneage.inference.assessment import Scale
from boneage.inference.growth.adult_height import PLAUSIBLE_HEIGHT_CM
from boneage.inference.radiograph import Sex
from boneage.node.clinic.amendment import OLDEST_MONTHS, Amendment, AmendmentError
from boneage.node.console import studies
from boneage.node.console.errors import ConflictError, ConsoleError
from boneage.node.ledger import deliveries
from boneage.node.ledger.worklist import Day
from boneage.node.runtime.actor import Actor
from boneage.node.work import review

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


def accept(actor: Actor, number: int, acceptance: Acceptance) -> None:
    with _conflicts(actor, number):
        review.accept(actor, number, acceptance.result_id)


def correct(actor: Actor, number: int, correction: Correction) -> bool:
    """Issue a replacement. False if the reader only typed the reported age again, which accepts it."""
    values = correction.model_dump(exclude={"result_id"}, exclude_none=True)
    changed = False
    if values.keys() != {"scale"}:
        with _conflicts(actor, number):
            changed = review.amend(actor, number, correction.result_id, Amendment(reader=actor.name, **values))
    if not changed and correction.bone_age_months is None:
        raise ConsoleError("Nothing would change. Enter a bone age, or a new sex, birth date or height.")
    return changed


def retry(actor: Actor, number: int | None = None) -> int:
    """Try failed deliveries now, without waiting for their next turn. Returns how many there are."""
    with actor.node.ledger.writing() as session:
        study_id = studies.existing(session, number).id if number else None
        count = deliveries.retry(session, study_id)
        actor.did(session, "retried delivery", study_id, f"{count} failed")
    actor.node.notifier.wake_senders()
    return count


@contextmanager
def _conflicts(actor: Actor, number: int) -> Iterator[None]:
    with actor.node.ledger.reading() as session:
        studies.existing(session, number)
    try:
        yield
    except AmendmentError as error:
        raise ConflictError(str(error)) from None
