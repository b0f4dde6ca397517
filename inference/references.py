"""A bundle's reference hands: for a sex and a Greulich-Pyle standard, the average of children read at that age.

They are one optional file, a zip of pictures with an index. They change no result, so the manifest does not list the
file and the model's ID does not depend on it.
"""

import io
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, TypeAdapter

from boneage.inference.bundle import REFERENCE_HANDS, Bundle, BundleError
from boneage.inference.crops import HandFrame
from boneage.inference.radiograph import Sex

_FARTHEST_MONTHS = 12
"""A reference hand further than this from a child's bone age would mislead more than it helps."""

_INDEX = "index.json"


@dataclass(frozen=True)
class ReferenceHand:
    """A left hand, upright, with its thumb to the right. It is no plate of the atlas, and no one child."""

    sex: Sex
    months: int
    standard: int
    """The number of the Greulich-Pyle standard of this age."""
    hands: int
    """How many hands were averaged."""
    frame: HandFrame
    """Where the hand lies in `pixels`, and its size."""
    jpeg: bytes = field(repr=False)

    @property
    def pixels(self) -> NDArray[np.uint8]:
        """Bone bright, ready to show. They are decoded at each call."""
        return np.asarray(Image.open(io.BytesIO(self.jpeg)).convert("L"))

    def aligned(self, pixels: NDArray[Any], frame: HandFrame) -> NDArray[Any]:
        """Another hand in a picture of this one's shape, at the same size, place and direction. It is not mirrored.

        `frame` says where that hand lies in `pixels`. What lies outside them is 0.
        """
        return aligned(pixels, frame, self.frame, Image.open(io.BytesIO(self.jpeg)).size)


def aligned(pixels: NDArray[Any], frame: HandFrame, onto: HandFrame, size: tuple[int, int]) -> NDArray[Any]:
    """A picture of this width and height, in which the hand that lay at `frame` lies at `onto`."""
    if (shrink := onto.reach_px / frame.reach_px) < 1:
        pixels = cv2.resize(pixels, (0, 0), fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        frame = HandFrame(frame.x * shrink, frame.y * shrink, onto.reach_px, frame.turn_degrees)
    # OpenCV counts from a pixel's centre, a frame from its corner.
    source, target = (each.to_pixels([(0, 0), (1, 0), (0, 1)]) - 0.5 for each in (frame, onto))
    matrix = cv2.getAffineTransform(source.astype(np.float32), target.astype(np.float32))
    return cv2.warpAffine(pixels, matrix, size, flags=cv2.INTER_CUBIC)


class _Entry(BaseModel):
    file: str
    sex: Sex
    months: int
    standard: int
    hands: int
    frame: HandFrame


_ENTRIES = TypeAdapter(list[_Entry])


def reference_hands(bundle: Bundle, sex: Sex | str) -> tuple[ReferenceHand, ...]:
    """Youngest first. Empty for a bundle that has none; a damaged file raises `BundleError`."""
    path, sex = bundle.folder / REFERENCE_HANDS, Sex(sex)
    if not path.exists():
        return ()
    return tuple(hand for hand in _read(path, path.stat().st_mtime_ns) if hand.sex is sex)


def nearest_reference_hand(hands: Iterable[ReferenceHand], sex: Sex | None, months: float) -> ReferenceHand | None:
    """Midway between two, the younger. None if there is none of this sex within a year."""
    near = (hand for hand in hands if hand.sex == sex and abs(hand.months - months) <= _FARTHEST_MONTHS)
    return min(near, key=lambda hand: (abs(hand.months - months), hand.months), default=None)


def write_reference_hands(path: Path, hands: Iterable[ReferenceHand]) -> None:
    """The same hands give the same bytes."""
    named = {f"{hand.sex}-{hand.months:03}.jpg": hand for hand in hands}
    entries = [_Entry(file=name, **vars(hand)) for name, hand in named.items()]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), _ENTRIES.dump_json(entries, indent=1))
        for name, hand in named.items():
            archive.writestr(zipfile.ZipInfo(name), hand.jpeg)


@lru_cache(maxsize=4)
def _read(path: Path, modified_ns: int) -> list[ReferenceHand]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = sorted(_ENTRIES.validate_json(archive.read(_INDEX)), key=lambda entry: entry.months)
            return [
                ReferenceHand(each.sex, each.months, each.standard, each.hands, each.frame, archive.read(each.file))
                for each in entries
            ]
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise BundleError(f"{path} is damaged: {error}. Copy the bundle again.") from error
