"""An image as the networks need it, whatever file it came from."""

import operator
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Pixels = NDArray[np.uint8] | NDArray[np.uint16]

_UNKNOWN_SEXES = ("", "O", "U", "OTHER", "UNKNOWN")


class Sex(StrEnum):
    FEMALE = "F"
    MALE = "M"

    @classmethod
    def parse(cls, value: object) -> Self | None:
        """From F, M, female or male in any case. None for None, and for DICOM's empty value, O and U.

        Anything else raises `ValueError`. That includes 0, 1 and True, whose meaning differs between data sets.
        """
        spelt = value.strip(" \0").upper() if isinstance(value, str) else None
        if value is None or spelt in _UNKNOWN_SEXES:
            return None
        for sex in cls:
            if spelt in (sex.value, sex.name):
                return sex
        raise ValueError(f"The sex must be 'F' or 'M', or None where it is unknown, not {value!r}")


@dataclass(frozen=True, eq=False)
class Radiograph:
    """Checks and converts its values, so the sex may be given as text and the pixels as any real numbers."""

    pixels: Pixels
    """Grey levels in any range, bone bright. They cover the whole source image, perhaps at a reduced size."""
    rows: int
    columns: int
    """The source image's own size, in which regions are reported."""
    sex: Sex | None = None
    hand_study: bool = False
    """The header says that this is a hand or bone age study, so somebody is waiting for an answer."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "pixels", as_pixels(self.pixels))
        object.__setattr__(self, "rows", operator.index(self.rows))
        object.__setattr__(self, "columns", operator.index(self.columns))
        object.__setattr__(self, "sex", Sex.parse(self.sex))
        if self.pixels.ndim != 2:
            raise ValueError(f"The pixels must be rows by columns of grey levels, not of shape {self.pixels.shape}")
        if min(self.rows, self.columns) < 1:
            raise ValueError(f"An image cannot have {self.rows} rows and {self.columns} columns")


def as_pixels(levels: ArrayLike) -> Pixels:
    """Unsigned 8 and 16 bits stay as they are. Any other real numbers are stretched over 16 bits."""
    array = np.asarray(levels)
    if array.dtype.kind not in "uif" or array.size == 0:
        raise ValueError(f"The pixels must be integers or floats, not {array.size} values of type {array.dtype}")
    if array.dtype in (np.uint8, np.uint16):
        return array
    low, high = float(array.min()), float(array.max())
    if not np.isfinite(high - low):
        raise ValueError("The pixels hold NaN or infinity")
    stretched = np.subtract(array, low, dtype=np.result_type(array, np.float32))
    stretched *= 0xFFFF / (high - low or 1)
    return np.rint(stretched, out=stretched).astype(np.uint16)
