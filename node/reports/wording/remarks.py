"""What a reader should know besides the figures."""

from collections.abc import Iterator
from typing import Self

from boneage.inference.growth.maturity import IMPLAUSIBLE_SD, LIMIT_SD, Verdict
from boneage.node.clinic.amendment import Amendment
from boneage.node.clinic.result import Result
from boneage.node.clinic.trend import MEASUREMENT_ERROR_MONTHS, Earlier
from boneage.node.reports.wording import phrases
from boneage.node.reports.wording.phrases import years_and_months

DISCLAIMER = "Unverified result, not from a certified medical device. It does not look for disease."
TRIAL = "Trial only: this is not a patient's report."


class Note(str):
    """A sentence, with a code by which a site's template can translate it."""

    code: str

    @classmethod
    def of(cls, code: str, text: str) -> Self:
        note = cls(text)
        note.code = code
        return note


def notes(result: Result) -> list[str]:
    """Most pressing first."""
    return [*changes(result), *cautions(result), *omissions(result), *conventions(result), disclaimer(result)]


def disclaimer(result: Result) -> str:
    if not (signature := result.signature):
        return DISCLAIMER
    signer = phrases.person(signature.full_name) + f" ({signature.organization})" * bool(signature.organization)
    return (
        f"Signed by {signer} on {phrases.moment(signature.at)}. "
        "The software is not a certified medical device. It does not look for disease."
    )


def changes(result: Result) -> list[str]:
    """What this report replaces, and who changed what."""
    lines = []
    if old := result.replaces:
        when = phrases.moment(old.issued_at)
        if result.withdrawn:
            lines.append(f"Withdraws the report of {when}, whose figures must not be used.")
        elif old.void:
            lines.append(f"Replaces the report of {when}, whose figures must not be used.")
        elif old.withdrawn:
            lines.append(f"Replaces the withdrawal of {when}.")
        else:
            said = "no age" if old.bone_age_months is None else phrases.bone_age(old)
            lines.append(f"Replaces the report of {when}, which gave {said}.")
            if old.changed_details:
                lines.append(f"The image's header now has another {' and '.join(old.changed_details)}.")
            if old.other_image:
                lines.append("That report was of another image.")
            if old.quoted_stale_age:
                lines.append("That report quoted an earlier bone age that no longer stands.")
    lines += [f"{each.reader} {_changed(each)} on {phrases.moment(each.at)}." for each in result.amendments]
    if result.read_by and (model := result.assessment) and model.sex == result.sex:
        lines.append(f"Model {model.model_id} gave {phrases.bone_age(model)}.")
    return lines


def cautions(result: Result) -> list[Note]:
    """Whatever changes the meaning of a figure."""
    found = [("trial", TRIAL)] if result.trial else []
    if result.bone_age_months is not None:
        found += [*_about_the_facts(result), *_about_the_age(result), *_about_the_trend(result)]
    return [Note.of(code, text) for code, text in found]


def _about_the_facts(result: Result) -> Iterator[tuple[str, str]]:
    if result.implausible:
        far = f"The bone age is more than {IMPLAUSIBLE_SD} SD from the chronological age"
        yield "check_facts", f"{far}: check the birth date, the sex and whose hand this is."
    if result.other_images_months:
        ages = " and ".join(years_and_months(months, spelt=True) for months in result.other_images_months)
        others = "Another image in this study gives" if len(result.other_images_months) == 1 else "Other images give"
        yield "images_differ", f"{others} {ages}, over a year from this one: check that all are of this child."
    if result.height and result.height.implausible:
        yield "check_height", f"The height is more than {IMPLAUSIBLE_SD} SD from the mean for the age: check it."
    if result.height_cm and (then := result.height_unchanged_since):
        yield "height_doubtful", f"The recorded height is the same as on {then}, so it is probably out of date."


def _about_the_age(result: Result) -> Iterator[tuple[str, str]]:
    if not (estimate := result.estimate):
        return
    if result.verdict is Verdict.BORDERLINE:
        yield "borderline", f"Borderline means that the model's interval crosses a {LIMIT_SD} SD limit."
    if result.maturity and result.maturity.uncertain:
        yield (
            "score_imprecise",
            "The interval is wider than the normal range at this age, so the SD score is imprecise.",
        )
    if estimate.mature and result.verdict is Verdict.NORMAL:
        yield "mature_lower_bound", "A mature hand gives only a lower bound, so an advance cannot be excluded."
    if estimate.at_or_below:
        yield "at_or_below", "The model cannot tell younger hands apart, so the bone age is an upper bound."
    elif estimate.below_validated_range:
        yield "below_validated_range", "The bone age is below the range in which the model was validated."
    ages = {age.region: phrases.region_age(age, spelt=True) for age in estimate.region_ages}
    if estimate.discordant_regions and set(estimate.discordant_regions) <= ages.keys():
        older, younger = estimate.discordant_regions
        reads = f"the {older.label} read {ages[older]} and the {younger.label} {ages[younger]}"
        yield "discordant_regions", f"Maturation is uneven: {reads}, a gap seen in fewer than 5% of hands."
    if estimate.hands_seen > 1:
        text = (
            f"Of {estimate.hands_seen} hands, the age is that of the one at the {_place(result)} of the image as sent"
        )
        if others := " and ".join(years_and_months(months, spelt=True) for months in estimate.other_hands_months):
            yield "hands_agree", f"{text}; the other reading, {others}, agrees."
        else:
            yield "one_hand_of_several", f"{text}; no other was read."


def _about_the_trend(result: Result) -> Iterator[tuple[str, str]]:
    if not result.earlier:
        return
    compared = dict.fromkeys(filter(None, (result.earlier[-1], result.paced_from)))
    for then in compared:
        change, limit = then.change_months, MEASUREMENT_ERROR_MONTHS
        since = f" since {then.taken_on}" * (len(compared) > 1)
        if change is not None and abs(change) < limit:
            within = f"within the error of two measurements (under {limit} months)"
            yield "change_within_error", f"The change{since} is {within}."
        elif change is not None and change < 0:
            drop = f"this drop{since} exceeds the usual error"
            yield "bone_age_fell", f"Bone age does not fall, and {drop}: review both images."
    today = f"model {result.estimate.model_id}" if result.estimate else "a reader"
    if len(sources := {today, *map(_source, compared)}) > 1:
        named = ", ".join(sorted(sources))
        yield "mixed_sources", f"The ages come from different sources ({named}), which may explain part of the change."


def omissions(result: Result) -> list[Note]:
    """Why each missing figure is missing. Figures that are missing for one reason share a sentence."""
    missing = [(each.code, each.figure, each.reason) for each in result.omissions]
    if result.adult_height and result.adult_height.error_cm is None:
        missing.append(("", "Error range of the adult height", "none is published for this chronological age"))
    if result.height and result.height.sd_score is None:
        missing.append(("height_too_young", "Height SD score", "the CDC charts begin at 2 years"))
    if result.target_height_cm is None and (result.mother_height_cm or result.father_height_cm):
        missing.append(("one_parent", "Target height", "only one parent's height is entered"))
    if result.earlier and result.pace is None:
        if result.read_by and result.skeleton_mature:
            missing.append(("pace_bound", "Rate of maturation", "the skeleton is mature"))
        elif phrases.bound(result) or phrases.bound(result.earlier[-1]):
            missing.append(("pace_bound", "Rate of maturation", "one of the two ages is only a bound"))
        else:
            missing.append(("pace_too_soon", "Rate of maturation", "the last study is under 6 months old"))
    by_reason: dict[str, tuple[str, str]] = {}
    for code, figure, reason in missing:
        if reason in by_reason:
            code, figure = by_reason[reason][0], f"{by_reason[reason][1]} and {figure[0].lower()}{figure[1:]}"
        by_reason[reason] = code, figure
    return [Note.of(code, f"{figure} not given: {reason}.") for reason, (code, figure) in by_reason.items()]


def conventions(result: Result) -> list[str]:
    """How the figures were reached."""
    lines = []
    if result.sd_curve and result.sd_score is not None:
        lines.append(
            f"SD score = (bone age - chronological age) / SD, with the SD from {result.sd_curve.table_name}."
            + f" Normal is within ±{LIMIT_SD}." * bool(result.verdict)
        )
    elif result.sd_curve and result.verdict:
        what = "whole interval" if result.interval_months else "bone age"
        lines.append(
            f"Called {result.verdict} because the {what} lies beyond {LIMIT_SD} SD "
            f"of the nearest row of {result.sd_curve.table_name}."
        )
    if height := result.adult_height:
        tables = f"{height.table} table" + (f", blended with the {height.blended_with}" if height.blended_with else "")
        error = "2 SD of the method's error in healthy children"
        if height.range_cm and result.interval_months:
            error = f" Its range joins the bone age's interval with {error}."
        else:
            error = f" Its range is {error}." if height.error_cm is not None else ""
        lines.append(f"Adult height is by the Bayley-Pinneau {tables}.{error}")
    sources = (
        result.height and result.height.sd_score is not None and "Height SD score and centile are by CDC 2000.",
        result.target_height_cm
        and f"Target height is from the mother's {result.mother_height_cm:g} cm "
        f"and the father's {result.father_height_cm:g} cm.",
        result.pace is not None and "ΔBA/ΔCA is the bone age gained, divided by the time passed; about 1 is usual.",
    )
    return lines + [line for line in sources if isinstance(line, str)]


def _source(then: Earlier) -> str:
    return "an earlier report" if then.entered_by else f"model {then.model_id}" if then.model_id else "a reader"


def _changed(amendment: Amendment) -> str:
    settings = (
        amendment.bone_age_months is not None and f"the bone age to {years_and_months(amendment.bone_age_months)}",
        amendment.sex and f"the sex to {phrases.SEXES[amendment.sex]}",
        amendment.birth_date and f"the birth date to {amendment.birth_date}",
        amendment.height_cm and f"the height to {amendment.height_cm:g} cm",
        amendment.mother_height_cm and f"the mother's height to {amendment.mother_height_cm:g} cm",
        amendment.father_height_cm and f"the father's height to {amendment.father_height_cm:g} cm",
    )
    deeds = [f"set {what}"] if (what := " and ".join(each for each in settings if isinstance(each, str))) else []
    if entry := amendment.earlier_age:
        deeds.append(f"{'took back' if entry.bone_age_months is None else 'entered'} the bone age of {entry.taken_on}")
    return " and ".join(deeds)


def _place(result: Result) -> str:
    assert result.assessment is not None
    x, y = result.assessment.regions.hand.centre
    across, down = x / max(result.header.columns, 1) - 0.5, y / max(result.header.rows, 1) - 0.5
    if abs(across) >= abs(down):
        return "left" if across < 0 else "right"
    return "top" if down < 0 else "bottom"
