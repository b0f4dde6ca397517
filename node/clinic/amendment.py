"""What a reader changes about a result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from boneage.inference.assessment import Scale
from boneage.inference.growth.adult_height import PLAUSIBLE_ADULT_CM, PLAUSIBLE_HEIGHT_CM
from boneage.inference.radiograph import Sex

OLDEST_MONTHS = 240
NO_IMAGE_FOR_SEX = (
    "The bone age depends on the sex, and the image is not at hand to assess again. "
    "Enter your own bone age with the sex, or send the image again."
)


class AmendmentError(ValueError):
    """Says to the reader why the change cannot be made, and what to do instead."""


def now() -> datetime:
    """Local time, as DICOM's dates and times are."""
    return datetime.now().astimezone()


class EarlierAge(BaseModel):
    """A bone age from before the node, as an old report gives it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid", hide_input_in_errors=True)

    taken_on: date
    bone_age_months: float | None = Field(ge=0, le=OLDEST_MONTHS)
    """None takes back the entry for that date."""


class Amendment(BaseModel):
    """None leaves a value as it was."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid", hide_input_in_errors=True)

    reader: str = Field(min_length=1)
    at: AwareDatetime = Field(default_factory=now)
    bone_age_months: float | None = Field(default=None, ge=0, le=OLDEST_MONTHS)
    scale: Scale = Scale.GREULICH_PYLE
    """Of the reader's age, where the model gave none. A correction is on the scale of what it corrects."""
    sex: Sex | None = None
    birth_date: date | None = None
    height_cm: float | None = Field(default=None, ge=PLAUSIBLE_HEIGHT_CM[0], le=PLAUSIBLE_HEIGHT_CM[1])
    mother_height_cm: float | None = Field(default=None, ge=PLAUSIBLE_ADULT_CM[0], le=PLAUSIBLE_HEIGHT_CM[1])
    father_height_cm: float | None = Field(default=None, ge=PLAUSIBLE_ADULT_CM[0], le=PLAUSIBLE_HEIGHT_CM[1])
    earlier_age: EarlierAge | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if all(value is None for name, value in self if name not in ("reader", "at", "scale")):
            raise ValueError("give a bone age, a sex, a birth date, a height or an earlier bone age")
        return self


@dataclass(frozen=True)
class Facts:
    """What holds for the child once the readers have had their say."""

    sex: Sex | None
    birth_date: date | None
    entered_height_cm: float | None = None
    reading: Amendment | None = None
    """The amendment whose bone age stands."""

    def after(self, amendments: Iterable[Amendment]) -> "Facts":
        facts = self
        for change in amendments:
            if change.sex and change.sex != facts.sex:
                # The atlas differs by sex, so an age that was read for the other sex falls.
                facts = replace(facts, sex=change.sex, reading=None if facts.sex else facts.reading)
            facts = replace(
                facts,
                birth_date=change.birth_date or facts.birth_date,
                entered_height_cm=change.height_cm or facts.entered_height_cm,
                reading=facts.reading if change.bone_age_months is None else change,
            )
        return facts
