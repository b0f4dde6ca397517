"""A result's figures as labels and values."""

from boneage.node.clinic.result import Result
from boneage.node.clinic.trend import Earlier
from boneage.node.reports.wording import phrases
from boneage.node.reports.wording.phrases import years_and_months

Rows = list[tuple[str, str]]


def headline(result: Result) -> str:
    if result.bone_age_months is None:
        return "Withdrawn" if result.withdrawn else "Not assessed"
    return phrases.bone_age(result)


def figures(result: Result) -> Rows:
    """Most wanted first. What is missing is in `notes`."""
    return summary(result) + [("Earlier", earlier(then)) for then in reversed(result.earlier)]


def summary(result: Result) -> Rows:
    if result.bone_age_months is None:
        return [("Bone age", headline(result).lower()), ("Reason", phrases.refusal(result))]
    rows = [("Bone age", f"{phrases.bone_age(result)} ({result.bone_age_months:g} months)")]
    if result.interval_months:
        rows.append(("Model's 90% interval", phrases.interval(result)))
    return [*rows, *comparisons(result), *regions(result), ("Method", method(result))]


def comparisons(result: Result) -> Rows:
    rows = []
    if (age := result.age_months) is not None:
        rows.append(("Chronological age", f"{phrases.chronological_age(age)} ({age:g} months)"))
    if result.difference_months is not None:
        rows.append(("Difference", f"{phrases.at_least_or_most(result)}{result.difference_months:+z.1f} months"))
    if result.maturity and result.sd_score is not None:
        rows.append(("SD score", ", ".join(filter(None, (phrases.sd_score(result), result.verdict)))))
        rows.append(("1 SD at this age", f"{result.maturity.sd_months:.1f} months"))
    elif conclusion := phrases.conclusion(result):
        rows.append(("Skeletal maturation", str(conclusion)))
    if result.standard:
        plate = f"{years_and_months(result.standard.months)} (no. {result.standard.number})"
        rows.append(("Nearest atlas standard", plate + " or later" * result.mature + " or less" * result.at_or_below))
    if result.sex:
        rows.append(("Sex", phrases.SEXES[result.sex]))
    return rows + _heights(result)


def _heights(result: Result) -> Rows:
    rows = []
    if cm := result.height_cm:
        rows.append(("Height, as entered" if result.height_entered else "Last recorded height", f"{cm:g} cm"))
    if (height := result.height) and height.centile is not None:
        rows.append(("Height SD score", f"{height.sd_score:+z.2f}, {phrases.centile(height.centile)}"))
    if result.adult_height:
        rows.append(("Predicted adult height", phrases.adult_height(result)))
    if result.target_height_cm:
        rows.append(("Target height", f"{phrases.whole(result.target_height_cm)} cm"))
    return rows


def regions(result: Result) -> Rows:
    return [(age.region.label.capitalize(), phrases.region_age(age)) for age in result.region_ages]


def method(result: Result) -> str:
    source = f"model {result.estimate.model_id}" if result.estimate else f"read by {result.read_by}"
    return f"{result.scale}, {source}"


def earlier(then: Earlier) -> str:
    parts = (
        f"{then.taken_on}: {phrases.bone_age(then)} at age {phrases.chronological_age(then.age_months)}",
        then.sd_score is not None and f"SD score {phrases.sd_score(then)}",
        then.adult_height_cm is not None and f"predicted height {phrases.whole(then.adult_height_cm)} cm",
        then.change_per_year is not None and f"ΔBA/ΔCA since then {phrases.pace(then.change_per_year)}",
        then.entered_by and f"from an earlier report, entered by {then.entered_by}",
    )
    return ", ".join(part for part in parts if isinstance(part, str))
