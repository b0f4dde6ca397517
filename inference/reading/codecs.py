"""A frame's bytes to its samples, and to the layout that they really have."""

import io
import struct
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
from pydicom.encaps import generate_fragments

from boneage.inference.reading import jpeg, jpeg_2000, limits
from boneage.inference.reading.depth import settled
from boneage.inference.reading.layout import Layout, Samples
from boneage.inference.reading.limits import damaged
from boneage.inference.reading.syntaxes import CODECS, LOSSY, Codec

_END_OF_IMAGE = b"\xff\xd9"
_SAMPLED_PIXELS = 100_000


def native(data: bytes, layout: Layout, *, big_endian: bool, vr: str | None) -> tuple[Samples, Layout]:
    if big_endian and (layout.bits_allocated == 16 or vr == "OW"):
        data = np.frombuffer(data, ">u2", len(data) // 2).astype("<u2").tobytes()
    values = np.frombuffer(data, layout.dtype, len(data) // layout.dtype.itemsize)
    # A program that decompresses a JPEG may leave its Photometric Interpretation as it was.
    if layout.photometric == "YBR_FULL_422" and len(values) < layout.rows * layout.columns * 3:
        # Two luminance samples, then the pair's two of chrominance.
        pairs = _without_trailing_padding(values, layout.rows, layout.columns, 2).reshape(-1, 4)
        samples = pairs[:, [0, 2, 3, 1, 2, 3]].reshape(layout.rows, layout.columns, 3)
    else:
        rows, per_pixel = (layout.rows * layout.samples, 1) if layout.planar else (layout.rows, layout.samples)
        values = _without_trailing_padding(values, rows, layout.columns, per_pixel)
        samples = _shaped(values, layout, planar=layout.samples == 3 and _is_planar(values, layout.planar))
    return samples, settled(layout, samples)


def _without_trailing_padding(values: Samples, rows: int, columns: int, per_pixel: int) -> Samples:
    """Some writers pad the value. A header whose size is wrong leaves a surplus too, and shears or cuts the picture."""
    width = columns * per_pixel
    picture, surplus = values[: rows * width], values[rows * width :]
    if len(picture) < rows * width:
        raise damaged("its pixels are cut short")
    if len(surplus) < min(rows, width):
        return picture
    further_rows = len(surplus) % width < 2 and surplus.min() != surplus.max()
    across, down, down_if_wider = (_roughness(picture, step) for step in (per_pixel, width, len(values) // rows))
    if further_rows or down > min(down_if_wider, 4 * across):
        raise damaged("it has more pixels than its header says")
    return picture


def _roughness(values: Samples, step: int) -> float:
    """The mean difference between values that lie so far apart."""
    at = np.linspace(0, len(values) - step - 1, _SAMPLED_PIXELS, dtype=np.intp)
    return float(np.abs(values[at].astype(np.int32) - values[at + step]).mean())


def _is_planar(values: Samples, stated: bool) -> bool:
    """A grey picture's second and third channels are equal, in RGB and in YBR, which shows how they are arranged."""
    by_plane, by_pixel = (
        np.array_equal(*channels[1:]) for channels in (values.reshape(3, -1), values.reshape(-1, 3).T)
    )
    return stated if by_plane == by_pixel else by_plane


def _shaped(samples: Samples, layout: Layout, *, planar: bool) -> Samples:
    if layout.samples == 1:
        return samples.reshape(layout.rows, layout.columns)
    if planar:
        return np.ascontiguousarray(samples.reshape(3, layout.rows, layout.columns).transpose(1, 2, 0))
    return samples.reshape(layout.rows, layout.columns, 3)


def encapsulated(data: bytes, layout: Layout, syntax: str) -> tuple[Samples, Layout]:
    """JPEG 2000 may come back shrunk already."""
    frame, codec, lossy, stream_signed = _frame(data), CODECS[syntax], syntax in LOSSY, None
    if codec is Codec.RLE:
        samples = _rle(frame, layout)
    elif codec is Codec.JPEG:
        samples = jpeg.decode(_to_end_of_image(frame), layout.check_stream)
    else:
        samples = jpeg_2000.decode(_to_end_of_image(frame), layout)
        stream_signed = samples.dtype.kind == "i"
        lossy |= len(samples) < layout.rows
    if (channels := np.atleast_3d(samples).shape[2]) != layout.samples:
        layout = replace(layout, samples=channels, photometric="MONOCHROME2" if channels == 1 else layout.photometric)
    return samples, settled(layout, samples, stream_signed=stream_signed, lossy=lossy)


def _frame(data: bytes) -> bytes:
    """The fragments that follow the offset table, joined (PS3.5 A.4).

    pydicom's `get_frame` would trust that table, which some writers get wrong, and has no limit on the fragments.
    """
    fragments = list(islice(generate_fragments(io.BytesIO(data)), 1, limits.MAX_FRAGMENTS + 2))
    if len(fragments) > limits.MAX_FRAGMENTS:
        raise limits.too_large(f"{limits.MAX_FRAGMENTS:,} fragments")
    return b"".join(fragments)


def _to_end_of_image(frame: bytes) -> bytes:
    """Without whatever pads the stream. The codecs would decode one that has no end without complaint."""
    if (end := frame.rfind(_END_OF_IMAGE)) < 0:
        raise damaged("its compressed pixels are cut short")
    return frame[: end + 2]


def _rle(frame: bytes, layout: Layout) -> Samples:
    """A segment holds one byte of one sample of every pixel, the most significant byte first (PS3.5 G.2)."""
    import imagecodecs

    count, *starts = struct.unpack_from("<16I", frame)
    size, width = layout.rows * layout.columns, layout.dtype.itemsize
    if count != layout.samples * width:
        raise damaged("its compressed pixels are not of the depth that its header says")
    interleaved = np.empty((size, layout.samples, width), np.uint8)
    for index, (start, end) in enumerate(pairwise([*starts[:count], len(frame)])):
        segment = frame[start:end]
        # Zeros that pad a segment decode to zeros.
        plane = np.frombuffer(imagecodecs.packbits_decode(segment, out=size + len(segment)), np.uint8)
        if len(plane) < size or plane[size + 1 :].any():
            raise damaged("its compressed pixels are not of the size that its header says")
        interleaved[:, index // width, -1 - index % width] = plane[:size]
    return _shaped(interleaved.view(layout.dtype), layout, planar=False)
