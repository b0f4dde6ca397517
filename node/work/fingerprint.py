"""Tells whether two files show the same exposure, even after a PACS has recompressed one of them."""

import hashlib
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np

from boneage.inference.radiograph import Radiograph
from boneage.inference.reading import Policy, read_file
from boneage.inference.refusal import Refusal

_HEAD = struct.Struct("<16sIII")
_SAMPLED_PX = 256
_SKETCH_PX = 16
_LEVELS_PER_SD = 32
_RECOMPRESSION_LEVELS = 10  # JPEG 2000 at half size moves a cell by up to 5, and another hand by 70 or more


def read_with_fingerprint(path: Path, policy: Policy) -> tuple[Radiograph | Refusal, bytes | None]:
    image, header = read_file(path, policy=policy)
    if isinstance(image, Refusal):
        return image, None
    return image, fingerprint(image, str(header.file_meta.get("TransferSyntaxUID", "")) if header else "")


def fingerprint(radiograph: Radiograph, transfer_syntax: str) -> bytes:
    pixels = radiograph.pixels
    sampled = cv2.resize(pixels, (_SAMPLED_PX, _SAMPLED_PX), interpolation=cv2.INTER_LINEAR).astype(np.float32)
    small = cv2.resize(sampled, (_SKETCH_PX, _SKETCH_PX), interpolation=cv2.INTER_AREA)
    sketch = (_LEVELS_PER_SD * (small - small.mean()) / (small.std() or 1)).round().clip(-127, 127).astype(np.int8)
    digest = hashlib.sha256(np.ascontiguousarray(pixels).data).digest()
    return (
        _HEAD.pack(digest, radiograph.rows, radiograph.columns, zlib.crc32(transfer_syntax.encode())) + sketch.tobytes()
    )


def same_pixels(ours: bytes, theirs: bytes) -> bool:
    """In one transfer syntax they must be equal. Across two, decoders and lossy codecs differ a little."""
    (our_digest, *our_size, our_syntax), (digest, *size, syntax) = _HEAD.unpack_from(ours), _HEAD.unpack_from(theirs)
    if our_digest == digest or our_syntax == syntax or our_size != size:
        return our_digest == digest
    first, second = (np.frombuffer(each, np.int8, offset=_HEAD.size).astype(int) for each in (ours, theirs))
    return bool(np.abs(first - second).max() <= _RECOMPRESSION_LEVELS)
