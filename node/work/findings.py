"""The one path from a file to what the model finds in it."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from boneage.inference.assessment import Assessment
from boneage.inference.assessor import Assessor
from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.reading import Policy, read_file
from boneage.inference.refusal import Refusal
from boneage.node.clinic.fingerprint import HEAD
from boneage.node.work.timing import timed

_SAMPLED_PX = 256
_THUMBNAIL_PX = 16
_LEVELS_PER_SD = 32
_HASHER = ThreadPoolExecutor(thread_name_prefix="fingerprint")


@dataclass(frozen=True)
class Request:
    path: Path
    policy: Policy | None
    sex: str | None = None
    """In place of the file's own, with "" for none."""
    timings: dict[str, float] = field(default_factory=dict)


class Examined(NamedTuple):
    finding: Assessment | Refusal
    radiograph: Radiograph | None = None
    fingerprint: Future[bytes] | None = None
    """Made on a core that the networks have left idle, while the job is being claimed."""


def examine(
    assessor: Assessor, requests: Sequence[Request], each: Callable[..., Iterable[Any]] = map
) -> list[Examined]:
    """`each` is a `map`, which may read the files side by side."""
    read = list(each(_read, requests))
    radiographs = [image for image, _ in read if isinstance(image, Radiograph)]
    timings = [
        request.timings for request, (image, _) in zip(requests, read, strict=True) if isinstance(image, Radiograph)
    ]
    with timed("assess", *timings):
        findings = iter(assessor.assess_batch(radiographs) if radiographs else ())
    return [
        Examined(next(findings), image, _HASHER.submit(_fingerprint, image, transfer_syntax))
        if isinstance(image, Radiograph)
        else Examined(image)
        for image, transfer_syntax in read
    ]


def _read(request: Request) -> tuple[Radiograph | Refusal, str]:
    """The image, and its transfer syntax."""
    with timed("read", request.timings):
        image, header = read_file(request.path, policy=request.policy)
        if isinstance(image, Radiograph) and request.sex is not None:
            image = replace(image, sex=Sex.parse(request.sex))
        return image, str(header.file_meta.get("TransferSyntaxUID", "")) if header else ""


def _fingerprint(radiograph: Radiograph, transfer_syntax: str) -> bytes:
    pixels = radiograph.pixels
    digest = hashlib.sha256(np.ascontiguousarray(pixels).data).digest()
    sampled = cv2.resize(pixels, (_SAMPLED_PX, _SAMPLED_PX), interpolation=cv2.INTER_LINEAR).astype(np.float32)
    small = cv2.resize(sampled, (_THUMBNAIL_PX, _THUMBNAIL_PX), interpolation=cv2.INTER_AREA)
    thumbnail = (_LEVELS_PER_SD * (small - small.mean()) / (small.std() or 1)).round().clip(-127, 127).astype(np.int8)
    head = HEAD.pack(digest, radiograph.rows, radiograph.columns, zlib.crc32(transfer_syntax.encode()))
    return head + thumbnail.tobytes()
