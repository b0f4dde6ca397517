"""The radiograph as a report shows it: turned upright, never mirrored, with its regions outlined."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boneage.inference.radiograph import Radiograph
from boneage.inference.reading.shrinking import averaged
from boneage.inference.regions import REGION_NAMES, Box, Regions
from boneage.node.clinic.result import Result
from boneage.node.reports.canvas import DARK, Canvas, text_width, wrap

_COLOURS = ((104, 190, 255), (255, 196, 92), (126, 224, 168))
_MARGIN = 0.04
_TOLERATED_TILT_DEGREES = 20
_BLACK = (0, 0, 0)


def upright(
    radiograph: Radiograph, regions: Regions | None, size: tuple[int, int], outline: bool = False
) -> Image.Image:
    """The hand alone, or with no regions the whole image, fitted into `size`."""
    canvas = Canvas(*size, DARK)
    _draw(canvas, radiograph, regions, size, outline=outline, whole=False)
    return Image.fromarray(canvas.pixels)


def draw_hand(canvas: Canvas, result: Result, radiograph: Radiograph | None, size: tuple[int, int]) -> None:
    """In the canvas's top left corner."""
    assessment = result.assessment
    if radiograph is not None:
        regions = assessment.regions if assessment else None
        # Only the whole plate shows which of two hands was assessed.
        _draw(canvas, radiograph, regions, size, outline=True, whole=bool(assessment and assessment.hands_seen > 1))
        return
    canvas.block(0, 0, *size, _BLACK)
    kept_once = assessment or result.amendments
    why = "The node no longer keeps this image. See the original in the study." if kept_once else "No image to show."
    for index, line in enumerate(wrap(why, 17, 280)):
        canvas.text(line, size[0] / 2, size[1] / 2 + 24 * index, 17, DARK.muted, "centre")


def _draw(
    canvas: Canvas, radiograph: Radiograph, regions: Regions | None, size: tuple[int, int], outline: bool, whole: bool
) -> None:
    rows, columns = radiograph.pixels.shape
    regions = regions and regions.scaled(columns / radiograph.columns, rows / radiograph.rows)
    shown = Box(0, 0, columns, rows) if whole or not regions else _with_margin(regions, columns, rows)
    rotation = _rotation(regions.turn_degrees if regions else 0)
    turned = _corners(shown) @ rotation.T
    zoom = float(min(size / np.ptp(turned, axis=0)))
    shift = np.array(size) / 2 - zoom * turned.mean(axis=0)

    crop = radiograph.pixels[int(shown.top) : int(shown.bottom), int(shown.left) : int(shown.right)]
    grey = _as_bytes(crop, zoom * canvas.scale)
    linear = rotation * zoom * canvas.scale * (np.array(crop.shape) / grey.shape)[::-1]
    origin = (zoom * rotation @ (shown.left, shown.top) + shift) * canvas.scale
    # OpenCV counts from the middle of a pixel, and a Box from its corner.
    matrix = np.column_stack([linear, origin + linear @ (0.5, 0.5) - 0.5])
    width, height = (side * canvas.scale for side in size)
    canvas.pixels[:height, :width] = cv2.cvtColor(cv2.warpAffine(grey, matrix, (width, height)), cv2.COLOR_GRAY2RGB)

    if regions and outline:
        for name, box, colour in zip(REGION_NAMES, regions.boxes, _COLOURS, strict=True):
            corners = np.clip(zoom * _corners(box) @ rotation.T + shift, 1, np.array(size) - 2)
            canvas.line(corners, colour, closed=True)
            # The hand's label goes at its foot, since the finger's box shares its top edge.
            x, y = min(corners, key=lambda corner: corner[0] + (-corner[1] if name == "Hand" else corner[1]))
            top = max(y - 17, 0)
            canvas.block(x, top, x + text_width(name, 12, bold=True) + 9, top + 17, colour)
            canvas.text(name, x + 4, top + 13, 12, _BLACK, bold=True)


def _rotation(turn_degrees: float) -> NDArray[np.float64]:
    """A quarter turn where that will do, since it keeps the outlines square."""
    quarter = 90 * round(turn_degrees / 90)
    angle = np.radians(quarter if abs(turn_degrees - quarter) <= _TOLERATED_TILT_DEGREES else turn_degrees)
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _with_margin(regions: Regions, columns: int, rows: int) -> Box:
    edges = np.array(regions.boxes)
    first, last = edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)
    margin = _MARGIN * max(last - first) + 1
    first = np.clip(np.floor(first - margin), 0, (columns - 1, rows - 1))
    return Box(*first, *np.clip(np.ceil(last + margin), first + 1, (columns, rows)))


def _corners(box: Box) -> NDArray[np.float64]:
    return np.array([(box.left, box.top), (box.right, box.top), (box.right, box.bottom), (box.left, box.bottom)], float)


def _as_bytes(pixels: NDArray, zoom: float) -> NDArray:
    """Shrunk by whole factors, which is quick, until interpolation can do the rest; then windowed."""
    while zoom < 0.6 and min(pixels.shape) >= 2:
        pixels, zoom = averaged(pixels, 2), zoom * 2
    sample = pixels[::6, ::6]
    exposed = sample[sample > sample.min()]  # without the black that fills a collimated or turned image
    black, white = np.percentile(exposed if exposed.size and np.ptp(exposed) else sample, (1, 99.7))
    gain = 255 / max(white - black, 1)
    return cv2.addWeighted(pixels, gain, pixels, 0, -black * gain, dtype=cv2.CV_8U)
