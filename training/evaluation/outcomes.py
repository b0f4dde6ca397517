"""Takes labelled files the way that `boneage assess` does, keeping no pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from boneage.inference.assessment import Assessment
from boneage.inference.assessor import Assessor
from boneage.inference.bulk import assess_files
from boneage.inference.crops import HandFrame
from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.refusal import Refusal
from boneage.inference.scoring import error_months
from boneage.training.case import Case
from boneage.training.progress import track


@dataclass(frozen=True)
class Scored:
    case: Case
    label_months: float
    assessment: Assessment

    @property
    def error_months(self) -> float:
        """Positive where the model reads older than the label."""
        return self.assessment.bone_age_months - self.label_months


class Outcomes(NamedTuple):
    scored: list[Scored]
    refused: list[tuple[Case, Refusal]]


def assess_cases(assessor: Assessor, cases: Sequence[Case]) -> Iterator[tuple[Case, Assessment | Refusal]]:
    """The girls first, then the boys."""

    def by_sex() -> Iterator[tuple[Case, Assessment | Refusal]]:
        for sex in Sex:
            own = [case for case in cases if case.sex is sex]
            findings = assess_files(assessor, (case.path for case in own), sex)
            yield from zip(own, (finding.result for finding in findings), strict=True)

    return track(by_sex(), "Assessing", len(cases))


def score(assessor: Assessor, cases: Sequence[Case]) -> Outcomes:
    outcomes = Outcomes([], [])
    for case, result in assess_cases(assessor, cases):
        if case.months is None:
            raise ValueError(f"{case.path} has no bone age to be scored against")
        if isinstance(result, Refusal):
            outcomes.refused.append((case, result))
        else:
            outcomes.scored.append(Scored(case, case.months, replace(result, distribution=(), features=())))
    return outcomes


def error_of(result: Assessment, reader_months: float) -> float:
    return error_months(
        result.bone_age_months, reader_months, at_or_above=result.mature, at_or_below=result.at_or_below
    )


def frame_in_pixels(image: Radiograph, result: Assessment) -> HandFrame:
    """Where the hand lies in `image.pixels`, which may be smaller than the source image."""
    rows, columns = image.pixels.shape
    return HandFrame.of(result.regions.scaled(columns / image.columns, rows / image.rows))
