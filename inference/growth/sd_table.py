"""How widely bone age varies among healthy children of one sex and age."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from boneage.inference.growth.published import FOLDER
from boneage.inference.radiograph import Sex
from boneage.inference.spreadsheet import Row, SpreadsheetError, read_table

_COLUMNS = {
    "sex": ("sex", "gender"),
    "age_months": ("age_months", "age in months", "age mo", "chronological_age_months"),
    "age_years": ("age_years", "age in years", "age y", "chronological_age_years"),
    "sd_months": ("sd_months", "sd in months", "sd mo", "standard deviation months"),
    "sd_years": ("sd_years", "sd in years", "sd y", "standard deviation years"),
}
_LIMITS_MONTHS = {"age": (0, 300), "sd": (0.1, 36)}


@dataclass(frozen=True)
class SdCurve:
    """One sex's rows, by rising chronological age."""

    table_name: str
    ages_months: tuple[float, ...]
    sds_months: tuple[float, ...]

    def at(self, age_months: float) -> float | None:
        """The SD, or None outside the table."""
        return self.nearest(age_months) if self.ages_months[0] <= age_months <= self.ages_months[-1] else None

    def nearest(self, age_months: float) -> float:
        """The SD, which outside the table is that of its nearest row."""
        return float(np.interp(age_months, self.ages_months, self.sds_months))


@dataclass(frozen=True)
class SdTable:
    curves: Mapping[Sex, SdCurve]

    @classmethod
    def read(cls, path: Path | str) -> "SdTable":
        """A site's own table. Each heading names its unit, since an SD of 1 could be a month or a year."""
        path = Path(path)
        table = read_table(path, _COLUMNS, required=("sex", ("age_months", "age_years"), ("sd_months", "sd_years")))
        sds: dict[Sex, dict[float, float]] = {sex: {} for sex in Sex}
        for row in table.rows:
            sex, age, sd = row.sex("sex"), _months(row, "age"), _months(row, "sd")
            if sds[sex].setdefault(age, sd) != sd:
                raise SpreadsheetError(f"{path}, row {row.number} gives a second SD for sex {sex} at {age:g} months")
        curves = {}
        for sex, by_age in sds.items():
            if len(by_age) < 2:
                raise SpreadsheetError(f"{path} needs at least two ages for sex {sex}")
            ages = tuple(sorted(by_age))
            curves[sex] = SdCurve(f"the site's table {path.name}", ages, tuple(by_age[age] for age in ages))
        return cls(curves)


@cache
def brush_table() -> SdTable:
    curves = SdTable.read(FOLDER / "brush_sd.csv").curves
    name = "the Brush Foundation table (Greulich and Pyle, 1959)"
    return SdTable({sex: replace(curve, table_name=name) for sex, curve in curves.items()})


def _months(row: Row, quantity: str) -> float:
    key, factor = (f"{quantity}_months", 1) if f"{quantity}_months" in row.headers else (f"{quantity}_years", 12)
    value = row.decimal(key)
    low, high = _LIMITS_MONTHS[quantity]
    if value is None or not low <= value * factor <= high:
        raise row.error(key, f"must be from {low / factor:.2g} to {high / factor:g}")
    return round(value * factor, 3)
