"""The pixel pipeline from a located hand to the cascade's input. Training and inference share it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.inference.manifest import Preprocessing
from boneage.inference.regions import Box, Region, Regions

# In reaches from the carpal centre, fingers up. Symmetric, so that a left and a right hand are cut alike.
_WINDOWS = {
    "hand": Box(-0.69, -1.43, 0.69, 0.37),
    "carpal": Box(-0.30, -0.39, 0.30, 0.39),
    "phalanx": Box(-0.22, -1.43, 0.22, -0.45),
}
REGION_WINDOWS = {
    Region.RADIUS_ULNA: Box(-0.26, 0.02, 0.26, 0.30),
    Region.CARPALS: Box(-0.22, -0.18, 0.22, 0.02),
    Region.FINGERS: Box(-0.55, -1.38, 0.55, -0.41),
}
"""They do not overlap. The fingers' takes in the metacarpals' heads, and leaves out most of the thumb."""
_WHITE_SHARE = 0.03
"""Of the range of grey levels, at its top."""
_WRIST_SIZE = (144, 80)
_FINGERS_SIZE = (256, 224)
_THENAR_WINDOW = Box(-0.44, -0.34, 0.44, -0.16)
_MIDDLE_FINGER_WINDOW = Box(-0.12, -1.25, 0.12, -0.70)
_BURNT_OUT_LEVEL = 0.08
"""From air at 0 to thick bone at 1. Even a joint's cartilage has flesh about it, and lies at 0.12 or more."""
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
        return cls.through(regions.carpal.centre, regions.phalanx.centre)

    @classmethod
    def through(cls, carpal: Sequence[float], phalanx: Sequence[float]) -> "HandFrame":
        across, up = phalanx[0] - carpal[0], carpal[1] - phalanx[1]
        return cls(carpal[0], carpal[1], max(math.hypot(across, up), 1.0), math.degrees(math.atan2(across, up)))

    def to_pixels(self, points: Any) -> NDArray[np.float64]:
        turn = math.radians(self.turn_degrees)
        cos, sin = self.reach_px * math.cos(turn), self.reach_px * math.sin(turn)
        return np.asarray(points, np.float64) @ np.array([[cos, sin], [-sin, cos]]) + (self.x, self.y)


@dataclass(frozen=True, eq=False)
class Hand:
    """A located hand at the networks' level of detail, with its grey levels and which way round it lies."""

    image: NDArray[Any]
    image_frame: HandFrame
    pixels: NDArray[np.float32]
    """The part of `image` about the hand."""
    frame: HandFrame
    background: float
    bone: float
    """Below `background` in a negative."""
    mirrored: bool
    """Its crops are flipped, to bring the thumb to the right."""

    @classmethod
    def of(cls, image: NDArray[Any], image_frame: HandFrame, settings: Preprocessing) -> "Hand":
        pixels, frame = at_common_detail(image, image_frame, settings.detail_px)
        background, bone = _levels(pixels, frame)
        mirrored = settings.standard_pose and _thumb_is_left(pixels, frame, background, bone)
        return cls(image, image_frame, pixels, frame, background, bone, mirrored)

    def crops(self, settings: Preprocessing) -> NDArray[np.float32]:
        """[crops, height, width]: upright, bone bright, and scaled so that the hand spans about 0 to 1."""
        size = (settings.width_px, settings.height_px)
        crops = np.empty((len(settings.crops), settings.height_px, settings.width_px), np.float32)
        for crop, name in zip(crops, settings.crops, strict=True):
            if name == "image":
                crop[:] = cv2.resize(self.image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
            else:
                crop[:] = self._view(_WINDOWS[name], size, self.background)
        return _scaled(crops, self.background, self.bone)

    def region_crops(self) -> dict[str, NDArray[np.float32]]:
        """The regional network's inputs: `wrist` [2, height, width] and `fingers` [1, height, width]."""
        return {
            "wrist": np.stack([self._region(region, _WRIST_SIZE) for region in (Region.RADIUS_ULNA, Region.CARPALS)]),
            "fingers": self._region(Region.FINGERS, _FINGERS_SIZE)[None],
        }

    def upright(self, window: Box, size: tuple[int, int]) -> NDArray[np.float32]:
        """Any window, in reaches, as the crops show it."""
        return _scaled(self._view(window, size, self.background), self.background, self.bone)

    def fingers_burnt_out(self) -> bool:
        """Whether the middle finger is anywhere as black as the air. The networks misread such a hand."""
        return bool(self.upright(_MIDDLE_FINGER_WINDOW, (24, 55)).max(axis=1).min() < _BURNT_OUT_LEVEL)

    def frame_through(self, carpal: Sequence[float], phalanx: Sequence[float]) -> HandFrame:
        """The frame in `image` that has its centres at these points of the upright hand, in reaches."""
        points = np.multiply([carpal, phalanx], (-1 if self.mirrored else 1, 1))
        return HandFrame.through(*self.image_frame.to_pixels(points).tolist())

    def _region(self, region: Region, size: tuple[int, int]) -> NDArray[np.float32]:
        """Scaled by its own grey levels, so that no bone outside it bears on its age."""
        crop = self._view(REGION_WINDOWS[region], size, math.nan)
        crop *= math.copysign(1, self.bone - self.background)
        sample = crop[1::3, 1::3]
        seen = np.sort(sample[~np.isnan(sample)])
        if not seen.size:
            return np.zeros_like(crop)
        low, high = float(seen[int(seen.size * 0.02)]), float(seen[int(seen.size * 0.99)])
        crop[np.isnan(crop)] = low
        return _scaled(crop, low, high if high > low else low + 1)

    def _view(self, window: Box, size: tuple[int, int], outside: float) -> NDArray[np.float32]:
        if self.mirrored:
            window = window._replace(left=window.right, right=window.left)
        return view(self.pixels, self.frame, window, size, cv2.INTER_CUBIC, outside)


def cut_crops(pixels: NDArray[Any], frame: HandFrame, settings: Preprocessing) -> NDArray[np.float32]:
    """The cascade's input for the hand in this frame."""
    return Hand.of(pixels, frame, settings).crops(settings)


def cut(image: NDArray[Any], window: Box) -> NDArray[Any]:
    return image[int(window.top) : int(window.bottom), int(window.left) : int(window.right)]


def inside_surround(image: NDArray[Any]) -> Box:
    """The image less any white margin, such as a film scanner or a collimator leaves."""
    low, high = float(image[::4, ::4].min()), float(image[::4, ::4].max())
    white = high - _WHITE_SHARE * (high - low)
    columns, rows = (np.flatnonzero(image.min(axis=axis) <= white) for axis in (0, 1))
    return Box(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)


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
    sample = view(hand, frame, _LEVELS_WINDOW, _LEVELS_SIZE, cv2.INTER_NEAREST, math.nan)
    fingers, palm = (part[~np.isnan(part)] for part in (sample[:25], sample[45:, 12:28]))
    if not fingers.size or not palm.size:
        return float(hand.min()), float(hand.max()) + 1
    seen = np.sort(sample[~np.isnan(sample)])
    # The palm is the thickest part. Where it is the darker, the picture is a negative, whatever its header said.
    if palm.mean() < np.median(fingers):
        seen = seen[::-1]
    background, bone = float(seen[int(seen.size * 0.02)]), float(seen[int(seen.size * 0.995)])
    return background, bone if bone != background else background + 1


def _thumb_is_left(hand: NDArray[np.float32], frame: HandFrame, background: float, bone: float) -> bool:
    """By the ball of the thumb, which the little finger's side lacks. A mirror image gets the opposite answer."""
    sample = _scaled(view(hand, frame, _THENAR_WINDOW, (40, 12), cv2.INTER_LINEAR, background), background, bone)
    return bool(sample[:, :10].sum() > sample[:, -10:].sum())


def _scaled(crop: NDArray[np.float32], background: float, bone: float) -> NDArray[np.float32]:
    crop -= background
    crop *= 1 / (bone - background)
    return np.clip(crop, -0.1, 1.25, out=crop)


def view(
    hand: NDArray[np.float32], frame: HandFrame, window: Box, size: tuple[int, int], interpolation: int, outside: float
) -> NDArray[Any]:
    """This window of the frame, upright, at `size` (width, height)."""
    origin, right, down = frame.to_pixels([window[:2], (window.right, window.top), (window.left, window.bottom)])
    step_x, step_y = (right - origin) / size[0], (down - origin) / size[1]
    # OpenCV counts from a pixel's centre, regions from its corner.
    matrix = np.column_stack([step_x, step_y, origin + (step_x + step_y) / 2 - 0.5])
    return cv2.warpAffine(hand, matrix, size, flags=interpolation | cv2.WARP_INVERSE_MAP, borderValue=outside)
