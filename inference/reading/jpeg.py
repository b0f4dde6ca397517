"""JPEG and JPEG-LS streams (ITU T.81 and T.87)."""

import re
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from boneage.inference.reading.limits import damaged, unsupported

if TYPE_CHECKING:
    from boneage.inference.reading.layout import Samples

_BASELINE, _EXTENDED, _PROGRESSIVE, _LOSSLESS, _LS, _START_OF_SCAN = 0xC0, 0xC1, 0xC2, 0xC3, 0xF7, 0xDA
_END_OF_SCAN = re.compile(rb"(?<!\xff)\xff++[^\x00\xd0-\xd7]")  # a marker other than a restart, with its fill bytes
_RESTART_INTERVAL, _RESTART = 0xDD, re.compile(rb"\xff[\xd0-\xd7]")
_MAX_ROWS = 65_500  # libjpeg's


def decode(frame: bytes, check_size: Callable[[int, int, int], None]) -> "Samples":
    """`check_size` is given the stream's rows, columns and samples before anything is allocated."""
    segments = _segments(frame)
    process = next(
        (marker for marker in (_BASELINE, _EXTENDED, _PROGRESSIVE, _LOSSLESS, _LS) if marker in segments), None
    )
    if process is None:
        raise unsupported("its JPEG stream is arithmetic-coded or hierarchical")
    at = segments[process]
    bits, rows, columns, samples = struct.unpack_from(">BHHB", frame, at + 4)
    check_size(rows, columns, samples)
    if process == _LS:
        import imagecodecs

        decoded = imagecodecs.jpegls_decode(frame)
        return decoded if decoded.shape[0] == rows else np.ascontiguousarray(decoded.transpose(1, 2, 0))

    if _RESTART_INTERVAL in segments:
        # libjpeg would find its place again after a lost stretch, and leave a grey band.
        restarts = _RESTART.finditer(frame, *_first_scan(frame, segments[_START_OF_SCAN]))
        if any(restart[0][1] != 0xD0 + count % 8 for count, restart in enumerate(restarts)):
            raise damaged("its compressed pixels are corrupt")
    sampling = max(factors & 15 for factors in frame[at + 11 : at + 10 + 3 * samples : 3]) if samples > 1 else 1
    band_rows = sampling * (1 if process == _LOSSLESS else 8)
    stretched_rows = (-(-rows // band_rows) + 2) * band_rows
    if process == _PROGRESSIVE or stretched_rows > _MAX_ROWS:
        return _libjpeg(frame, samples)
    # libjpeg reports no damage: where a stream runs out, it fills in mid grey. Asked for two more bands of rows
    # than there are, a sound stream gives the picture and then the fill. A damaged one gives it too early or too late.
    stretched = bytearray(frame)
    struct.pack_into(">H", stretched, at + 5, stretched_rows)
    decoded, fill = _libjpeg(stretched, samples), 1 << bits - 1
    if np.any(decoded[-1, -1] != fill):
        raise damaged("its compressed pixels are corrupt")
    if np.all(decoded[rows - 1, -1] == fill) and _wants_more(
        stretched, segments[_START_OF_SCAN], decoded[:rows], samples
    ):
        raise damaged("its compressed pixels are cut short or corrupt")
    return decoded[:rows]


def _libjpeg(stream: bytes | bytearray, samples: int) -> "Samples":
    import imagecodecs

    # The header, not the stream, says which colour space the samples are in (PS3.5 8.2.1), so they stay as they are.
    space = {3: "RGB", 4: "CMYK"}.get(samples)
    return imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space)


def _wants_more(stream: bytearray, scan_at: int, picture: "Samples", samples: int) -> bool:
    """Tells a fill from a picture that truly ends in mid grey: only the fill changes when the scan is made longer."""
    _, at = _first_scan(stream, scan_at)
    longer = _libjpeg(stream[:at] + bytes(range(1, 255)) * 64 + stream[at:], samples)
    return not np.array_equal(longer[: len(picture) - 1], picture[:-1])


def _first_scan(stream: bytes | bytearray, scan_at: int) -> tuple[int, int]:
    start = scan_at + 2 + struct.unpack_from(">H", stream, scan_at + 2)[0]
    end = _END_OF_SCAN.search(stream, start)
    return start, end.start() if end else len(stream)


def _segments(frame: bytes) -> dict[int, int]:
    """Where each marker first stands, up to the first scan."""
    found: dict[int, int] = {}
    at = 2
    for _ in range(10_000):
        prefix, marker, length = struct.unpack_from(">BBH", frame, at)
        if prefix != 0xFF:
            break
        found.setdefault(marker, at)
        if marker == _START_OF_SCAN:
            return found
        at += 1 if marker == 0xFF else 2 + length
    raise damaged("its compressed pixels have no scan")
