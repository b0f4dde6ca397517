"""A radiograph made ready for the viewer: windowed from inside the hand, and for blind reading cut out of its plate."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.inference.crops import Hand, HandFrame
from boneage.inference.manifest import Preprocessing
from boneage.inference.radiograph import Radiograph
from boneage.inference.regions import Regions
from boneage.node.models.export.hand import bone_bright, outline

Grey = NDArray[np.uint8]

# As shares of the hand's own range, so that the viewer's contrast has something left to show at both ends.
_BELOW_BACKGROUND, _ABOVE_BONE = 0.04, 0.15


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
    frame = _frame(radiograph, regions)
    shown = outline(bone_bright(radiograph.pixels, frame), frame)[0].astype(np.uint8) * 255
    share = cv2.resize(cv2.blur(shown, (3, 3)), radiograph.pixels.shape[::-1])
    return np.asarray(cv2.multiply(windowed(radiograph, regions), share, scale=1 / 255), np.uint8)


def _frame(radiograph: Radiograph, regions: Regions) -> HandFrame:
    rows, columns = radiograph.pixels.shape
    return HandFrame.of(regions.scaled(columns / radiograph.columns, rows / radiograph.rows))


def _between(pixels: NDArray[Any], background: float, bone: float) -> Grey:
    span = bone - background
    gain = 255 / (span * (1 + _BELOW_BACKGROUND + _ABOVE_BONE))
    black = background - span * _BELOW_BACKGROUND
    return np.asarray(cv2.addWeighted(pixels, gain, pixels, 0, -black * gain, dtype=cv2.CV_8U), np.uint8)
