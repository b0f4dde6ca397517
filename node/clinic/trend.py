"""A child's earlier results, and the change since each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from boneage.node.clinic.age import months_between

if TYPE_CHECKING:
    from boneage.node.clinic.result import Result

SHORTEST_SPAN_MONTHS = 5.5
"""Half a year, for a visit that comes a little early too. Over less, the error of two ages swamps the pace."""
MEASUREMENT_ERROR_MONTHS = 6
"""A smaller change of bone age is within the error of two measurements."""


@dataclass(frozen=True)
class Earlier:
    taken_on: date
    age_months: float
    bone_age_months: float
    mature: bool
    model_id: str | None
    """None for a reader's age."""
    change_per_year: float | None = None
    """The pace: the bone age gained since then, divided by the time that has passed."""
    entered_by: str | None = None
    """The reader who typed it in, for an age from before the node."""
    study_uid: str | None = None
    at_or_below: bool = False
    sd_score: float | None = None
    adult_height_cm: float | None = None
    span_months: float | None = None
    change_months: float | None = None
    """None where either age is only a bound."""


def other_studies(result: "Result", results: Iterable["Result"]) -> list["Result"]:
    """Those of `results` that are the same child's, in another study."""
    patient, study_uid = result.patient, result.header.study_uid
    return [each for each in results if each.header.study_uid != study_uid and patient.is_same_child(each.patient)]


def history(result: "Result", others: Sequence["Result"]) -> tuple[Earlier, ...]:
    """The ages before this one, oldest first, from the child's other studies and from readers' entries."""
    today = result.header.taken_on
    if today is None or result.bone_age_months is None or result.age_months is None:
        return ()
    assessed = list(_assessed(result, others))
    days = {then.taken_on for then in assessed}
    entered = [then for then in _entered(result, others) if then.taken_on not in days]
    before = (_with_change(result, then, today) for then in assessed + entered if then.taken_on < today)
    return tuple(sorted(before, key=lambda then: then.taken_on))


def _assessed(result: "Result", others: Sequence["Result"]) -> Iterable[Earlier]:
    by_study = {}
    # A study counts once: by a reader's age if it has one, else by its latest.
    for other in sorted(others, key=lambda each: (each.read_by is not None, each.issued_at)):
        then = other.header.taken_on
        if then is None or other.scale != result.scale or other.bone_age_months is None or other.age_months is None:
            continue
        by_study[other.header.study_uid] = Earlier(
            taken_on=then,
            age_months=other.age_months,
            bone_age_months=other.bone_age_months,
            mature=other.mature,
            model_id=other.estimate.model_id if other.estimate else None,
            study_uid=other.header.study_uid,
            at_or_below=other.at_or_below,
            sd_score=other.sd_score,
            adult_height_cm=other.adult_height_cm if result.gives_adult_height else None,
        )
    return by_study.values()


def _entered(result: "Result", others: Sequence["Result"]) -> Iterator[Earlier]:
    amendments = sorted((each for study in (*others, result) for each in study.amendments), key=lambda each: each.at)
    latest = {each.earlier_age.taken_on: (each.earlier_age, each) for each in amendments if each.earlier_age}
    for then, (entry, amendment) in latest.items():
        months, born = entry.bone_age_months, result.birth_date
        if months is None or born is None or then < born or amendment.scale != result.scale:
            continue
        age = months_between(born, then)
        sd = result.sd_curve.at(age) if result.sd_curve else None
        score = round((months - age) / sd, 2) if sd else None
        yield Earlier(then, age, round(months, 1), False, None, entered_by=amendment.reader, sd_score=score)


def _with_change(result: "Result", then: Earlier, today: date) -> Earlier:
    assert result.bone_age_months is not None
    span = months_between(then.taken_on, today)
    if result.skeleton_mature or result.at_or_below or then.mature or then.at_or_below:
        return replace(then, span_months=span)
    change = round(result.bone_age_months - then.bone_age_months, 1)
    pace = round(change / span, 1) + 0.0 if span >= SHORTEST_SPAN_MONTHS else None
    return replace(then, span_months=span, change_months=change, change_per_year=pace)
