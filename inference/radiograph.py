"""An image as the networks need it, whatever file it came from."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8] | NDArray[np.uint16]


class Sex(StrEnum):
    FEMALE = "F"
    MALE = "M"


@dataclass(frozen=True, eq=False)
class Radiograph:
    pixels: Pixels
    """Grey levels in any range, bone bright. They cover the whole source image, perhaps at a reduced size."""
    rows: int
    columns: int
    """The source image's own size, in which regions are reported."""
    sex: Sex | None = None
    hand_study: bool = False
    """The header says that this is a hand or bone age study, so somebody is waiting for an answer."""
