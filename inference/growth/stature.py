"""A child's height against the CDC 2000 growth charts, and against the parents'."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from boneage.inference.growth.maturity import IMPLAUSIBLE_SD
from boneage.inference.growth.published import published_column
from boneage.inference.radiograph import Sex

_HALF_SEX_DIFFERENCE_CM = 6.5


@dataclass(frozen=True)
class Height:
    cm: float
    sd_score: float | None = None
    """None under 2 years, where the charts begin."""
    centile: float | None = None
    implausible: bool = False
    """Beyond 6 SD for the age, or under 2 years taller than that for a child of 2."""


def judge_height(sex: Sex | str, age_months: float, height_cm: float) -> Height:
    """By the LMS method. Anyone over 20 years is compared with the last row."""
    ages, *columns = (published_column("cdc_stature_lms.csv", sex, name) for name in ("age_months", "l", "m_cm", "s"))
    power, median, variation = (float(np.interp(age_months, ages, column)) for column in columns)
    score = ((height_cm / median) ** power - 1) / (power * variation)
    if age_months < ages[0]:
        return Height(height_cm, implausible=score > IMPLAUSIBLE_SD)
    return Height(height_cm, round(score, 2), round(100 * NormalDist().cdf(score), 1), abs(score) > IMPLAUSIBLE_SD)


def target_height(sex: Sex | str, mother_cm: float, father_cm: float) -> float:
    """The mid-parental height, corrected for sex."""
    sign = 1 if Sex(sex) is Sex.MALE else -1
    return round((mother_cm + father_cm) / 2 + sign * _HALF_SEX_DIFFERENCE_CM, 1)
