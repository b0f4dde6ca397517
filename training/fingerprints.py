"""Recognises the images that a bundle was trained on, even in another size or file format.

The bundle keeps a perceptual hash of each: 256 bits, from which no image can be rebuilt.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from boneage.inference.bundle import TRAINING_IMAGES, Bundle, BundleError

Fingerprint = NDArray[np.uint8]

_NONE = np.zeros((0, 32), np.uint8)
_MOST_BITS_APART = 12
"""Resized copies of RSNA's images differ from them by up to 5 bits, and other children's images by 34 or more."""


def image_fingerprint(pixels: NDArray[Any]) -> Fingerprint:
    """The signs of the lowest 16 by 16 frequencies. `pixels` are the whole image, bone bright."""
    small = cv2.resize(pixels.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    return np.packbits(cv2.dct(small)[1:17, 1:17] > 0)


def record_training_images(folder: Path, images: Iterable[NDArray[Any]], parent: Bundle | None = None) -> None:
    """Write the record into a new bundle's folder: these images' pixels, and all that its parent was trained on."""
    inherited, partial = _recorded(parent) if parent else (_NONE, False)
    every = np.unique(np.vstack([inherited, *map(image_fingerprint, images)]), axis=0)
    save_file({"fingerprints": every, "partial": np.array([partial])}, folder / TRAINING_IMAGES)


def trained_on(bundle: Bundle, fingerprints: Sequence[Fingerprint]) -> list[bool] | None:
    """For each image, whether the bundle was trained or calibrated on it.

    None if none is known to be, while the bundle or one that it was built on kept no record.
    """
    recorded, partial = _recorded(bundle)
    words = np.ascontiguousarray(recorded.view(np.uint64).T)
    apart = (np.bitwise_count(words ^ each.view(np.uint64)[:, None]).sum(0, np.uint16) for each in fingerprints)
    found = [bool((bits <= _MOST_BITS_APART).any()) for bits in apart]
    return None if partial and not any(found) else found


def _recorded(bundle: Bundle) -> tuple[Fingerprint, bool]:
    """The fingerprints, and whether some are missing."""
    if not (path := bundle.folder / TRAINING_IMAGES).exists():
        return _NONE, True
    try:
        record = load_file(path)
        return record["fingerprints"], bool(np.any(record.get("partial", False)))
    except (KeyError, SafetensorError) as error:
        raise BundleError(f"{path} is damaged: {error}. Copy the bundle again.") from error
