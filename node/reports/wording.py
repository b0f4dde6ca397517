"""A result in words. Every form and the console take their text from here, so that they cannot disagree."""

from boneage.inference.assessment import Assessment
from boneage.inference.growth.adult_height import AdultHeight
from boneage.inference.growth.maturity import LIMIT_SD, Maturity, Verdict
from boneage.inference.radiograph import Sex
from boneage.node.clinic.amendment import Amendment
from boneage.node.clinic.result import Predecessor, Result
from boneage.node.clinic.trend import SHORTEST_SPAN_MONTHS, Earlier

DISCLAIMER = "Unverified result, not from a certified medical device. It does not look for disease."
SEXES = {Sex.FEMALE: "female", Sex.MALE: "male"}


def years_and_months(months: float, spelt: bool = False) -> str:
    years, rest = divmod(int(months + 0.5), 12)
    if spelt:
        parts = [f"{count} {unit}{'s' * (count != 1)}" for count, unit in ((years, "year"), (rest, "month")) if count]
        return " ".join(parts) or "0 months"
    return f"{years} y {rest} m"


def bone_age(source: Result | Assessment | Earlier | Predecessor, spelt: bool = False) -> str:
    assert source.bone_age_months is not None
    return "at or above " * source.mature + years_and_months(source.bone_age_months, spelt)


def interval(result: Result, spelt: bool = False) -> str:
    assert result.interval_months is not None
    low, high = (years_and_months(months, spelt) for months in result.interval_months)
    return f"{low} or more" if result.mature else f"{low} to {high}"


def sd_score(result: Result, maturity: Maturity) -> str:
    return f"{'at least ' * result.mature}{maturity.sd_score:+z.2f}"


def person(name: str) -> str:
    """PS3.5 6.2.1: family^given^middle^prefix^suffix, in up to three scripts."""
    scripts = []
    for script in name.split("="):
        family, *rest = script.split("^")
        scripts.append(", ".join(filter(None, (family, " ".join(filter(None, rest))))))
    return " = ".join(scripts).rstrip("= ").strip() if "^" in name else name


def figures(result: Result) -> list[tuple[str, str]]:
    """Labels and values, most wanted first. What is missing is in `notes`."""
    return summary(result) + [("Earlier", earlier(then)) for then in reversed(result.earlier)]


def summary(result: Result) -> list[tuple[str, str]]:
    if result.bone_age_months is None:
        return [("Bone age", "not assessed"), ("Reason", refusal(result))]
    rows = [("Bone age", f"{bone_age(result)} ({result.bone_age_months:g} months)")]
    if result.interval_months:
        rows.append(("Model's 90% interval", interval(result)))
    return [*rows, *comparisons(result), ("Method", method(result))]


def comparisons(result: Result) -> list[tuple[str, str]]:
    rows = []
    if result.age_months is not None:
        rows.append(("Chronological age", f"{years_and_months(int(result.age_months))} ({result.age_months:g} months)"))
    if result.difference_months is not None:
        rows.append(("Difference", f"{'at least ' * result.mature}{result.difference_months:+.1f} months"))
    if maturity := result.maturity:
        rows.append(("SD score", f"{sd_score(result, maturity)}, {maturity.verdict}"))
        rows.append(("Population's spread", f"1 SD = {maturity.sd_months:.1f} months"))
    if result.standard:
        plate = f"{years_and_months(result.standard.months)} (no. {result.standard.number})"
        rows.append(("Nearest atlas standard", plate + " or later" * result.mature))
    if result.sex:
        rows.append(("Sex used", SEXES[result.sex]))
    if height := result.adult_height:
        rows.append(("Predicted adult height", _adult_height(height)))
        rows.append(("Height used", _height_used(result, height)))
    return rows


def refusal(result: Result) -> str:
    assert result.refusal is not None
    return result.refusal.message


def method(result: Result) -> str:
    source = f"model {result.estimate.model_id}" if result.estimate else f"read by {result.read_by}"
    return f"{result.scale}, {source}"


def earlier(then: Earlier) -> str:
    text = f"{then.taken_on}: {bone_age(then)} at age {years_and_months(int(then.age_months))}"
    return text if then.change_per_year is None else f"{text}, {then.change_per_year:+z.2f} y per year since"


def dictation(result: Result) -> str:
    """A paragraph to paste into the radiologist's report. It carries the cautions that bear on its figures."""
    if result.bone_age_months is None:
        return f"Bone age was not assessed. {refusal(result)}"
    sex = f" ({SEXES[result.sex]})" if result.sex else ""
    source = f"model's 90% interval {interval(result, spelt=True)}" if result.estimate else f"read by {result.read_by}"
    sentences = [f"Bone age by the {result.scale} method{sex} is {bone_age(result, spelt=True)} ({source})."]
    if result.standard:
        plate = years_and_months(result.standard.months, spelt=True) + " or later" * result.mature
        sentences.append(f"The nearest atlas standard is {plate}.")
    if result.age_months is not None:
        sentences.append(f"Chronological age is {years_and_months(int(result.age_months), spelt=True)}.")
    if maturity := result.maturity:
        sentences.append(_maturation(result, maturity))
    if height := result.adult_height:
        used = _height_used(result, height)
        sentences.append(
            f"Predicted adult height (Bayley-Pinneau) is {_adult_height(height)}, from a height of {used}."
        )
    if result.earlier:
        last = result.earlier[-1]
        pace = last.change_per_year
        since = "" if pace is None else f"; it has since changed by {pace:+z.2f} years a year"
        sentences.append(f"On {last.taken_on} the bone age was {bone_age(last, spelt=True)}{since}.")
    return " ".join(sentences + cautions(result))


def notes(result: Result) -> list[str]:
    """Everything that a reader should know besides the figures, most pressing first."""
    return [*changes(result), *cautions(result), *omissions(result), *conventions(result), DISCLAIMER]


def changes(result: Result) -> list[str]:
    lines = []
    if old := result.replaces:
        said = "no age" if old.bone_age_months is None else bone_age(old)
        lines.append(f"Replaces the report of {old.issued_at:%Y-%m-%d %H:%M}, which gave {said}.")
    lines += [f"{each.reader} set {_changed(each)} on {each.at:%Y-%m-%d %H:%M}." for each in result.amendments]
    if result.read_by and (model := result.assessment) and model.sex == result.sex:
        lines.append(f"Model {model.model_id} gave {bone_age(model)}.")
    return lines


def cautions(result: Result) -> list[str]:
    lines = []
    if result.mature:
        lines.append("The skeleton is mature, so the bone age is a lower bound.")
    if result.estimate and result.estimate.below_validated_range:
        lines.append("The bone age is below the range in which the model was validated.")
    if result.assessment and result.assessment.hands_seen > 1:
        lines.append(
            f"Of {result.assessment.hands_seen} hands on the image, the one towards the {_place(result)} "
            "of the image as sent was assessed; its side is unknown."
        )
    if result.earlier and (result.earlier[-1].change_per_year or 0) < 0:
        lines.append("Bone age cannot fall, so the drop since the last study is an error in one or both ages.")
    sources = {each.model_id for each in result.earlier} | {result.estimate.model_id if result.estimate else None}
    if len(sources) > 1:
        named = ", ".join(sorted(f"model {each}" if each else "a reader" for each in sources))
        lines.append(f"The trend joins ages from different sources ({named}), which may explain part of the change.")
    return lines


def omissions(result: Result) -> list[str]:
    lines = [f"{each.figure} not given: {each.reason}." for each in result.omissions]
    if result.adult_height and result.adult_height.error_cm is None:
        lines.append("Error range of the adult height not given: none is published for this chronological age.")
    if result.earlier and result.earlier[-1].change_per_year is None:
        mature = result.mature or result.earlier[-1].mature
        why = "the skeleton is mature" if mature else f"the last study is under {SHORTEST_SPAN_MONTHS} months old"
        lines.append(f"Change per year not given: {why}.")
    return lines


def conventions(result: Result) -> list[str]:
    lines = []
    if result.maturity and result.sd_curve:
        lines.append(
            f"SD score = (bone age - chronological age) / SD, with the SD from {result.sd_curve.table_name}. "
            f"Normal is within ±{LIMIT_SD}."
        )
        if result.maturity.verdict is Verdict.BORDERLINE:
            lines.append(f"Borderline means that the model's interval crosses a {LIMIT_SD} SD limit.")
    if height := result.adult_height:
        error = "; ± is 2 SD of that method's error in healthy children" if height.error_cm is not None else ""
        lines.append(f"Adult height is by the Bayley-Pinneau {height.table} table{error}.")
    return lines


def _maturation(result: Result, maturity: Maturity) -> str:
    score = f"SD score {sd_score(result, maturity)}; 1 SD is {maturity.sd_months:.1f} months at this age"
    why = ""
    if maturity.verdict is Verdict.BORDERLINE:  # pasted without the notes, beside a score that may look normal
        side = Verdict.DELAYED if maturity.sd_score < 0 else Verdict.ADVANCED
        why = f": the model's interval allows both normal and {side}"
    return f"Skeletal maturation is {maturity.verdict} ({score}){why}."


def _adult_height(height: AdultHeight) -> str:
    return f"{height.cm:.1f} cm" if height.error_cm is None else f"{height.cm:.1f} ± {height.error_cm:.1f} cm"


def _height_used(result: Result, height: AdultHeight) -> str:
    return f"{height.from_height_cm:g} cm ({'entered' if result.height_entered else 'header, date unknown'})"


def _changed(amendment: Amendment) -> str:
    parts = (
        amendment.bone_age_months is not None and f"the bone age to {years_and_months(amendment.bone_age_months)}",
        amendment.sex and f"the sex to {SEXES[amendment.sex]}",
        amendment.birth_date and f"the birth date to {amendment.birth_date}",
        amendment.height_cm and f"the height to {amendment.height_cm:g} cm",
    )
    return " and ".join(part for part in parts if isinstance(part, str))


def _place(result: Result) -> str:
    assert result.assessment is not None
    x, y = result.assessment.regions.hand.centre
    across, down = x / max(result.header.columns, 1) - 0.5, y / max(result.header.rows, 1) - 0.5
    if abs(across) >= abs(down):
        return "left" if across < 0 else "right"
    return "top" if down < 0 else "bottom"
