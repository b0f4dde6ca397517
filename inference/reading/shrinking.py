"""Large images brought down to the detail that the networks can use, before anything else touches each pixel."""

import cv2
import numpy as np

from boneage.inference.radiograph import Pixels
from boneage.inference.reading.limits import damaged

WORKING_SIDE_PX = 1000
WORKING_SHORT_SIDE_PX = 700
"""An image is shrunk by the greatest whole factor that leaves its sides at least this long.

The shorter side counts too, since a hand on a long narrow plate is no larger for the plate's length.
"""


def shrink_factor(rows: int, columns: int) -> int:
    return max(1, min(max(rows, columns) // WORKING_SIDE_PX, min(rows, columns) // WORKING_SHORT_SIDE_PX))


def shrink(pixels: Pixels, *, full_size: bool = False) -> Pixels:
    factor = 1 if full_size else shrink_factor(*pixels.shape[:2])
    return pixels if factor == 1 else averaged(pixels, factor)


def averaged(pixels: Pixels, factor: int) -> Pixels:
    """Averages whole blocks, which is many times quicker than any other ratio.

    The rows and columns left over come to less than one pixel of the result, and are dropped.
    """
    rows, columns = pixels.shape[0] // factor, pixels.shape[1] // factor
    blocks = pixels[: rows * factor, : columns * factor]
    return resize(blocks, rows, columns)


def resize(pixels: Pixels, rows: int, columns: int) -> Pixels:
    return np.asarray(cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA), pixels.dtype)  # type: ignore[return-value]


def check_not_blank(pixels: Pixels) -> None:
    if pixels.min() == pixels.max():
        raise damaged("it is blank")
