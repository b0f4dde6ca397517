"""The picture in which all hands are laid, and the warps and blurs that work on it."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.inference.crops import HandFrame

Image = NDArray[Any]
"""Grey levels, in single precision."""
Flow = NDArray[Any]
"""For each pixel of a warped picture, how far right and down its source lies. Flows are found at half size."""

SIZE = (640, 800)
FRAME = HandFrame(300, 615, 420, 0)
HALF_SIZE = (SIZE[0] // 2, SIZE[1] // 2)


def window(image: NDArray[Any], left: float, top: float, right: float, bottom: float) -> NDArray[Any]:
    """A part of a full-size picture, with its edges in the frame's units."""
    (x0, y0), (x1, y1) = FRAME.to_pixels([(left, top), (right, bottom)]).astype(int)
    return image[y0:y1, x0:x1]


def warp(image: Image, flow: Flow, interpolation: int = cv2.INTER_LINEAR) -> Image:
    flags = interpolation | cv2.WARP_RELATIVE_MAP
    return cv2.remap(image, flow, None, flags, borderMode=cv2.BORDER_REPLICATE)


def blur(image: Image, sigma: float) -> Image:
    if (shrink := int(sigma / 1.5)) < 2:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma))
    # A wide blur is as good, and far quicker, on a smaller copy.
    small = cv2.resize(image, (image.shape[1] // shrink, image.shape[0] // shrink), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / shrink), image.shape[1::-1]))


def halved(image: Image) -> Image:
    return np.asarray(cv2.resize(image, HALF_SIZE, interpolation=cv2.INTER_AREA))


def doubled(image: Image) -> Image:
    return np.asarray(cv2.resize(image, SIZE))
