"""A frame's bytes to its samples."""

import struct

import numpy as np

from boneage.inference.reading import jpeg, jpeg_2000, limits
from boneage.inference.reading.layout import Layout, Samples
from boneage.inference.reading.limits import damaged
from boneage.inference.reading.syntaxes import CODECS, LOSSY, Codec

_ITEM, _SEQUENCE_END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_END_OF_IMAGE = b"\xff\xd9"


def native(data: bytes, layout: Layout, *, big_endian: bool, vr: str | None) -> Samples:
    if big_endian and (layout.bits_allocated == 16 or vr == "OW"):
        data = np.frombuffer(data, ">u2", len(data) // 2).astype("<u2").tobytes()
    if layout.photometric == "YBR_FULL_422" and layout.samples == 3:
        # Two luminance samples, then the pair's two of chrominance.
        pairs = _samples(data, layout, layout.rows * layout.columns * 2).reshape(-1, 4)
        return pairs[:, [0, 2, 3, 1, 2, 3]].reshape(layout.rows, layout.columns, 3)
    return _shaped(_samples(data, layout, layout.rows * layout.columns * layout.samples), layout, layout.planar)


def _samples(data: bytes, layout: Layout, count: int) -> Samples:
    size = count * layout.dtype.itemsize
    if len(data) < size:
        raise damaged("its pixels are cut short")
    # Some writers pad the value. A whole row too many means that the header's size is wrong, and shears the picture.
    if len(data) - size >= max(size // layout.rows, 2):
        raise damaged("it has more pixels than its header says")
    return np.frombuffer(data, layout.dtype, count)


def _shaped(samples: Samples, layout: Layout, planar: bool) -> Samples:
    if layout.samples == 1:
        return samples.reshape(layout.rows, layout.columns)
    if planar:
        return np.ascontiguousarray(samples.reshape(3, layout.rows, layout.columns).transpose(1, 2, 0))
    return samples.reshape(layout.rows, layout.columns, 3)


def encapsulated(data: bytes, layout: Layout, syntax: str) -> Samples:
    """JPEG 2000 may come back shrunk already."""
    samples = _decode(_frame(data), layout, CODECS[syntax])
    return layout.clipped(samples) if syntax in LOSSY else samples


def _decode(frame: bytes, layout: Layout, codec: Codec) -> Samples:
    if codec is Codec.RLE:
        return _rle(frame, layout)
    if _END_OF_IMAGE not in frame.rstrip(b"\0")[-16:]:
        raise damaged("its compressed pixels are cut short")
    return jpeg_2000.decode(frame, layout) if codec is Codec.JPEG_2000 else jpeg.decode(frame, layout.check_stream)


def _frame(data: bytes) -> bytes:
    """The fragments that follow the offset table, joined (PS3.5 A.4)."""
    fragments: list[memoryview] = []
    at = 0
    while data[at : at + 4] == _ITEM:
        (length,) = struct.unpack_from("<I", data, at + 4)
        at += 8 + length
        fragments.append(memoryview(data)[at - length : at])
        if len(fragments) > limits.MAX_FRAGMENTS:
            raise limits.too_large(f"{limits.MAX_FRAGMENTS:,} fragments")
    if len(fragments) < 2 or at > len(data) or data[at : at + 4] not in (_SEQUENCE_END, b""):
        raise damaged("its compressed pixels are cut short")
    return b"".join(fragments[1:])


def _rle(frame: bytes, layout: Layout) -> Samples:
    import imagecodecs

    if struct.unpack_from("<I", frame)[0] != layout.samples * layout.dtype.itemsize:
        raise damaged("its compressed pixels are not of the depth that its header says")
    count = layout.rows * layout.columns * layout.samples
    decoded = imagecodecs.dicomrle_decode(frame, layout.dtype, out=count * layout.dtype.itemsize)
    return _shaped(_samples(bytes(decoded), layout, count), layout, planar=True)
