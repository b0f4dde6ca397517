"""A frame's bytes to its samples."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boneage.inference.reading import limits
from boneage.inference.reading.limits import damaged, unsupported
from boneage.inference.reading.syntaxes import Codec

Samples = NDArray[np.integer[Any]]

_ITEM, _SEQUENCE_END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_END_OF_IMAGE = b"\xff\xd9"
_START_OF_FRAME = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB, 0xF7}


@dataclass(frozen=True)
class Layout:
    """The Image Pixel module, PS3.3 C.7.6.3."""

    rows: int
    columns: int
    samples: int
    bits_allocated: int
    bits_stored: int
    high_bit: int
    signed: bool
    planar: bool
    photometric: str

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger[Any]]:
        return np.dtype(f"<u{self.bits_allocated // 8}")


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


def encapsulated(data: bytes, layout: Layout, codec: Codec) -> Samples:
    """The JPEG 2000 family may come back at a half, a quarter or an eighth of the size."""
    import imagecodecs

    frame = _frame(data)
    if codec is Codec.RLE:
        return _rle(frame, layout)
    # libjpeg and OpenJPH decode a stream that is cut short without complaint.
    if _END_OF_IMAGE not in frame.rstrip(b"\0")[-16:]:
        raise damaged("its compressed pixels are cut short")
    if codec in (Codec.JPEG_2000, Codec.HTJ2K):
        return _jpeg_2000(frame, layout, codec)
    _check_size(layout, *_jpeg_size(frame))
    if codec is Codec.JPEG_LS:
        decoded = imagecodecs.jpegls_decode(frame)
        return decoded if decoded.shape[0] == layout.rows else _shaped(decoded, layout, planar=True)
    if layout.samples == 1:
        return imagecodecs.jpeg8_decode(frame)
    # The header, not the stream, says which colour space the samples are in (PS3.5 8.2.1), so they stay as they are.
    return imagecodecs.jpeg8_decode(frame, colorspace="RGB", outcolorspace="RGB")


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


def _check_size(layout: Layout, rows: int, columns: int, samples: int) -> None:
    """A codec allocates what its own stream asks for, whatever the header's size was checked against."""
    if (rows, columns, samples) != (layout.rows, layout.columns, layout.samples):
        raise damaged("its compressed pixels are not of the size that its header says")


def _rle(frame: bytes, layout: Layout) -> Samples:
    import imagecodecs

    if struct.unpack_from("<I", frame)[0] != layout.samples * layout.dtype.itemsize:
        raise damaged("its compressed pixels are not of the depth that its header says")
    count = layout.rows * layout.columns * layout.samples
    decoded = imagecodecs.dicomrle_decode(frame, layout.dtype, out=count * layout.dtype.itemsize)
    return _shaped(_samples(bytes(decoded), layout, count), layout, planar=True)


def _jpeg_size(frame: bytes) -> tuple[int, int, int]:
    at = 2
    for _ in range(10_000):
        prefix, marker, length = struct.unpack_from(">BBH", frame, at)
        if prefix != 0xFF:
            break
        if marker in _START_OF_FRAME:
            return struct.unpack_from(">HHB", frame, at + 5)
        at += 1 if marker == 0xFF else 2 + length
    raise damaged("its compressed pixels have no frame header")


def _jpeg_2000(frame: bytes, layout: Layout, codec: Codec) -> Samples:
    import imagecodecs

    # Some writers wrap the code stream in a JP2 file, against PS3.5 A.4.4.
    stream = frame[frame.index(b"\xff\x4f\xff\x51") :]
    right, bottom, left, top, tile_columns, tile_rows, _, _, samples, depth = struct.unpack_from(">8IHB", stream, 8)
    _check_size(layout, bottom - top, right - left, samples)
    if (depth & 0x7F) >= 16:
        raise unsupported("its samples have more than 16 bits")
    if -(-right // tile_columns) * -(-bottom // tile_rows) > 4096:
        raise limits.too_large("4,096 tiles")
    if codec is Codec.HTJ2K:
        return imagecodecs.htj2k_decode(stream, planar=False)
    return imagecodecs.jpeg2k_decode(stream, planar=False)
