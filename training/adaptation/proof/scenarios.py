"""Sites that the proof simulates: a harsher scanner, other readers, and clinics with their own mix of ages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from boneage.inference.radiograph import Pixels
from boneage.inference.reading import read_radiograph
from boneage.inference.refusal import Refusal
from boneage.training.adaptation.hands import Hands
from boneage.training.augmentation import blurred, to_unit_range
from boneage.training.case import Case
from boneage.training.errors import TrainingError
from boneage.training.progress import track

READERS_HIGH_MONTHS = 6
_SMALL_CHILD_MONTHS = 84
_DELAY_MONTHS = 24


def on_harsher_scanner(pixels: Pixels, random: Generator) -> Pixels:
    """A coarse, noisy detector behind heavy edge enhancement and a steep tone curve."""
    pixel = max(pixels.shape) / 400
    grey = to_unit_range(pixels)
    grey = blurred(grey, 0.9 * pixel)
    grey += 0.08 * grey.std() * random.standard_normal(grey.shape, np.float32)
    grey += 3 * (grey - blurred(grey, 4 * pixel))
    return np.asarray(np.rint(127.5 + 127.5 * np.tanh(0.5 * (grey - grey.mean()) / grey.std() - 0.4)), np.uint8)


def rescanned(cases: Sequence[Case], folder: Path) -> list[Case]:
    """The same children, in files that the harsher scanner made."""
    random = np.random.default_rng(0)
    copies = []
    for number, case in enumerate(track(cases, "Simulating a scanner", len(cases))):
        radiograph = read_radiograph(case.path, policy=None)
        if isinstance(radiograph, Refusal):
            raise TrainingError(f"{case.path}: {radiograph.message}")
        copies.append(replace(case, path=folder / f"{number}.png"))
        cv2.imwrite(str(copies[-1].path), on_harsher_scanner(radiograph.pixels, random))
    return copies


def read_high(hands: Hands) -> Hands:
    return replace(hands, months=hands.months + READERS_HIGH_MONTHS)


def small_children(hands: Hands) -> Hands:
    return hands[hands.months < _SMALL_CHILD_MONTHS]


def mostly_delayed(hands: Hands) -> Hands:
    """A third of the hands, drawn so that their bone ages average about two years less than the whole site's.

    The model never sees a birth date, so this is all that a clinic of delayed children is to it.
    """
    months = hands.months.double().numpy()
    luck = np.random.default_rng(0).gumbel(size=len(hands))

    def drawn(tilt: float) -> np.ndarray:
        return np.argsort(tilt * months - luck)[: len(hands) // 3]

    samples = map(drawn, np.linspace(0, 0.1, 101))
    return hands[min(samples, key=lambda rows: abs(months[rows].mean() - months.mean() + _DELAY_MONTHS))]


CLINICS: dict[str, Callable[[Hands], Hands]] = {"small children": small_children, "mostly delayed": mostly_delayed}
