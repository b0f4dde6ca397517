"""Adult height by Bayley and Pinneau, J Pediatr 1952;40(4):423-441."""

from dataclasses import dataclass

import numpy as np

from boneage.inference.growth.omission import Omission
from boneage.inference.growth.published import published_rows
from boneage.inference.radiograph import Sex

FIGURE = "Adult height"
CM_PER_INCH = 2.54
PLAUSIBLE_HEIGHT_CM = (40, 230)
# A prediction beyond these comes from a default, a typing error or another unit.
_PLAUSIBLE_ADULT_CM = (110, 220)


@dataclass(frozen=True)
class AdultHeight:
    cm: float
    error_cm: float | None
    """Two SD of the method's error in the paper's healthy children. None at ages that it did not study."""
    from_height_cm: float
    table: str
    """Average, accelerated or delayed."""


def predict_adult_height(
    sex: Sex, age_months: float, bone_age_months: float, height_cm: float
) -> AdultHeight | Omission:
    lead = round(bone_age_months - age_months, 1)
    table = "accelerated" if lead >= 12 else "delayed" if lead <= -12 else "average"
    rows = [row for row in published_rows("bayley_pinneau.csv", sex) if row["maturity"] == table]
    per_cent = _interpolate(rows, "bone_age_months", "percent_mature_height", bone_age_months)
    if per_cent is None:
        first, last = (int(row["bone_age_months"]) / 12 for row in (rows[0], rows[-1]))
        return Omission(
            FIGURE, f"the Bayley-Pinneau {table} table covers bone ages from {first:g} to {last:g} years only"
        )
    adult_cm = height_cm / (per_cent / 100)
    if not _PLAUSIBLE_ADULT_CM[0] <= adult_cm <= _PLAUSIBLE_ADULT_CM[1]:
        return Omission(FIGURE, f"a height of {height_cm:g} cm is not plausible at this bone age")
    errors = list(published_rows("bayley_pinneau_error_sd.csv", sex))
    sd_inches = _interpolate(errors, "age_months", "sd_inches", age_months)
    error_cm = None if sd_inches is None else round(2 * sd_inches * CM_PER_INCH, 1)
    return AdultHeight(round(adult_cm, 1), error_cm, height_cm, table)


def _interpolate(rows: list[dict[str, str]], by: str, column: str, at: float) -> float | None:
    xs, ys = ([float(row[key]) for row in rows] for key in (by, column))
    return float(np.interp(at, xs, ys)) if xs[0] <= at <= xs[-1] else None
