"""The plates of the Greulich-Pyle atlas."""

from dataclasses import dataclass

from boneage.inference.growth.published import published_rows
from boneage.inference.radiograph import Sex


@dataclass(frozen=True)
class Standard:
    number: int
    months: int


def nearest_standard(sex: Sex, bone_age_months: float) -> Standard:
    """Midway between two plates, the younger."""
    plates = (
        Standard(int(row["standard"]), int(row["bone_age_months"])) for row in published_rows("gp_plates.csv", sex)
    )
    return min(plates, key=lambda plate: abs(plate.months - bone_age_months))
