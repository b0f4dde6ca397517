"""The child's age on the day of the radiograph."""

from calendar import monthrange
from datetime import date

from boneage.inference.growth.omission import Omission
from boneage.node.clinic.header import SourceHeader

FIGURE = "Chronological age"
_OLDEST_MONTHS = 100 * 12


def months_between(first: date, last: date) -> float:
    """Whole on the same day of a later month and not before, so that a birthday is exact."""
    months = (last.year - first.year) * 12 + last.month - first.month
    part = (last.day - first.day) / max(monthrange(last.year, last.month)[1], first.day)
    return round(months + min(part, -0.1 if part < 0 else 0.9), 1)


def chronological_age(header: SourceHeader, birth_date: date | None) -> float | Omission:
    if birth_date and header.taken_on:
        if header.taken_on < birth_date:
            return Omission(FIGURE, "the study date is before the birth date", "age_before_birth")
        if (months := months_between(birth_date, header.taken_on)) > _OLDEST_MONTHS:
            return Omission(FIGURE, "the birth date is not plausible", "age_implausible")
        return months
    if header.stated_age_months is not None:
        return header.stated_age_months
    missing = "study" if birth_date else "birth"
    return Omission(FIGURE, f"no {missing} date is recorded", f"age_no_{missing}_date")
