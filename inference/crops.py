"""The pixel pipeline from a located hand to the cascade's input. Training and inference share it."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.inference.manifest import Preprocessing
from boneage.inference.regions import Box, Regions

# In reaches from the carpal centre, fingers up. Symmetric, so that a left and a right hand are cut alike.
_WINDOWS = {
    "hand": Box(-0.69, -1.43, 0.69, 0.37),
    "carpal": Box(-0.30, -0.39, 0.30, 0.39),
    "phalanx": Box(-0.22, -1.43, 0.22, -0.45),
}
_LEVELS_WINDOW = Box(-0.40, -1.25, 0.40, 0.15)
_LEVELS_SIZE = (40, 70)


@dataclass(frozen=True)
class HandFrame:
    """Axes that turn and grow with the hand. Their unit, the reach, runs from carpal to phalanx centre."""

    x: float
    y: float
    reach_px: float
    turn_degrees: float

    @classmethod
    def of(cls, regions: Regions) -> "HandFrame":
        reach_px = math.dist(regions.carpal.centre, regions.phalanx.centre)
        return cls(*regions.carpal.centre, max(reach_px, 1.0), regions.turn_degrees)

    def to_pixels(self, points: Any) -> NDArray[np.float64]:
        turn = math.radians(self.turn_degrees)
        cos, sin = self.reach_px * math.cos(turn), self.reach_px * math.sin(turn)
        return np.asarray(points, np.float64) @ np.array([[cos, sin], [-sin, cos]]) + (self.x, self.y)


def cut_crops(pixels: NDArray[Any], frame: HandFrame, settings: Preprocessing) -> NDArray[np.float32]:
    """[crops, height, width]: upright, bone bright, and scaled so that the hand spans about 0 to 1."""
    hand, frame = at_common_detail(pixels, frame, settings.detail_px)
    background, bone = _levels(hand, frame)
    size = (settings.width_px, settings.height_px)
    crops = np.empty((len(settings.crops), settings.height_px, settings.width_px), np.float32)
    for crop, name in zip(crops, settings.crops, strict=True):
        if name == "image":
            crop[:] = cv2.resize(pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        else:
            crop[:] = _view(hand, frame, _WINDOWS[name], size, cv2.INTER_CUBIC, background)
    crops -= background
    crops *= 1 / (bone - background)
    return np.clip(crops, -0.1, 1.25, out=crops)


def at_common_detail(pixels: NDArray[Any], frame: HandFrame, detail_px: int) -> tuple[NDArray[np.float32], HandFrame]:
    """The surroundings of the hand, no sharper than `detail_px` to a reach, and the frame within them."""
    corners = frame.to_pixels([(x, y) for x in (-0.85, 0.85) for y in (-1.65, 0.55)])
    limit = np.array(pixels.shape[::-1])
    left, top = np.clip(corners.min(axis=0).astype(int), 0, limit - 1)
    right, bottom = np.clip(corners.max(axis=0).astype(int) + 1, (left + 1, top + 1), limit)
    hand = pixels[top:bottom, left:right].astype(np.float32)
    shrink = min(detail_px / frame.reach_px, 1.0)
    if shrink < 1 and min(hand.shape) * shrink >= 1:
        hand = np.asarray(cv2.resize(hand, (0, 0), fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA))
    return hand, HandFrame(
        (frame.x - left) * shrink, (frame.y - top) * shrink, frame.reach_px * shrink, frame.turn_degrees
    )


def _levels(hand: NDArray[np.float32], frame: HandFrame) -> tuple[float, float]:
    """The grey levels of background and bone, taken inside the hand so that markers and collimators do not count."""
    sample = _view(hand, frame, _LEVELS_WINDOW, _LEVELS_SIZE, cv2.INTER_NEAREST, math.nan)
    fingers, palm = (part[~np.isnan(part)] for part in (sample[:25], sample[45:, 12:28]))
    if not fingers.size or not palm.size:
        return float(hand.min()), float(hand.max()) + 1
    seen = np.sort(sample[~np.isnan(sample)])
    # The palm is the thickest part. Where it is the darker, the picture is a negative, whatever its header said.
    if palm.mean() < np.median(fingers):
        seen = seen[::-1]
    background, bone = float(seen[int(seen.size * 0.02)]), float(seen[int(seen.size * 0.995)])
    return background, bone if bone != background else background + 1


def _view(
    hand: NDArray[np.float32], frame: HandFrame, window: Box, size: tuple[int, int], interpolation: int, outside: float
) -> NDArray[Any]:
    origin, right, down = frame.to_pixels([window[:2], (window.right, window.top), (window.left, window.bottom)])
    step_x, step_y = (right - origin) / size[0], (down - origin) / size[1]
    # OpenCV counts from a pixel's centre, regions from its corner.
    matrix = np.column_stack([step_x, step_y, origin + (step_x + step_y) / 2 - 0.5])
    return cv2.warpAffine(hand, matrix, size, flags=interpolation | cv2.WARP_INVERSE_MAP, borderValue=outside)
