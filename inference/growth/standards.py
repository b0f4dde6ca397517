"""The plates of the Greulich-Pyle atlas."""

from dataclasses import dataclass
from functools import cache

from boneage.inference.growth.published import published_rows
from boneage.inference.radiograph import Sex


@dataclass(frozen=True)
class Standard:
    number: int
    months: int


@cache
def standards(sex: Sex | str) -> tuple[Standard, ...]:
    """Youngest first."""
    rows = published_rows("gp_plates.csv", sex)
    return tuple(Standard(int(row["standard"]), int(row["bone_age_months"])) for row in rows)


def nearest_standard(sex: Sex | str, bone_age_months: float) -> Standard:
    """Midway between two plates, the younger."""
    return min(standards(sex), key=lambda plate: abs(plate.months - bone_age_months))
