"""The folder in which a run keeps what it has done, so that it resumes after a kill."""

import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from boneage.inference.bundle import digest
from boneage.inference.radiograph import Radiograph
from boneage.inference.reading import read_radiograph
from boneage.inference.refusal import Refusal
from boneage.training.errors import TrainingError
from boneage.training.progress import track


def fingerprint(*inputs: object) -> str:
    """Names a stage's files after all that it depends on, so that other inputs never resume it."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A name to write under, which becomes `path` only once the file is complete."""
    # Two threads may store the same image, so each writes under a name of its own.
    unfinished = path.with_name(f"unfinished-{os.getpid()}-{threading.get_ident()}-{path.name}")
    yield unfinished
    unfinished.replace(path)


def store_images(files: Sequence[Path], work: Path, longest_px: int) -> list[Path]:
    """Decode each file once, into an array on disk that is named after the file's content."""
    distinct = list(dict.fromkeys(files))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        arrays = pool.map(partial(store_image, work=work, longest_px=longest_px), distinct)
        stored = dict(zip(distinct, track(arrays, "Reading images", len(distinct)), strict=True))
    if faults := [f"{file}: {array.message}" for file, array in stored.items() if isinstance(array, Refusal)]:
        raise TrainingError("\n".join(["These images cannot be read:", *faults]))
    return [array for file in files if isinstance(array := stored[file], Path)]


def store_image(file: Path, decoded: Radiograph | None = None, *, work: Path, longest_px: int) -> Path | Refusal:
    path = work / "images" / f"{digest(file)[:24]}-{longest_px}.npy"
    if not path.exists():
        radiograph = decoded or read_radiograph(file, policy=None)
        if isinstance(radiograph, Refusal):
            return radiograph
        shrink = min(longest_px / max(radiograph.pixels.shape), 1.0)
        pixels = cv2.resize(radiograph.pixels, (0, 0), fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        work.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with whole_file(path) as unfinished:
            np.save(unfinished, pixels)
    return path
