"""Single figures, names and times as a report spells them."""

from datetime import datetime

from boneage.inference.assessment import Assessment, RegionAge
from boneage.inference.radiograph import Sex
from boneage.node.clinic.result import Predecessor, Result
from boneage.node.clinic.trend import Earlier

SEXES = {Sex.FEMALE: "female", Sex.MALE: "male"}

Aged = Result | Assessment | Earlier | Predecessor


def whole(number: float) -> int:
    """Halves round away from zero, as a reader expects."""
    return int(number + (0.5 if number >= 0 else -0.5))


def years_and_months(months: float, spelt: bool = False) -> str:
    years, rest = divmod(whole(months), 12)
    if spelt:
        return " ".join(_count(n, unit) for n, unit in ((years, "year"), (rest, "month")) if n) or "0 months"
    return f"{years} y {rest} m"


def _count(number: int, unit: str) -> str:
    return f"{number} {unit}{'s' * (number != 1)}"


def chronological_age(months: float, spelt: bool = False) -> str:
    """In completed months."""
    return "under 1 month" if spelt and months < 1 else years_and_months(int(months), spelt)


def bound(source: Aged) -> str:
    return "at or above" if source.mature else "at or below" if source.at_or_below else ""


def bone_age(source: Aged, spelt: bool = False) -> str:
    assert source.bone_age_months is not None
    return f"{bound(source)} {years_and_months(source.bone_age_months, spelt)}".lstrip()


def region_age(age: RegionAge, spelt: bool = False) -> str:
    return "at or above " * age.at_or_above + years_and_months(age.months, spelt)


def interval(result: Result, spelt: bool = False) -> str:
    assert result.interval_months is not None
    low, high = (years_and_months(months, spelt) if months else "birth" for months in result.interval_months)
    return f"{low} or more" if result.mature else f"{low} to {high}"


def at_least_or_most(result: Result | Earlier) -> str:
    """Goes before a figure that rests on a bone age which is only a bound."""
    return "at least " if result.mature else "at most " if result.at_or_below else ""


def sd_score(result: Result | Earlier) -> str:
    return f"{at_least_or_most(result)}{result.sd_score:+z.2f}"


def conclusion(result: Result) -> str | None:
    """One word for a list or a badge."""
    return result.verdict or ("mature" if result.skeleton_mature else None)


def pace(ratio: float) -> str:
    # Release 0.1 issued two decimals.
    return f"{ratio:z.{1 if round(ratio, 1) == ratio else 2}f}"


def centile(per_cent: float) -> str:
    if not 1 <= per_cent <= 99:
        return "below the 1st centile" if per_cent < 1 else "above the 99th centile"
    rank = whole(per_cent)
    ending = "th" if rank // 10 == 1 else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return f"{rank}{ending} centile"


def adult_height(result: Result) -> str:
    height = result.adult_height
    assert height is not None
    if height.range_cm:
        return f"{whole(height.cm)} cm ({height.range_cm[0]:g} to {height.range_cm[1]:g} cm)"
    return f"{height.cm:.1f} cm" if height.error_cm is None else f"{height.cm:.1f} ± {height.error_cm:.1f} cm"


def refusal(result: Result) -> str:
    assert result.refusal is not None
    return result.refusal.message


def moment(at: datetime) -> str:
    offset = at.isoformat(timespec="minutes")[16:22]
    return f"{at:%Y-%m-%d %H:%M} UTC{offset.removeprefix('+00:00')}"


def person(name: str) -> str:
    """PS3.5 6.2.1: family^given^middle^prefix^suffix, in up to three scripts."""
    scripts = []
    for script in name.split("="):
        family, *rest = script.split("^")
        scripts.append(", ".join(filter(None, (family, " ".join(filter(None, rest))))))
    return " = ".join(scripts).rstrip("= ").strip() if "^" in name else name
