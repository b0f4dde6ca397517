"""Small JPEG pictures of radiographs, for the evaluation's page."""

import io

import numpy as np
from PIL import Image, ImageDraw

from boneage.inference.radiograph import Pixels, Radiograph
from boneage.inference.reading import read_radiograph
from boneage.inference.regions import Regions
from boneage.training.case import Case

_REGION_COLOURS = ("#68beff", "#ffc45c", "#7ee0a8")
_THUMBNAIL_PX = 420


def thumbnail(case: Case, regions: Regions | None) -> bytes | None:
    radiograph = read_radiograph(case.path, policy=None)
    if not isinstance(radiograph, Radiograph):
        return None
    black, white = np.percentile(_between_the_regions(radiograph, regions), (1, 99.7))
    grey = np.clip((radiograph.pixels - black) * 255 / max(white - black, 1), 0, 255)
    picture = Image.fromarray(grey.astype(np.uint8)).convert("RGB")
    picture.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    if regions:
        shown = regions.scaled(picture.width / radiograph.columns, picture.height / radiograph.rows)
        for box, colour in zip(shown.boxes, _REGION_COLOURS, strict=True):
            ImageDraw.Draw(picture).rectangle(box, outline=colour)
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def _between_the_regions(radiograph: Radiograph, regions: Regions | None) -> Pixels:
    """The pixels that set the window: a bright marker beside the hand would leave its bones dark."""
    if regions is None:
        return radiograph.pixels[::3, ::3]
    rows, columns = radiograph.pixels.shape
    edges = np.array(regions.scaled(columns / radiograph.columns, rows / radiograph.rows).boxes[1:], int)
    (left, top), (right, bottom) = edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)
    return radiograph.pixels[top : bottom + 1, left : right + 1]
