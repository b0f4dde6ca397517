"""Many files assessed at once, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from boneage.inference.assessment import Assessment
from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.reading import Reading, read_file
from boneage.inference.refusal import Outcome, Reason, Refusal

if TYPE_CHECKING:
    from boneage.inference.assessor import Assessor

_MOST_THREADS = 16


class Finding(NamedTuple):
    path: Path
    result: Assessment | Refusal
    reading: Reading


def assess_files(assessor: "Assessor", paths: Iterable[Path | str], sex: Sex | None = None) -> Iterator[Finding]:
    """Some files are decoded while others are in the networks. One that cannot be opened is refused."""
    threads = min((os.cpu_count() or 1) + 1, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    under_way: deque[Future[Finding]] = deque()
    try:
        for path in paths:
            under_way.append(pool.submit(_assess, assessor, Path(path), sex))
            if len(under_way) > 2 * threads:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _assess(assessor: "Assessor", path: Path, sex: Sex | None) -> Finding:
    try:
        reading = read_file(path, sex)
    except OSError as error:
        reading = Reading(Refusal(Outcome.REFUSED, Reason.UNREADABLE, f"The file cannot be opened: {error.strerror}."))
    image = reading.image
    return Finding(path, assessor.assess(image) if isinstance(image, Radiograph) else image, reading)
