"""Which height a report may use, and what it derives from it."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

from boneage.inference.growth import adult_height
from boneage.inference.growth.adult_height import PLAUSIBLE_HEIGHT_CM, AdultHeight
from boneage.inference.growth.maturity import IMPLAUSIBLE_SD
from boneage.inference.growth.omission import Omission
from boneage.inference.growth.stature import Height, judge_height
from boneage.inference.radiograph import Sex
from boneage.node.clinic.age import months_between
from boneage.node.clinic.trend import SHORTEST_SPAN_MONTHS

if TYPE_CHECKING:
    from boneage.node.clinic.result import Result

# The bone age at which 99% of adult height is reached, after which two visits may well measure the same.
_GROWN_MONTHS = {Sex.FEMALE: 180, Sex.MALE: 204}


def usable_height(result: "Result", others: Sequence["Result"]) -> Height | Omission | None:
    """A reader's height is always used. The header's may be a default, in another unit, or copied from an old visit."""
    assert result.sex is not None and result.age_months is not None
    if not (cm := result.entered_height_cm or result.header.height_cm):
        return None
    height = judge_height(result.sex, result.age_months, cm)
    if result.entered_height_cm:
        return height
    figure = "Height SD score" + " and adult height" * result.gives_adult_height
    if height.implausible or not PLAUSIBLE_HEIGHT_CM[0] <= cm <= PLAUSIBLE_HEIGHT_CM[1]:
        reason = f"the recorded height of {cm:g} cm is not plausible (beyond {IMPLAUSIBLE_SD} SD for the age)"
        return Omission(figure, reason, "height_implausible")
    if then := unchanged_since(result, others):
        reason = f"the recorded height of {cm:g} cm is the same as on {then}, so it is probably out of date"
        return Omission(figure, reason, "height_unchanged")
    return height


def unchanged_since(result: "Result", others: Sequence["Result"]) -> date | None:
    """The first study, half a year or more ago, at which the child was still growing and had the header's height."""
    cm, today = result.header.height_cm, result.header.taken_on
    if result.entered_height_cm or not (cm and today and result.sex):
        return None
    days = (
        then
        for other in others
        if (then := other.header.taken_on)
        and cm in (other.header.height_cm, other.entered_height_cm)
        and months_between(then, today) >= SHORTEST_SPAN_MONTHS
        and (other.bone_age_months or 0) < _GROWN_MONTHS[result.sex]
    )
    return min(days, default=None)


def prediction(result: "Result") -> AdultHeight | Omission | None:
    """None where the site leaves it out, or where the height's own omission says why there is none."""
    assert result.sex is not None and result.age_months is not None and result.bone_age_months is not None
    if not result.gives_adult_height:
        return None
    if omission := adult_height.too_young(result.sex, result.bone_age_months):
        return omission
    if result.height is None and result.header.height_cm:
        return None
    if result.skeleton_mature:
        return Omission(adult_height.FIGURE, "the skeleton is mature", "adult_height_mature")
    if result.height is None:
        return Omission(adult_height.FIGURE, "no height is recorded", "adult_height_no_height")
    return adult_height.predict_adult_height(
        result.sex, result.age_months, result.bone_age_months, result.height.cm, result.interval_months
    )


def parents_heights(studies: Sequence["Result"]) -> dict[str, float]:
    """The last that a reader entered for each parent, at any of the child's studies."""
    amendments = sorted((each for study in studies for each in study.amendments), key=lambda each: each.at)
    names = ("mother_height_cm", "father_height_cm")
    return {name: cm for amendment in amendments for name in names if (cm := getattr(amendment, name))}
