"""Whether a bone age is early or late for a child's age."""

import math
from dataclasses import dataclass
from enum import StrEnum

from boneage.inference.growth.omission import Omission
from boneage.inference.growth.sd_table import SdCurve

FIGURE = "SD score"
LIMIT_SD = 2


class Verdict(StrEnum):
    NORMAL = "normal"
    BORDERLINE = "borderline"
    ADVANCED = "advanced"
    DELAYED = "delayed"


@dataclass(frozen=True)
class Maturity:
    sd_score: float
    verdict: Verdict
    sd_months: float
    """The spread among healthy children, which has nothing to do with the model's uncertainty."""


def judge_maturity(
    curve: SdCurve,
    age_months: float,
    bone_age_months: float,
    interval_months: tuple[float, float] | None,
    mature: bool = False,
) -> Maturity | Omission:
    """A reader's age has no interval. A mature skeleton's age is only a lower bound."""
    sd = curve.at(age_months)
    if sd is None:
        first, last = curve.ages_months[0], curve.ages_months[-1]
        return Omission(FIGURE, f"the SD table covers ages from {first:g} months to {last / 12:.3g} years only")
    if mature and age_months > bone_age_months:
        return Omission(FIGURE, "the skeleton is mature, and the patient is older than the end of the model's scale")
    low, high = interval_months or (bone_age_months, bone_age_months)
    if (high - low) / 2 > LIMIT_SD * sd:
        return Omission(FIGURE, "at this age the model's uncertainty is wider than the normal range")
    floor, ceiling = age_months - LIMIT_SD * sd, age_months + LIMIT_SD * sd
    if mature:
        high = math.inf
    if low > ceiling:
        verdict = Verdict.ADVANCED
    elif high < floor:
        verdict = Verdict.DELAYED
    else:
        verdict = Verdict.NORMAL if floor <= low and high <= ceiling else Verdict.BORDERLINE
    return Maturity(round((bone_age_months - age_months) / sd, 2), verdict, round(sd, 2))
