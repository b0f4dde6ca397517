"""Recognises the images that a bundle was trained on, even in another size or file format.

The bundle keeps a perceptual hash of each: 256 bits, from which no image can be rebuilt. Beside it stands the
teachers' age for the image, so that a later run can learn from teachers that it could not afford to train.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from boneage.inference.bundle import TRAINING_IMAGES, Bundle, BundleError
from boneage.inference.radiograph import Sex
from boneage.training.located import Located

Fingerprint = NDArray[np.uint8]

_NONE = np.zeros((0, 32), np.uint8)
_MOST_BITS_APART = 12
"""Resized copies of RSNA's images differ from them by up to 5 bits, and other children's images by 34 or more."""


def image_fingerprint(pixels: NDArray[Any]) -> Fingerprint:
    """The signs of the lowest 16 by 16 frequencies. `pixels` are the whole image, bone bright."""
    small = cv2.resize(pixels.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    return np.packbits(cv2.dct(small)[1:17, 1:17] > 0)


def record_training_images(
    folder: Path, images: Iterable[NDArray[Any]], parent: Bundle | None = None, taught: Sequence[Located] = ()
) -> None:
    """Write the record into a new bundle's folder: these images' pixels, and all that its parent was trained on.

    For each of the `taught` images it keeps the teachers' age, under the sex that they were told.
    """
    inherited = _record(parent) if parent else {"fingerprints": _NONE, "partial": np.array([False])}
    every = np.unique(np.vstack([inherited["fingerprints"], *map(image_fingerprint, images)]), axis=0)
    record = {"fingerprints": every, "partial": inherited["partial"]}
    if taught:
        months = np.full((len(every), len(Sex)), np.nan, np.float16)
        for hand, row in zip(taught, _rows(every, _fingerprints(taught)), strict=True):
            months[row, _column(hand)] = hand.teacher_months
        record["teacher_months"] = months
    save_file(record, folder / TRAINING_IMAGES)


def trained_on(bundle: Bundle, fingerprints: Sequence[Fingerprint]) -> list[bool] | None:
    """For each image, whether the bundle was trained or calibrated on it.

    None if none is known to be, while the bundle or one that it was built on kept no record.
    """
    record = _record(bundle)
    found = [row is not None for row in _rows(record["fingerprints"], fingerprints)]
    return None if record["partial"].any() and not any(found) else found


def kept_teacher_months(bundle: Bundle, hands: Sequence[Located]) -> NDArray[np.float64]:
    """What the bundle's teachers said of each hand, or NaN where they did not see it."""
    record = _record(bundle)
    if (kept := record.get("teacher_months")) is None:
        return np.full(len(hands), np.nan)
    rows = zip(hands, _rows(record["fingerprints"], _fingerprints(hands)), strict=True)
    return np.array([np.nan if row is None else kept[row, _column(hand)] for hand, row in rows], np.float64)


def _column(hand: Located) -> int:
    return int(hand.sex is Sex.MALE)


def _fingerprints(hands: Sequence[Located]) -> Iterator[Fingerprint]:
    return (image_fingerprint(np.load(hand.pixels)) for hand in hands)


def _rows(recorded: Fingerprint, fingerprints: Iterable[Fingerprint]) -> Iterator[int | None]:
    """For each image, the nearest row of the record that is near enough to be a copy of it."""
    words = np.ascontiguousarray(recorded.view(np.uint64).T)
    for each in fingerprints:
        bits = np.bitwise_count(words ^ each.view(np.uint64)[:, None]).sum(0, np.uint16)
        yield int(bits.argmin()) if (bits <= _MOST_BITS_APART).any() else None


def _record(bundle: Bundle) -> dict[str, NDArray[Any]]:
    """Its `fingerprints`, whether some are missing (`partial`), and any `teacher_months` beside them."""
    if not (path := bundle.folder / TRAINING_IMAGES).exists():
        return {"fingerprints": _NONE, "partial": np.array([True])}
    try:
        record = load_file(path)
        return {"partial": np.array([False]), "fingerprints": record["fingerprints"]} | record
    except (KeyError, SafetensorError) as error:
        raise BundleError(f"{path} is damaged: {error}. Copy the bundle again.") from error
