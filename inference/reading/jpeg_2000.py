"""JPEG 2000 code streams (ISO 15444), which are slow to decode in full but hold smaller copies of themselves."""

import io
import os
import struct

import numpy as np

from boneage.inference.reading import limits
from boneage.inference.reading.layout import Layout, Samples
from boneage.inference.reading.shrinking import shrink_factor

# Pillow holds the GIL while it decodes, so only OpenJPEG's own threads can use the other cores.
os.environ.setdefault("OPJ_NUM_THREADS", str(min(os.cpu_count() or 1, 8)))

_MAX_TILES = 4096
_START, _CODING_STYLE, _TILE_PART, _END = b"\xff\x4f\xff\x51", b"\xff\x52", b"\xff\x90", b"\xff\xd9"


def decode(frame: bytes, layout: Layout) -> Samples:
    # Some writers wrap the code stream in a JP2 file, against PS3.5 A.4.4.
    stream = frame[frame.index(_START) :]
    right, bottom, left, top, tile_columns, tile_rows, _, _, samples, depth = struct.unpack_from(">8IHB", stream, 8)
    signed, bits = depth >= 0x80, (depth & 0x7F) + 1
    layout.check_stream(bottom - top, right - left, samples)
    if bits > 16:
        raise limits.unsupported("its samples have more than 16 bits")
    if -(-right // tile_columns) * -(-bottom // tile_rows) > _MAX_TILES:
        raise limits.too_large(f"{_MAX_TILES:,} tiles")
    decompositions = _walk(stream)
    # Only grey levels can be averaged: not padding, a palette's indexes, or numbers whose sign is read otherwise.
    averages = samples == 1 and layout.photometric.startswith("MONO") and not layout.padded and signed == layout.signed
    if averages and left == top == 0 and (halvings := _halvings(layout, decompositions)):
        reduced = _reduced(stream, halvings, bits, signed)
        # The filter overshoots a little. More than that may be junk in the unused bits, which must be masked first.
        slack = (1 << layout.bits_stored) // 4
        if layout.lowest - slack <= int(reduced.min()) and int(reduced.max()) <= layout.highest + slack:
            return reduced
    # OpenJPH is quicker at HTJ2K, but imagecodecs loses its errors and returns whatever was in the array.
    import imagecodecs

    return imagecodecs.jpeg2k_decode(stream, planar=False)


def _halvings(layout: Layout, decompositions: int) -> int:
    if layout.full_size or layout.unused_low_bits:
        return 0
    halvings = min(shrink_factor(layout.rows, layout.columns).bit_length() - 1, decompositions)
    # Pillow rounds the reduced size where OpenJPEG takes its ceiling, and fails where the two differ.
    while any(0 < side % (1 << halvings) < 1 << halvings >> 1 for side in (layout.rows, layout.columns)):
        halvings -= 1
    return halvings


def _walk(stream: bytes) -> int:
    """The number of decompositions, once the stated lengths are seen to lead to the stream's end.

    A reduced decode stops early, and would not notice that the rest is missing.
    """
    at, decompositions = 2, 0
    for _ in range(limits.MAX_FRAGMENTS):
        marker = stream[at : at + 2]
        if marker == _END:
            return decompositions
        if marker[:1] != b"\xff":
            break
        if marker == _CODING_STYLE:
            decompositions = stream[at + 9]
        if marker != _TILE_PART:
            at += 2 + struct.unpack_from(">H", stream, at + 2)[0]
        elif length := struct.unpack_from(">I", stream, at + 6)[0]:
            at += length
        else:  # the last part may leave its length open
            return decompositions
    raise limits.damaged("its compressed pixels are cut short or corrupt")


def _reduced(stream: bytes, halvings: int, bits: int, signed: bool) -> Samples:
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

    image = Jpeg2KImageFile(io.BytesIO(stream))
    image.reduce = halvings
    image.load()
    # Pillow counts from the lowest value, and fills the whole of 8 or 16 bits.
    filled = np.asarray(image)
    samples: Samples = filled >> (8 * filled.itemsize - bits)
    return (samples.astype(np.int32) - (1 << bits - 1)).astype(f"i{filled.itemsize}") if signed else samples
