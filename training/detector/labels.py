"""Reads a file of region labels: a row for each box or point, in fractions of the image's width and height."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boneage.inference.image_names import Folder
from boneage.inference.regions import REGION_NAMES, Box, Regions
from boneage.inference.spreadsheet import Row, SpreadsheetError, read_table
from boneage.training.detector import outlines
from boneage.training.detector.outlines import Outlines

_BOXES = tuple(name.casefold() for name in REGION_NAMES)
_POINTS = ("kp_capitate", "kp_middle_tip", "kp_thumb_tip")
_COLUMNS = {
    "id": ("id", "image", "file", "filename", "image id"),
    "label": ("label", "region", "class"),
    "x0": ("x0", "left", "xmin"),
    "y0": ("y0", "top", "ymin"),
    "x1": ("x1", "right", "xmax"),
    "y1": ("y1", "bottom", "ymax"),
}


@dataclass(frozen=True)
class Marks:
    """One image's three boxes, or the three points from which its regions are derived."""

    fractions: dict[str, tuple[float, ...]]

    def outlines(self, rows: int, columns: int) -> Outlines:
        if set(_BOXES) <= self.fractions.keys():
            return outlines.from_boxes(Regions(*(Box(*self.fractions[name]) for name in _BOXES)).scaled(columns, rows))
        return outlines.from_points(*(np.multiply(self.fractions[name], (columns, rows)) for name in _POINTS))

    def regions(self, rows: int, columns: int) -> Regions:
        return outlines.bounds(self.outlines(rows, columns), rows, columns)


def read_regions(path: Path, images: Path) -> dict[Path, Marks]:
    """The marks of each image in the folder that has a full set. Other labels and other images are passed over."""
    marked: dict[str, dict[str, tuple[float, ...]]] = defaultdict(dict)
    for row in read_table(path, _COLUMNS, required=("id", "label", "x0", "y0")).rows:
        label = row.text("label").casefold()
        if label in _BOXES or label in _POINTS:
            marked[row.text("id")][label] = (
                _box(row) if label in _BOXES else (_fraction(row, "x0"), _fraction(row, "y0"))
            )
    folder = Folder(images)
    found: dict[Path, Marks] = {}
    for name, marks in marked.items():
        if set(_BOXES) <= marks.keys() or set(_POINTS) <= marks.keys():
            if len(files := folder.named(name)) > 1:
                raise SpreadsheetError(
                    f"{path}: {name!r} fits both {files[0]} and {files[1]}; give the file's path and suffix"
                )
            found |= dict.fromkeys(files, Marks(marks))
    if not found:
        raise SpreadsheetError(
            f"{path} gives no image in {images} all of {', '.join(REGION_NAMES)}, or all of {', '.join(_POINTS)}."
        )
    return found


def _box(row: Row) -> tuple[float, ...]:
    box = Box(*(_fraction(row, key) for key in ("x0", "y0", "x1", "y1")))
    if box.right <= box.left or box.bottom <= box.top:
        raise row.error("label", "has no area: x1 and y1 are the right and bottom edges")
    return box


def _fraction(row: Row, key: str) -> float:
    value = row.decimal(key)
    if value is None or not -0.25 <= value <= 1.25:
        raise row.error(key, "is not a fraction of the image, from 0 to 1")
    return value
