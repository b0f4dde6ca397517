"""From folders of images to located hands, which is all that the cascade's training needs."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from boneage.inference.bundle import DETECTOR_GRAPH, Bundle
from boneage.inference.crops import HandFrame
from boneage.inference.detector import Detector
from boneage.inference.engines import open_engine
from boneage.training.cascade.samples import Located
from boneage.training.case import Case
from boneage.training.detector.labels import Marks
from boneage.training.detector.samples import Outlined
from boneage.training.detector.train import ServedDetector, locate, torch_detector, train_detector
from boneage.training.errors import TrainingError
from boneage.training.labels import split_by_patient
from boneage.training.progress import console
from boneage.training.recipe import Recipe
from boneage.training.workspace import fingerprint, store_images, whole_file

_FEWEST_HELD_OUT = 9  # A 90% conformal interval needs nine residuals.
_HELD_OUT_AT_LEAST = 12  # Of images, since some may show no whole hand.
_GLIMPSE_SCORE = 0.02


@dataclass(frozen=True)
class Sources:
    cases: Sequence[Case]
    regions: dict[Path, Marks] = field(default_factory=dict)
    other_hands: Sequence[Path] = ()
    """Whole hands with no age."""
    not_hands: Sequence[Path] = ()


@dataclass(frozen=True)
class Corpus:
    training: list[Located]
    held_out: list[Located]
    other_hands: list[Located]
    not_hands: list[Located]
    detector: ServedDetector | None
    """None where the shipped detector is kept."""


def prepare(sources: Sources, recipe: Recipe, work: Path) -> Corpus:
    """Decode the images, train the detector if there are region labels, and find each hand."""
    store = partial(store_images, work=work, longest_px=recipe.stored_px)
    files = [case.path for case in sources.cases]
    stored = dict(zip(files, store(files), strict=True))
    other_hands, not_hands = store(sources.other_hands), store(sources.not_hands)
    training, held_out = split_by_patient(sources.cases, recipe.calibration_share, recipe.seed, _HELD_OUT_AT_LEAST)
    _check_enough(len(training), len(held_out))

    trained = None
    if sources.regions:
        marked = [
            Outlined(stored[case.path], marks.outlines(*np.load(stored[case.path], mmap_mode="r").shape))
            for case in training
            if (marks := sources.regions.get(case.path))
        ]
        if not marked:
            raise TrainingError("No training image has region labels.")
        console.print(f"{len(marked)} of the {len(training)} training images have a full set of region labels.")
        naive, trained = train_detector(marked, other_hands, not_hands, recipe, work)
        detector = torch_detector(trained, recipe.detector.side_px, recipe.limits.region_score)
        credulous = torch_detector(naive, recipe.detector.side_px, _GLIMPSE_SCORE)
        identity = fingerprint([float(weight.detach().flatten()[0]) for weight in trained.parameters()])
    else:
        shipped = Bundle.open()
        engine = open_engine(shipped.folder / DETECTOR_GRAPH)
        detector = Detector(engine, shipped.manifest.detector_px, recipe.limits.region_score)
        credulous = Detector(engine, shipped.manifest.detector_px, _GLIMPSE_SCORE)
        identity = shipped.manifest.files[DETECTOR_GRAPH]

    find = partial(_frames, identity=(identity, recipe.limits.region_score), work=work)
    frames = find(detector, [*stored.values(), *other_hands]) | find(credulous, not_hands)
    if missed := [file.name for file, array in stored.items() if array not in frames]:
        console.print(f"No whole hand was found in {len(missed)} images, which are left out: {', '.join(missed[:20])}")
    training_hands, held_out_hands = (
        [
            Located(array, frames[array], case.sex, case.months, case.patient)
            for case in cases
            if (array := stored[case.path]) in frames
        ]
        for cases in (training, held_out)
    )
    _check_enough(len(training_hands), len(held_out_hands))
    return Corpus(
        training_hands,
        held_out_hands,
        [Located(array, frames[array]) for array in other_hands if array in frames],
        [Located(array, frames.get(array) or _central_frame(array)) for array in not_hands],
        trained,
    )


def _check_enough(training: int, held_out: int) -> None:
    if min(training, held_out) < _FEWEST_HELD_OUT:
        raise TrainingError(
            f"There are {training} hands to train on and {held_out} to calibrate on, and each side needs "
            f"{_FEWEST_HELD_OUT}. Add images, or change calibration_share in the recipe."
        )


def _frames(detector: Detector, stored: list[Path], identity: object, work: Path) -> dict[Path, HandFrame]:
    cache = work / f"frames-{fingerprint(identity, [array.name for array in stored])}.npy"
    if not cache.exists():
        rows = [
            astuple(HandFrame.of(seen.regions)) if seen.regions else [np.nan] * 4 for seen in locate(detector, stored)
        ]
        with whole_file(cache) as path:
            np.save(path, np.array(rows))
    return {array: HandFrame(*row) for array, row in zip(stored, np.load(cache).tolist(), strict=True) if row[2] > 0}


def _central_frame(array: Path) -> HandFrame:
    rows, columns = np.load(array, mmap_mode="r").shape
    return HandFrame(columns / 2, rows * 0.75, rows * 0.45, 0.0)
