"""Changes to a radiograph that must not move its bone age, and ones that must cost it its age."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from boneage.inference.crops import HandFrame
from boneage.inference.radiograph import Radiograph
from boneage.inference.reading.shrinking import shrink
from boneage.training.augmentation import blurred, log_uniform, to_unit_range

Grey = NDArray[np.float32]
Alteration = Callable[[Grey, HandFrame, Generator], NDArray[Any]]
"""Takes grey levels from 0 to 1, and where the hand lies among them."""


def grey_levels(radiograph: Radiograph) -> Grey:
    return np.clip(to_unit_range(radiograph.pixels), 0, 1)


def altered(radiograph: Radiograph, alteration: Alteration, frame: HandFrame, random: Generator) -> Radiograph:
    """As the reader would give the altered image, had it been a 16-bit file."""
    grey = alteration(grey_levels(radiograph), frame, random)
    rows, columns = grey.shape
    pixels = shrink(np.ascontiguousarray(np.rint(np.clip(grey, 0, 1) * 65535), np.uint16))
    return Radiograph(pixels, rows, columns, radiograph.sex, radiograph.hand_study)


def _air(grey: Grey) -> float:
    return float(np.percentile(grey[::4, ::4], 20))


def _turned(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    rows, columns = grey.shape
    matrix = cv2.getRotationMatrix2D((columns / 2, rows / 2), random.uniform(0, 360), 1)
    width, height = np.ceil(np.abs(matrix[:, :2]) @ (columns, rows)).astype(int).tolist()
    matrix[:, 2] += (width - columns) / 2, (height - rows) / 2
    return cv2.warpAffine(grey, matrix, (width, height), flags=cv2.INTER_CUBIC, borderValue=_air(grey))


def _on_a_large_plate(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    spare = (np.array(grey.shape) * random.uniform(1, 2)).astype(int)
    before = random.integers(spare + 1)
    return np.pad(grey, np.column_stack([before, spare - before]), constant_values=_air(grey))


def _on_a_narrow_plate(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    spare = int(max(grey.shape) * random.uniform(1.5, 3))
    before = int(random.integers(spare + 1))
    ends = [(before, spare - before), (0, 0)]
    return np.pad(grey, ends if random.integers(2) else ends[::-1], constant_values=_air(grey))


def _in_a_white_surround(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    return np.pad(
        grey, (np.array(grey.shape)[:, None] * random.uniform(0.1, 0.5, (2, 2))).astype(int), constant_values=1
    )


def _both_hands(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    """The hand and its mirror image, a little higher or lower, as a child lays them on one plate."""
    return side_by_side(grey, grey[:, ::-1], _air(grey), random)


def side_by_side(one: Grey, other: Grey, air: float, random: Generator) -> NDArray[Any]:
    rows = int(1.05 * max(len(one), len(other)))
    parts = []
    for part in (one, other)[:: random.choice((1, -1))]:
        above = int(random.integers(rows - len(part) + 1))
        parts.append(np.pad(part, ((above, rows - len(part) - above), (0, 0)), constant_values=air))
    return np.hstack(parts)


def _between(grey: Grey, frame: HandFrame, near: float, far: float) -> Grey:
    """Crop across the hand, keeping what lies from `near` to `far` reaches beyond the carpal centre."""
    ends = frame.to_pixels([(0, -near), (0, -far)])
    along = int(np.abs(ends[1] - ends[0]).argmax())
    extent = grey.shape[1 - along]
    start = int(np.clip(ends[:, along].min(), 0, extent - 1))
    stop = int(np.clip(ends[:, along].max(), start + 1, extent))
    return grey[start:stop] if along else grey[:, start:stop]


def _noise(grey: Grey, frame: HandFrame, random: Generator) -> NDArray[Any]:
    grain_px = log_uniform(random, 0.3, 0.1 * frame.reach_px + 1)
    return to_unit_range(blurred(random.standard_normal(grey.shape, np.float32), grain_px))


HARMLESS: dict[str, Alteration] = {
    "turned": _turned,
    "mirrored": lambda grey, frame, random: grey[:, ::-1],
    "inverted": lambda grey, frame, random: 1 - grey,
    "another gamma": lambda grey, frame, random: grey ** (random.uniform(1.4, 2) ** random.choice((-1, 1))),
    "small on a large plate": _on_a_large_plate,
    "on a long narrow plate": _on_a_narrow_plate,
    "in a white surround": _in_a_white_surround,
    "both hands": _both_hands,
}

SPOILING: dict[str, Alteration] = {
    "cut-off fingers": lambda grey, frame, random: _between(grey, frame, -9, random.uniform(0.75, 1.1)),
    "cut-off wrist": lambda grey, frame, random: _between(grey, frame, random.uniform(0.15, 0.45), 9),
    "wrist alone": lambda grey, frame, random: _between(grey, frame, -9, random.uniform(0.3, 0.6)),
    "blurred": lambda grey, frame, random: blurred(grey, frame.reach_px * random.uniform(0.025, 0.05)),
    "noise": _noise,
}
