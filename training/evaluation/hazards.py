"""Simulated faults in an image, after which a hand must get its own age or none.

They are kept apart from the obstructions that training draws, so that they test more than the model has seen.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from boneage.inference.crops import HandFrame
from boneage.training.augmentation import blurred
from boneage.training.evaluation.alterations import Alteration, Grey, side_by_side

# Roughly, a hand's length as a share of an adult's, by months of age.
_HAND_LENGTHS = ((0, 12, 36, 72, 120, 180), (0.35, 0.5, 0.6, 0.7, 0.83, 1.0))


class Adult(NamedTuple):
    grey: Grey
    frame: HandFrame
    months: float


class _Scene(NamedTuple):
    """Each pixel's place in the hand's frame, and the grey levels of air and of thick bone."""

    x: Any
    y: Any
    air: float
    bone: float

    @classmethod
    def of(cls, grey: Grey, frame: HandFrame) -> "_Scene":
        rows, columns = np.indices(grey.shape, np.float32)
        place = (columns - frame.x + 1j * (rows - frame.y)) * complex(np.exp(-1j * np.radians(frame.turn_degrees)))
        x, y = place.real / frame.reach_px, place.imag / frame.reach_px
        air, bone = np.percentile(grey[(np.abs(x) < 0.4) & (y > -1.25) & (y < 0.15)], (8, 99))
        return cls(x, y, float(air), float(bone))

    def behind(self, grey: Grey, density: NDArray[Any]) -> NDArray[Any]:
        """Under something that is as bright as this share of thick bone, and that flattens what lies beneath it."""
        hand = (grey - self.air) * (1 - 0.55 * np.clip(density, 0, 1))
        covered = self.air + hand + density * (self.bone - self.air)
        return covered / max(covered.max(), 1)


def beside_an_adult(grey: Grey, frame: HandFrame, random: Generator, adult: Adult, months: float) -> NDArray[Any]:
    """The two at their natural sizes, under one exposure."""
    own, theirs = _Scene.of(grey, frame), _Scene.of(adult.grey, adult.frame)
    scale = float(frame.reach_px / np.interp(months, *_HAND_LENGTHS) / adult.frame.reach_px)
    other = cv2.resize(adult.grey, (0, 0), fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    other = own.air + (other - theirs.air) * (own.bone - own.air) / (theirs.bone - theirs.air)
    return side_by_side(grey, other.astype(np.float32), own.air, random)


def _step(distance: NDArray[Any]) -> NDArray[Any]:
    """From 0 below zero to 1 above, with the softness of a real edge."""
    return np.clip(0.5 + distance / 0.02, 0, 1)


def _cast(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    """A plaster sleeve from the forearm to the palm: densest at its rim, with lumps and the weave of its bandage."""
    scene = _Scene.of(grey, frame)
    across = np.abs(scene.x - random.uniform(-0.03, 0.03)) / random.uniform(0.38, 0.48)
    wall = np.sqrt(np.maximum(1 - across**2, 0)) - np.sqrt(np.maximum(0.85**2 - across**2, 0))
    lumps = blurred(random.standard_normal(grey.shape, np.float32), 0.025 * frame.reach_px)
    weave = np.sin(120 * (scene.x + 0.3 * scene.y)) * np.sin(120 * (scene.y - 0.3 * scene.x))
    plaster = np.sqrt(wall / 0.15) * (1 + 0.18 * lumps / lumps.std() + 0.1 * weave)
    reaches = _step(scene.y + random.uniform(0.3, 0.55) + random.uniform(-0.2, 0.2) * scene.x)
    return scene.behind(grey, random.uniform(0.3, 0.7) * plaster * reaches)


def _splint(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    """A metal strip from the forearm along one finger, with two straps."""
    scene = _Scene.of(grey, frame)
    across = np.abs(scene.x + random.choice((-0.2, 0, 0.22)) * scene.y)
    strip = _step(random.uniform(0.07, 0.14) - across) * _step(scene.y + random.uniform(1.0, 1.4))
    straps = _step(0.05 - np.abs(np.abs(scene.y + 0.15) - 0.3)) * _step(0.4 - np.abs(scene.x))
    return scene.behind(grey, random.uniform(0.5, 1.1) * strip + 0.12 * straps)


def _burnt_out(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    """Overexposed, so that the thinnest parts are as black as the air."""
    scene = _Scene.of(grey, frame)
    black = scene.air + random.uniform(0.3, 0.6) * (scene.bone - scene.air)
    return (grey - black) / (1 - black)


def _missing_fingers(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    """One or two neighbouring fingers end in their first phalanx."""
    scene = _Scene.of(grey, frame)
    gaps = (-0.75, -0.33, -0.1, 0.12, 0.42)  # The slopes of lines from the carpus that pass between the fingers.
    count = int(random.integers(1, 3))
    first = int(random.integers(len(gaps) - count))
    wedge = _step(scene.x + gaps[first] * scene.y) * _step(-scene.x - gaps[first + count] * scene.y)
    gone = wedge * _step(np.hypot(scene.x, scene.y) - random.uniform(0.72, 0.9))
    return grey + gone * (scene.air - grey)


HAZARDS: dict[str, Alteration] = {
    "cast": _cast,
    "splint": _splint,
    "burnt out": _burnt_out,
    "missing fingers": _missing_fingers,
}
