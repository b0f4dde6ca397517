"""The one path from a file to what the model finds in it."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Sequence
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
    fingerprint: bytes | None = None


def examine(
    assessor: Assessor, requests: Sequence[Request], each: Callable[..., Iterable[Any]] = map
) -> list[Examined]:
    """`each` is a `map`, which may read the files side by side."""
    read = list(each(_read, requests))
    radiographs = [image for image, _ in read if isinstance(image, Radiograph)]
    timings = [request.timings for request, (_, fingerprint) in zip(requests, read, strict=True) if fingerprint]
    with timed("assess", *timings):
        findings = iter(assessor.assess_batch(radiographs) if radiographs else ())
    return [
        Examined(next(findings), image, fingerprint) if isinstance(image, Radiograph) else Examined(image)
        for image, fingerprint in read
    ]


def _read(request: Request) -> tuple[Radiograph | Refusal, bytes | None]:
    with timed("read", request.timings):
        image, header = read_file(request.path, policy=request.policy)
        if isinstance(image, Refusal):
            return image, None
        if request.sex is not None:
            image = replace(image, sex=Sex.parse(request.sex))
        return image, _fingerprint(image, str(header.file_meta.get("TransferSyntaxUID", "")) if header else "")


def _fingerprint(radiograph: Radiograph, transfer_syntax: str) -> bytes:
    pixels = radiograph.pixels
    sampled = cv2.resize(pixels, (_SAMPLED_PX, _SAMPLED_PX), interpolation=cv2.INTER_LINEAR).astype(np.float32)
    small = cv2.resize(sampled, (_THUMBNAIL_PX, _THUMBNAIL_PX), interpolation=cv2.INTER_AREA)
    thumbnail = (_LEVELS_PER_SD * (small - small.mean()) / (small.std() or 1)).round().clip(-127, 127).astype(np.int8)
    digest = hashlib.sha256(np.ascontiguousarray(pixels).data).digest()
    head = HEAD.pack(digest, radiograph.rows, radiograph.columns, zlib.crc32(transfer_syntax.encode()))
    return head + thumbnail.tobytes()
