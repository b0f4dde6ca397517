"""Many files assessed at once, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from boneage.inference.assessment import Assessment
from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.reading import Reading, read_file
from boneage.inference.refusal import Outcome, Reason, Refusal

if TYPE_CHECKING:
    from boneage.inference.assessor import Assessor

_MOST_THREADS = 16
_BATCH = 4
_SINGLE_FILES = 32
"""The first files go one by one, so that a few are spread over every thread."""


class Finding(NamedTuple):
    path: Path
    result: Assessment | Refusal
    reading: Reading


def assess_files(assessor: "Assessor", paths: Iterable[Path | str], sex: Sex | None = None) -> Iterator[Finding]:
    """Some files are decoded while others are in the networks. One that cannot be opened is refused."""
    threads = min((os.cpu_count() or 1) + 1, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    under_way: deque[Future[list[Finding]]] = deque()
    remaining = map(Path, paths)
    try:
        for size in chain(repeat(1, _SINGLE_FILES), repeat(_BATCH)):
            if not (batch := list(islice(remaining, size))):
                break
            under_way.append(pool.submit(_assess, assessor, batch, sex))
            if len(under_way) > 2 * threads:
                yield from under_way.popleft().result()
        while under_way:
            yield from under_way.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _assess(assessor: "Assessor", paths: list[Path], sex: Sex | None) -> list[Finding]:
    readings = [_read(path, sex) for path in paths]
    found = iter(assessor.assess_batch([image for image, _ in readings if isinstance(image, Radiograph)]))
    return [
        Finding(path, next(found) if isinstance(reading.image, Radiograph) else reading.image, reading)
        for path, reading in zip(paths, readings, strict=True)
    ]


def _read(path: Path, sex: Sex | None) -> Reading:
    try:
        return read_file(path, sex)
    except OSError as error:
        return Reading(Refusal(Outcome.REFUSED, Reason.UNREADABLE, f"The file cannot be opened: {error.strerror}."))
