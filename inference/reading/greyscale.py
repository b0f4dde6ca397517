"""Stored values to grey levels with bone bright (PS3.3 C.11), on the image once it is shrunk.

A rescale or a linear window only stretches the levels, which the networks' normalisation would undo, and a window
also clips them. Both are left out. Lookup tables and sigmoid windows bend the levels, and are applied.
"""

from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from boneage.inference.radiograph import Pixels
from boneage.inference.reading.attributes import code, items, number, numbers, values
from boneage.inference.reading.layout import Layout, Samples
from boneage.inference.reading.limits import UnreadableError, damaged
from boneage.inference.reading.shrinking import resize, shrink
from boneage.inference.refusal import Reason

Levels = NDArray[np.float64]


def grey_levels(samples: Samples, layout: Layout, header: Dataset) -> Pixels:
    codes = _codes(samples, layout)
    if layout.photometric == "PALETTE COLOR":
        stored = np.arange(1 << layout.bits_stored)
        palette = np.stack([_palette(header, colour, stored) for colour in ("Red", "Green", "Blue")], axis=-1)
        pixels = _luminance(shrink((palette * (255 / max(palette.max(), 1))).round().astype(np.uint8)[codes]), 255)
    elif layout.samples == 3:
        pixels = _luminance(shrink(codes), (1 << layout.bits_stored) - 1, layout.photometric.startswith("YBR"))
    else:
        pixels = _monochrome(codes, layout, header)
    return _square(pixels, header)


def _codes(samples: Samples, layout: Layout) -> Pixels:
    """Stored values counted from the lowest one possible, without whatever lies in the unused bits."""
    codes: Any = samples.view(f"u{samples.itemsize}")
    if layout.bits_stored > 8:
        codes = codes.astype(np.uint16, copy=False)
    if layout.high_bit >= layout.bits_stored:
        codes = codes >> (layout.high_bit + 1 - layout.bits_stored)
    mask = (1 << layout.bits_stored) - 1
    if layout.signed:
        codes = codes ^ (1 << layout.bits_stored - 1)
    return cast(Pixels, codes & mask if codes.max() > mask else codes)


def _monochrome(codes: Pixels, layout: Layout, header: Dataset) -> Pixels:
    top = (1 << layout.bits_stored) - 1
    # PS3.3 C.8.11.3.1.2: INVERSE restates MONOCHROME1, so both together invert once.
    inverted = layout.photometric == "MONOCHROME1" or code(header, "PresentationLUTShape") == "INVERSE"
    curve = _curve(header, layout)
    rising = (number(header, "RescaleSlope", 1) >= 0 if curve is None else curve[-1] >= curve[0]) != inverted
    pixels: Any = shrink(_without_padding(codes, header, layout, rising))
    if curve is None:
        return cast(Pixels, pixels if rising else top - pixels)
    share = (curve - curve.min()) / (np.ptp(curve) or 1)
    return cast(Pixels, np.take(((1 - share if inverted else share) * 0xFFFF).round().astype(np.uint16), pixels))


def _curve(header: Dataset, layout: Layout) -> Levels | None:
    """The level of every stored value, or None where that is a straight line."""
    modality, voi = items(header, "ModalityLUTSequence"), items(header, "VOILUTSequence")
    sigmoid = code(header, "VOILUTFunction") == "SIGMOID" and number(header, "WindowWidth", 0) > 0
    if not (modality or voi or sigmoid):
        return None
    levels = np.arange(1 << layout.bits_stored, dtype=np.float64) + layout.lowest
    if modality:
        levels = _look_up(levels, header, modality[0], "LUTDescriptor", "LUTData")
    else:
        levels = levels * (number(header, "RescaleSlope", 1) or 1) + number(header, "RescaleIntercept", 0)
    if voi:
        return _look_up(levels, header, voi[0], "LUTDescriptor", "LUTData")
    if sigmoid:
        return np.tanh(2 * (levels - number(header, "WindowCenter", 0)) / number(header, "WindowWidth", 1))
    return levels


def _look_up(levels: NDArray[Any], header: Dataset, item: Dataset, descriptor: str, data: str) -> Levels:
    count, first, _ = (int(value) for value in numbers(item, descriptor))
    count = count % 0x10000 or 0x10000
    # With an implicit VR nothing says whether the first value is signed, but what the table is fed does.
    if first >= 0x8000 and levels.min() < 0:
        first -= 0x10000
    entries = values(item, data)
    if isinstance(entries[0], bytes):
        words = ">u2" if header.original_encoding[1] is False else "<u2"
        table = np.frombuffer(entries[0], words if len(entries[0]) >= 2 * count else np.uint8)
    else:
        table = np.array(entries) & 0xFFFF
    if len(table) < count:
        raise damaged("its lookup table is cut short")
    return table[np.clip(levels - first, 0, count - 1).astype(np.intp)].astype(np.float64)


def _palette(header: Dataset, colour: str, stored: NDArray[Any]) -> Levels:
    table = f"{colour}PaletteColorLookupTable"
    return _look_up(stored, header, header, f"{table}Descriptor", f"{table}Data")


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


def _luminance(colour: Pixels, top: int, is_ybr: bool = False) -> Pixels:
    first, second, third = cv2.split(colour)
    if is_ybr:
        chroma = 2 * np.maximum(np.abs(second - np.float32(top / 2)), np.abs(third - np.float32(top / 2)))
    else:
        chroma = np.maximum(np.maximum(first, second), third) - np.minimum(np.minimum(first, second), third)
    # A scanned film may have a tint, but only a drawing has vivid colour.
    if np.count_nonzero(chroma > 0.4 * top) > 0.001 * chroma.size:
        raise UnreadableError(Reason.ANNOTATED, "This picture has coloured annotations. Send the original.")
    return cast(Pixels, first if is_ybr else cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY))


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
