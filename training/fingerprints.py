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

_MOST_BITS_APART = 12
"""Resized copies of RSNA's images differ from them by up to 5 bits, and other children's images by 34 or more."""
_KEY = "fingerprints"


def image_fingerprint(pixels: NDArray[Any]) -> Fingerprint:
    """The signs of the lowest 16 by 16 frequencies. `pixels` are the whole image, bone bright."""
    small = cv2.resize(pixels.astype(np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    return np.packbits(cv2.dct(small)[1:17, 1:17] > 0)


def record_training_images(folder: Path, images: Iterable[NDArray[Any]], parent: Bundle | None = None) -> None:
    """Write the record into a new bundle's folder: these images' pixels, and all that its parent was trained on."""
    inherited = _recorded(parent) if parent else None
    every = np.array([*map(image_fingerprint, images), *([] if inherited is None else inherited)], np.uint8)
    save_file({_KEY: np.unique(every.reshape(-1, 32), axis=0)}, folder / TRAINING_IMAGES)


def trained_on(bundle: Bundle, fingerprints: Sequence[Fingerprint]) -> list[bool] | None:
    """For each image, whether the bundle was trained or calibrated on it. None if the bundle keeps no record."""
    if (recorded := _recorded(bundle)) is None:
        return None
    words = np.ascontiguousarray(recorded.view(np.uint64).T)
    apart = (
        np.bitwise_count(words ^ each.view(np.uint64)[:, None]).sum(axis=0, dtype=np.uint16) for each in fingerprints
    )
    return [bool((bits <= _MOST_BITS_APART).any()) for bits in apart]


def _recorded(bundle: Bundle) -> Fingerprint | None:
    if not (path := bundle.folder / TRAINING_IMAGES).exists():
        return None
    try:
        return load_file(path)[_KEY]
    except (KeyError, SafetensorError) as error:
        raise BundleError(f"{path} is damaged: {error}. Copy the bundle again.") from error
