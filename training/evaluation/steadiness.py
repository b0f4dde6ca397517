"""Whether one hand keeps its age however it is presented, and whether what is no whole hand gets none."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from boneage.inference.assessment import Assessment
from boneage.inference.assessor import Assessor
from boneage.inference.crops import HandFrame
from boneage.inference.image_names import Folder
from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.reading import find_images, read_radiograph
from boneage.inference.refusal import Refusal
from boneage.training.case import Case
from boneage.training.errors import TrainingError
from boneage.training.evaluation.alterations import HARMLESS, SPOILING, altered
from boneage.training.evaluation.statistics import mean_interval
from boneage.training.evaluation.summary import Figures
from boneage.training.progress import track

Verdict = float | Refusal
"""A bone age in months, or why there is none."""


def under_alteration(assessor: Assessor, cases: Sequence[Case], most_hands: int) -> Figures:
    """Of a fixed sample of the hands, those that are assessed as they stand are altered."""
    random = np.random.default_rng(0)
    cases = [cases[index] for index in random.permutation(len(cases))[:most_hands]]
    alterations = HARMLESS | SPOILING
    originals: list[Verdict] = []
    verdicts: dict[str, list[Verdict]] = {name: [] for name in alterations}
    for case in track(cases, "Altering hands", len(cases)):
        image = read_radiograph(case.path, case.sex)
        result = _assess(assessor, image)
        originals.append(_verdict(result))
        if isinstance(image, Radiograph) and isinstance(result, Assessment):
            rows, columns = image.pixels.shape
            frame = HandFrame.of(result.regions.scaled(columns / image.columns, rows / image.rows))
            copies = (altered(image, alteration, frame, random) for alteration in alterations.values())
            for name, verdict in zip(alterations, _verdicts(assessor, copies), strict=True):
                verdicts[name].append(verdict)
    ages = [verdict for verdict in originals if not isinstance(verdict, Refusal)]
    return {
        "hands": _tally(originals),
        "altered": {name: _shifts(ages, verdicts[name]) for name in HARMLESS},
        "spoilt": {name: _tally(verdicts[name]) for name in SPOILING},
    }


def against_copies(assessor: Assessor, cases: Sequence[Case], copies: Path) -> Figures:
    """A second folder holds some of the same hands under the same names, at another size say."""
    folder = Folder(copies)
    pairs = [(case, found[0]) for case in cases if len(found := folder.named(case.path.name)) == 1]
    if not pairs:
        raise TrainingError(f"{copies} holds no image named like one of the hands")
    verdicts = (
        _verdicts(assessor, (read_radiograph(path, case.sex) for path in (case.path, copy)))
        for case, copy in track(pairs, f"Comparing with {copies.name}", len(pairs))
    )
    kept = [(age, other) for age, other in verdicts if not isinstance(age, Refusal)]
    return _shifts([age for age, _ in kept], [other for _, other in kept])


def admitted(assessor: Assessor, folder: Path) -> Figures:
    """How many of a folder's images get an age, with a count for each folder inside it."""
    paths = list(find_images(folder))
    if not paths:
        raise TrainingError(f"{folder} holds no images")
    verdicts = _verdicts(assessor, map(_with_some_sex, track(paths, f"Assessing {folder.name}", len(paths))))
    parts = defaultdict(list)
    for path, verdict in zip(paths, verdicts, strict=True):
        if path.parent != folder:
            parts[path.relative_to(folder).parts[0]].append(verdict)
    return {**_tally(verdicts), "parts": {name: _tally(part) for name, part in parts.items()}}


def _with_some_sex(path: Path) -> Radiograph | Refusal:
    # Without one every image would be refused, and the count would flatter. These ages are counted, never shown.
    image = read_radiograph(path)
    return read_radiograph(path, Sex.FEMALE) if isinstance(image, Radiograph) and image.sex is None else image


def _assess(assessor: Assessor, image: Radiograph | Refusal) -> Assessment | Refusal:
    return image if isinstance(image, Refusal) else assessor.assess(image)


def _verdict(result: Assessment | Refusal) -> Verdict:
    return result if isinstance(result, Refusal) else result.bone_age_months


def _verdicts(assessor: Assessor, images: Iterable[Radiograph | Refusal]) -> list[Verdict]:
    return [_verdict(_assess(assessor, image)) for image in images]


def _tally(verdicts: Sequence[Verdict]) -> Figures:
    refusals = Counter(verdict.reason.value for verdict in verdicts if isinstance(verdict, Refusal))
    return {
        "images": len(verdicts),
        "assessed": len(verdicts) - refusals.total(),
        "refusal_rate": round(refusals.total() / len(verdicts), 4) if verdicts else None,
        "refusals": dict(refusals.most_common()),
    }


def _shifts(ages: Sequence[float], others: Sequence[Verdict]) -> Figures:
    shifts = np.array([other - age for age, other in zip(ages, others, strict=True) if not isinstance(other, Refusal)])
    seen = bool(shifts.size)
    return {
        **_tally(others),
        "mean_shift_months": round(float(np.abs(shifts).mean()), 3) if seen else None,
        "mean_shift_interval_months": mean_interval(np.abs(shifts)) if seen else None,
        "bias_months": round(float(shifts.mean()), 3) if seen else None,
        "largest_shift_months": round(float(np.abs(shifts).max()), 3) if seen else None,
    }
