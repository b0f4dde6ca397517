"""The radiograph as a report shows it: turned upright, never mirrored, and windowed by its bones."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from boneage.inference.crops import HandFrame
from boneage.inference.radiograph import Radiograph
from boneage.inference.reading.shrinking import averaged
from boneage.inference.regions import Box, Regions

Size = tuple[int, int]

_MARGIN = 0.06
_TOLERATED_TILT_DEGREES = 20
_SAMPLES_A_SIDE = 64


@dataclass(frozen=True)
class View:
    """Takes the source image's pixels to a pane's."""

    shown: Box
    """The part of the source that is drawn."""
    linear: NDArray[np.float64]
    shift: NDArray[np.float64]

    @classmethod
    def fitting(cls, radiograph: Radiograph, regions: Regions | None, size: Size, whole: bool = False) -> Self:
        """The hand, or with no regions the whole image, as large as `size` allows."""
        shown = _shown(radiograph, None if whole else regions)
        degrees = regions.turn_degrees if regions else 0
        quarter = 90 * round(degrees / 90)  # where that will do, since it keeps the picture's edges square
        rotation = _rotation(quarter if abs(degrees - quarter) <= _TOLERATED_TILT_DEGREES else degrees)
        turned = corners(shown) @ rotation.T
        zoom = float(min(size / np.ptp(turned, axis=0)))
        return cls(shown, zoom * rotation, np.array(size) / 2 - zoom * turned.mean(axis=0))

    @classmethod
    def onto(cls, radiograph: Radiograph, regions: Regions, frame: HandFrame) -> Self:
        """The hand at the place, size and direction that `frame` has in the pane."""
        own = HandFrame.of(regions)
        linear = frame.reach_px / own.reach_px * _rotation(own.turn_degrees - frame.turn_degrees)
        return cls(_shown(radiograph, regions), linear, (frame.x, frame.y) - linear @ (own.x, own.y))

    def __call__(self, points: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(points, float) @ self.linear.T + self.shift


def upright(radiograph: Radiograph, regions: Regions | None, size: Size) -> Image.Image:
    """The hand alone, or with no regions the whole image, fitted into `size`."""
    return Image.fromarray(grey_pane(radiograph, regions, View.fitting(radiograph, regions, size), size))


def grey_pane(radiograph: Radiograph, regions: Regions | None, view: View, size: Size, scale: int = 1) -> NDArray:
    """8 bits, of `size` times `scale` pixels."""
    crop, origin, pitch = _cut(radiograph, view.shown)
    black, white = _window(crop, _cut(radiograph, regions.carpal)[0] if regions else crop)
    # Shrunk by whole factors, which is quick, until interpolation can do the rest.
    while np.hypot(*view.linear[0]) * scale * pitch.max() < 0.55 and min(crop.shape) >= 2:
        crop, pitch = averaged(crop, 2), pitch * 2
    gain = 255 / max(white - black, 1)
    grey = cv2.addWeighted(crop, gain, crop, 0, -black * gain, dtype=cv2.CV_8U)
    linear = view.linear * pitch * scale
    # OpenCV counts from the middle of a pixel, and a Box from its corner.
    matrix = np.column_stack([linear, view(origin) * scale + linear @ (0.5, 0.5) - 0.5])
    return cv2.warpAffine(grey, matrix, (size[0] * scale, size[1] * scale))


def corners(box: Box) -> NDArray[np.float64]:
    return np.array([(box.left, box.top), (box.right, box.top), (box.right, box.bottom), (box.left, box.bottom)], float)


def _rotation(turn_degrees: float) -> NDArray[np.float64]:
    angle = np.radians(turn_degrees)
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _shown(radiograph: Radiograph, regions: Regions | None) -> Box:
    """Little beyond the hand, where a name may be burnt in."""
    columns, rows = radiograph.columns, radiograph.rows
    if regions is None:
        return Box(0, 0, columns, rows)
    edges = np.array(regions.boxes)
    first, last = edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)
    margin = _MARGIN * max(last - first) + 1
    first = np.clip(first - margin, 0, (columns - 1, rows - 1))
    return Box(*first, *np.clip(last + margin, first + 1, (columns, rows)))


def _cut(radiograph: Radiograph, box: Box) -> tuple[NDArray, NDArray[np.float64], NDArray[np.float64]]:
    """At least one of the pixels in `box`, with their corner and the size of each in the source image's."""
    held = np.array(radiograph.pixels.shape[::-1])
    pitch = (radiograph.columns, radiograph.rows) / held
    first = np.clip(box[:2] / pitch, 0, held - 1).astype(int)
    last = np.clip(np.ceil(box[2:] / pitch), first + 1, held).astype(int)
    return radiograph.pixels[first[1] : last[1], first[0] : last[0]], first * pitch, pitch


def _window(everything: NDArray, wrist: NDArray) -> tuple[float, float]:
    """White is the wrist's densest bone, so that a lead marker beside the hand does not darken it."""
    levels, bones = _sorted_sample(everything), _sorted_sample(wrist)
    exposed = levels[levels > levels[0]]  # without the black that fills a collimated or turned image
    if exposed.size and exposed[0] < exposed[-1]:
        levels = exposed
    return float(levels[levels.size // 100]), float(max(bones[bones.size * 997 // 1000], levels[levels.size * 9 // 10]))


def _sorted_sample(pixels: NDArray) -> NDArray:
    down, across = (max(side // _SAMPLES_A_SIDE, 1) for side in pixels.shape)
    return np.sort(pixels[::down, ::across], axis=None)
