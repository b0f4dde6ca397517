"""A radiograph made ready for the viewer: windowed from inside the hand, and for blind reading cut out of its plate."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.inference.crops import Hand, HandFrame
from boneage.inference.manifest import Preprocessing
from boneage.inference.radiograph import Radiograph
from boneage.inference.regions import Box, Regions

Grey = NDArray[np.uint8]

# As shares of the hand's own range, so that the viewer's contrast has something left to show at both ends.
_BELOW_BACKGROUND, _ABOVE_BONE = 0.04, 0.15

# Lengths are in reaches, and places are from the carpal centre with the fingers up.
_MASK_PX_PER_REACH = 100
_AROUND_HAND = Box(-1.1, -1.7, 1.1, 0.55)
_AMONG_FINGERS = Box(-0.45, -1.3, 0.45, -0.8)
_SURELY_HAND = Box(-0.15, -0.5, 0.15, 0.15), Box(-0.02, -1.2, 0.02, 0.0)
_FINGER_WIDTH, _WIDEST_JOINT, _MARGIN = 0.25, 0.05, 0.06
_RIDGE_LEVELS, _PALM_LEVELS = 16, 70
_RAYS = 720


def windowed(radiograph: Radiograph, regions: Regions | None) -> Grey:
    """The whole plate, bone bright. Markers and collimators have no say in its grey levels."""
    pixels = radiograph.pixels
    if regions:
        hand = Hand.of(pixels, _frame(radiograph, regions), Preprocessing())
        return _between(pixels, hand.background, hand.bone)
    rows, columns = pixels.shape
    middle = pixels[rows // 4 : rows - rows // 4 : 4, columns // 4 : columns - columns // 4 : 4]
    low, high = np.percentile(middle if np.ptp(middle) else pixels, (0.5, 99.5))
    return _between(pixels, low, max(high, low + 1))


def hand_alone(radiograph: Radiograph, regions: Regions) -> Grey:
    """As `windowed`, with all but the hand black, since a plate may have a name or a birth date on it."""
    grey, frame = windowed(radiograph, regions), _frame(radiograph, regions)
    shrink = min(_MASK_PX_PER_REACH / frame.reach_px, 1)
    small = np.asarray(cv2.resize(grey, (0, 0), fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA), np.uint8)
    mask = _silhouette(small, replace(frame, x=frame.x * shrink, y=frame.y * shrink, reach_px=frame.reach_px * shrink))
    return np.asarray(cv2.multiply(grey, cv2.resize(mask, grey.shape[::-1]), scale=1 / 255), np.uint8)


def _frame(radiograph: Radiograph, regions: Regions) -> HandFrame:
    rows, columns = radiograph.pixels.shape
    return HandFrame.of(regions.scaled(columns / radiograph.columns, rows / radiograph.rows))


def _between(pixels: NDArray[Any], background: float, bone: float) -> Grey:
    span = bone - background
    gain = 255 / (span * (1 + _BELOW_BACKGROUND + _ABOVE_BONE))
    black = background - span * _BELOW_BACKGROUND
    return np.asarray(cv2.addWeighted(pixels, gain, pixels, 0, -black * gain, dtype=cv2.CV_8U), np.uint8)


def _silhouette(grey: Grey, frame: HandFrame) -> Any:
    """255 over the hand and a margin, else 0.

    Fingers are ridges, which an uneven background is not, and they run outwards from the wrist. Lettering and a
    collimator's edge are ridges too, but no outward path leads along them.
    """

    def disc(reaches: float) -> Any:
        return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(reaches * frame.reach_px / 2) + 1,) * 2)

    def filled(*boxes: Box) -> Any:
        mask = np.zeros_like(grey)
        for left, top, right, bottom in boxes:
            corners = frame.to_pixels([(left, top), (right, top), (right, bottom), (left, bottom)])
            cv2.fillConvexPoly(mask, corners.round().astype(np.int32), 1)
        return mask

    among_fingers = grey[filled(_AMONG_FINGERS) > 0]
    above = cv2.subtract(grey, np.full_like(grey, np.percentile(among_fingers, 20) if among_fingers.size else 0))
    ridges = cv2.morphologyEx(above, cv2.MORPH_TOPHAT, disc(_FINGER_WIDTH))
    tissue = ((ridges > _RIDGE_LEVELS) | (above > _PALM_LEVELS)) & filled(_AROUND_HAND)
    hand = _reached_outwards(tissue, filled(*_SURELY_HAND), frame)
    return cv2.blur(cv2.dilate(hand * 255, disc(2 * _MARGIN)), (3, 3))


def _reached_outwards(tissue: Any, seeds: Any, frame: HandFrame) -> Any:
    """The tissue to which a path leads from the seeds, away from the wrist and across nothing wider than a joint."""
    radius, centre = round(1.8 * frame.reach_px) + 1, (frame.x, frame.y)
    tissue_by_ray, reached = (
        cv2.warpPolar(each, (radius, _RAYS), centre, radius, cv2.WARP_FILL_OUTLIERS) for each in (tissue, seeds)
    )
    joint = np.ones((1, 2 * round(_WIDEST_JOINT * frame.reach_px / 2) + 1), np.uint8)
    tissue_by_ray = cv2.morphologyEx(tissue_by_ray, cv2.MORPH_CLOSE, joint)
    for step in range(1, radius):
        sideways = min(max(round(_RAYS / (2 * np.pi * step)), 1), 8)  # about 45 degrees, for a bent thumb
        near = np.any([np.roll(reached[:, step - 1], by) for by in range(-sideways, sideways + 1)], axis=0)
        reached[:, step] |= near & tissue_by_ray[:, step]
    return cv2.warpPolar(reached, tissue.shape[::-1], centre, radius, cv2.WARP_INVERSE_MAP | cv2.WARP_FILL_OUTLIERS)
