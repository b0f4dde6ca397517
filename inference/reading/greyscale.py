"""Stored values to grey levels with bone bright (PS3.3 C.11), on the image once it is shrunk.

A rescale or a linear window only stretches the levels, which the networks' normalisation would undo, and a window
also clips them. Both are left out. Lookup tables and sigmoid windows bend the levels, and are applied.
"""

from typing import Any, cast

import cv2
import numpy as np
from pydicom import Dataset

from boneage.inference.radiograph import Pixels
from boneage.inference.reading.attributes import code, number, numbers
from boneage.inference.reading.layout import Layout, Samples
from boneage.inference.reading.limits import UnreadableError, damaged
from boneage.inference.reading.lookup_tables import Levels, grey_curve, palette
from boneage.inference.reading.shrinking import resize, shrink
from boneage.inference.refusal import Reason

_SAMPLING = np.s_[::4, ::4]


def grey_levels(samples: Samples, layout: Layout, stated: Layout, header: Dataset) -> Pixels:
    """`layout` is the one that the samples have, and `stated` the header's, for which its tables were made."""
    codes = _codes(samples, layout)
    if layout.samples == 3:
        pixels = _luminance(shrink(codes, full_size=layout.full_size), (1 << layout.bits_stored) - 1)
        pixels = pixels.max() - pixels if layout.photometric == "MONOCHROME1" else pixels
    elif layout.photometric == "PALETTE COLOR":
        pixels = _luminance(shrink(palette(header, layout)[codes], full_size=layout.full_size), 255)
    else:
        pixels = _monochrome(codes, layout, stated, header)
    return _square(pixels, header)


def _codes(samples: Samples, layout: Layout) -> Pixels:
    """Stored values counted from the lowest one possible, without whatever lies in the unused bits."""
    # A signed type is widened first, which keeps the sign of a stream that is shallower than its header says.
    codes: Any = samples.astype(f"{samples.dtype.kind}2", copy=False) if layout.bits_stored > 8 else samples
    codes = codes.view(f"u{codes.itemsize}")
    if layout.unused_low_bits:
        codes = codes >> layout.unused_low_bits
    mask = (1 << layout.bits_stored) - 1
    if layout.signed:
        codes = codes ^ (1 << layout.bits_stored - 1)
    return cast(Pixels, codes & mask if codes.max() > mask else codes)


def _monochrome(codes: Pixels, layout: Layout, stated: Layout, header: Dataset) -> Pixels:
    # PS3.3 C.8.11.3.1.2: INVERSE restates MONOCHROME1, so both together invert once.
    inverted = layout.photometric == "MONOCHROME1" or code(header, "PresentationLUTShape") == "INVERSE"
    curve = _usable_curve(codes[_SAMPLING], layout, stated, header)
    rising = (number(header, "RescaleSlope", 1) >= 0 if curve is None else curve[-1] >= curve[0]) != inverted
    pixels: Any = shrink(_without_padding(codes, header, layout, rising), full_size=layout.full_size)
    if curve is None:
        return cast(Pixels, pixels if rising else (1 << layout.bits_stored) - 1 - pixels)
    return cast(Pixels, np.take(((1 - curve if inverted else curve) * 0xFFFF).round().astype(np.uint16), pixels))


def _usable_curve(codes: Pixels, layout: Layout, stated: Layout, header: Dataset) -> Levels | None:
    """The header's curve, from 0 to 1, unless it would leave next to nothing of these pixels."""
    if (curve := grey_curve(header, layout)) is None:
        return None
    curve = (curve - curve.min()) / (np.ptp(curve) or 1)
    shares = np.bincount(codes.ravel(), minlength=len(curve)) / codes.size
    saturated = np.abs(curve - 0.5) > 0.495
    if shares[saturated].sum() > 0.98:
        return None
    values = np.arange(len(curve)) + layout.lowest
    overshoot = (stated.highest - stated.lowest) // 16
    unforeseen = (values < stated.lowest - overshoot) | (values > stated.highest + overshoot)
    if shares[saturated & unforeseen].sum() > 0.002:
        raise damaged("its pixels lie beyond the depth that its header and its lookup table allow for")
    return curve


def _without_padding(codes: Pixels, header: Dataset, layout: Layout, rising: bool) -> Pixels:
    """Padding (PS3.3 C.7.5.1.1.2) takes the picture's darkest level. It would otherwise be averaged into it."""
    if not layout.padded:
        return codes
    stated = numbers(header, "PixelPaddingValue")[:1]
    ends = [
        (int(value) - layout.lowest) % (1 << layout.bits_stored)
        for value in stated + numbers(header, "PixelPaddingRangeLimit")[:1]
    ]
    low, high = min(ends), max(ends)
    rim = np.concatenate((codes[0], codes[-1], codes[:, 0], codes[:, -1]))
    # Padding surrounds a picture. The same value found only inside it is saturated bone or a marker.
    if not np.any((rim >= low) & (rim <= high)):
        return codes
    padding = (codes >= low) & (codes <= high)
    least, most, _, _ = cv2.minMaxLoc(codes, (~padding).view(np.uint8))
    return cast(Pixels, np.where(padding, codes.dtype.type(least if rising else most), codes))


def _luminance(colour: Pixels, top: int) -> Pixels:
    """Headers confuse RGB with YBR. A radiograph is grey, so the space in which it has less colour is the right one."""
    sample = colour[_SAMPLING]
    is_ybr = _chroma(sample, top, is_ybr=True).mean() < _chroma(sample, top, is_ybr=False).mean()
    # A scanned film may have a tint, but only a drawing has vivid colour.
    if np.count_nonzero(_chroma(colour, top, is_ybr=is_ybr) > int(0.4 * top)) > 0.001 * colour.size / 3:
        raise UnreadableError(Reason.ANNOTATED, "This picture has coloured annotations. Only its original is read.")
    return cast(Pixels, cv2.extractChannel(colour, 0) if is_ybr else cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY))


def _chroma(colour: Pixels, top: int, *, is_ybr: bool) -> Any:
    first, second, third = cv2.split(colour)
    if is_ybr:
        away = cv2.max(cv2.absdiff(second, top / 2), cv2.absdiff(third, top / 2))  # type: ignore[call-overload]
        return cv2.add(away, away)
    return cv2.max(cv2.max(first, second), third) - cv2.min(cv2.min(first, second), third)


def _square(pixels: Pixels, header: Dataset) -> Pixels:
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio"):
        spacing = numbers(header, keyword)
        if len(spacing) == 2 and min(spacing) > 0:
            tallness = spacing[0] / spacing[1]
            if abs(tallness - 1) < 0.005 or not 0.2 <= tallness <= 5:
                break
            rows, columns = pixels.shape
            return resize(pixels, max(1, round(rows * min(tallness, 1))), max(1, round(columns / max(tallness, 1))))
    return pixels
