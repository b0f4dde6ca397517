"""Regions as polygons, which unlike boxes stay tight when an image is turned."""

import math

import numpy as np
from numpy.typing import NDArray

from boneage.inference.crops import HandFrame
from boneage.inference.regions import Box, Regions

Outlines = NDArray[np.float64]
"""[region, point, x and y], in pixels."""

_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])

# The median hand, in lengths from the capitate to the middle fingertip, with the thumb to the right.
_CARPAL = _CIRCLE * 0.205 + (0, 0.065)
_PHALANX = _CIRCLE * 0.085 + np.column_stack([np.zeros(24), np.where(_CIRCLE[:, 1] < 0, -0.935, -0.505)])
_RIM = np.array(
    [(0, -1.03), (0.28, -0.92), (0.24, 0.2), (0.17, 0.33), (-0.18, 0.33), (-0.28, -0.1), (-0.42, -0.72), (-0.22, -0.95)]
)


def from_points(
    capitate: NDArray[np.float64], middle_tip: NDArray[np.float64], thumb_tip: NDArray[np.float64]
) -> Outlines:
    x, y = middle_tip - capitate
    frame = HandFrame(capitate[0], capitate[1], math.hypot(x, y), math.degrees(math.atan2(x, -y)))
    thumb_side = 1 if x * (thumb_tip - capitate)[1] - y * (thumb_tip - capitate)[0] > 0 else -1
    thumb = thumb_tip + _CIRCLE[::3] * 0.04 * frame.reach_px
    hand = np.vstack([frame.to_pixels(_RIM * (thumb_side, 1)), thumb, thumb])
    return np.stack([hand, frame.to_pixels(_CARPAL), frame.to_pixels(_PHALANX)])


def from_boxes(regions: Regions) -> Outlines:
    """Each box's inscribed ellipse."""
    return np.stack([_CIRCLE * np.subtract(box[2:], box[:2]) / 2 + box.centre for box in regions.boxes])


def bounds(outlines: Outlines, rows: int, columns: int) -> Regions:
    """The box about each outline, within an image of this size."""
    inside = np.clip(outlines, 0, (columns, rows))
    return Regions(*(Box(*edges) for edges in np.hstack([inside.min(axis=1), inside.max(axis=1)]).tolist()))
