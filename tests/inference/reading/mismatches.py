"""One 8-bit picture in files whose header misstates the depth, sign, colour space or length of their pixels."""

from functools import partial

import imagecodecs
import numpy as np
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from tests.inference.reading.files import as_bytes, dataset


def _jpeg_2000(words, bits):
    return imagecodecs.jpeg2k_encode(words, codecformat="j2k", bitspersample=bits, reversible=True, mct=False)


# A transfer syntax, and its frame for stored words and a precision.
ENCODERS = {
    uid.ExplicitVRLittleEndian: lambda words, _: words.tobytes(),
    uid.JPEGLosslessSV1: lambda words, bits: imagecodecs.jpeg8_encode(words, lossless=True, bitspersample=bits),
    uid.JPEGLSLossless: lambda words, _: imagecodecs.jpegls_encode(words),
    uid.JPEG2000Lossless: _jpeg_2000,
    uid.JPEG2000: _jpeg_2000,
}
PADDINGS = {"none": b"", "a word": bytes(2), "zeros": bytes(12288), "ones": b"\xff" * 4096, "text": b"some PACS " * 51}


def stored(frame, syntax, like, padding=b"", **attributes):
    """A file whose header is that of the pixels `like`, but for `attributes`."""
    data = bytes(frame) + padding
    data = encapsulate([data]) if syntax.is_encapsulated else data + bytes(len(data) % 2)
    made = dataset(like, PixelData=("OB" if syntax.is_encapsulated else "OW", data), **attributes)
    made.file_meta.TransferSyntaxUID = syntax
    return as_bytes(made)


def misstated_grey(grey, syntax, bits, stated_bits, signed, stated_signed, stream_signed, extended, padding):
    values = (grey.astype(np.int32) << bits - 8) - (2 ** (bits - 1) if signed else 0)
    precision = 16 if extended else max(bits, 9)
    words = (values % 2 ** (16 if extended else bits)).astype(np.uint16)
    if stream_signed and ENCODERS[syntax] is _jpeg_2000:
        words = (words << 16 - precision).view(np.int16) >> 16 - precision
    header = {"BitsStored": stated_bits, "HighBit": stated_bits - 1, "PixelRepresentation": int(stated_signed)}
    return stored(ENCODERS[syntax](words, precision), syntax, words, PADDINGS[padding], **header)


def misstated_colour(grey, syntax, space, stated, padding):
    mid = np.full_like(grey, 128)
    pixels = {"grey": grey, "rgb": np.dstack([grey] * 3), "ybr": np.dstack([grey, mid, mid])}[space]
    like = grey if stated == "MONOCHROME2" else np.dstack([grey] * 3)
    if not syntax.is_encapsulated:  # nothing but the header says how many samples there are
        like, stated = pixels, "MONOCHROME2" if space == "grey" else stated.replace("MONOCHROME2", "RGB")
    return stored(ENCODERS[syntax](pixels, 8), syntax, like, PADDINGS[padding], PhotometricInterpretation=stated)


def _drawn(make, **arguments):
    shared = {"syntax": st.sampled_from(list(ENCODERS)), "padding": st.sampled_from(list(PADDINGS))}
    return st.builds(partial, st.just(make), **shared, **arguments)


MISMATCHES = _drawn(
    misstated_grey,
    **dict.fromkeys(["bits", "stated_bits"], st.integers(8, 16)),
    **dict.fromkeys(["signed", "stated_signed", "stream_signed", "extended"], st.booleans()),
) | _drawn(
    misstated_colour,
    space=st.sampled_from(["grey", "rgb", "ybr"]),
    stated=st.sampled_from(["MONOCHROME2", "RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT"]),
)
"""Functions that turn a picture into a file."""
