"""The curves by which a header maps stored values to grey levels or colours (PS3.3 C.11 and C.7.6.3.1.5)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from boneage.inference.reading.attributes import code, items, number, numbers, values
from boneage.inference.reading.layout import Layout
from boneage.inference.reading.limits import damaged

Levels = NDArray[np.float64]

_MISCOUNT_SHARE = 0.01
"""A table may have so many entries more or fewer than its descriptor says."""


def grey_curve(header: Dataset, layout: Layout) -> Levels | None:
    """The level of every stored value, or None where that is a straight line. A malformed table is passed over."""
    sigmoid = code(header, "VOILUTFunction") == "SIGMOID" and number(header, "WindowWidth", 0) > 0
    if not (sigmoid or "ModalityLUTSequence" in header or "VOILUTSequence" in header):
        return None
    stored = np.arange(1 << layout.bits_stored, dtype=np.float64) + layout.lowest
    modality = _first_sound_table(stored, header, "ModalityLUTSequence")
    rescaled = stored * (number(header, "RescaleSlope", 1) or 1) + number(header, "RescaleIntercept", 0)
    levels = rescaled if modality is None else modality
    if (voi := _first_sound_table(levels, header, "VOILUTSequence")) is not None:
        return voi
    if sigmoid and (centres := numbers(header, "WindowCenter")):
        return np.tanh(2 * (levels - centres[0]) / number(header, "WindowWidth", 1))
    return modality


def palette(header: Dataset, layout: Layout) -> NDArray[np.uint8]:
    """The red, green and blue of every stored value."""
    stored, channels = np.arange(1 << layout.bits_stored), []
    for colour in ("Red", "Green", "Blue"):
        table = f"{colour}PaletteColorLookupTable"
        if (channel := _look_up(stored, header, header, f"{table}Descriptor", f"{table}Data")) is None:
            raise damaged("its palette is missing or cut short")
        channels.append(channel)
    colours = np.stack(channels, axis=-1)
    return (colours * (255 / max(colours.max(), 1))).round().astype(np.uint8)


def _first_sound_table(levels: Levels, header: Dataset, sequence: str) -> Levels | None:
    for item in items(header, sequence):
        mapped = _look_up(levels, header, item, "LUTDescriptor", "LUTData")
        # A grey scale rises or falls. One that goes up and down has its bytes swapped, or is no table at all.
        if mapped is not None and 0 < np.abs(np.diff(mapped)).sum() <= 2 * np.ptp(mapped):
            return mapped
    return None


def _look_up(levels: NDArray[Any], header: Dataset, item: Dataset, descriptor: str, data: str) -> Levels | None:
    """None if the table is not what its descriptor says."""
    stated, entries = numbers(item, descriptor), values(item, data)
    if len(stated) != 3 or not entries:
        return None
    count, first = int(stated[0]) % 0x10000 or 0x10000, int(stated[1])
    # With an implicit VR nothing says whether the first value is signed, but what the table is fed does.
    if first >= 0x8000 and levels.min() < 0:
        first -= 0x10000
    if not isinstance(raw := entries[0], bytes):
        table = np.array(numbers(item, data)) % 0x10000
    elif stated[2] <= 8 and len(raw) < 1.5 * count:
        table = np.frombuffer(raw, np.uint8)
    else:
        table = np.frombuffer(raw, ">u2" if header.original_encoding[1] is False else "<u2", len(raw) // 2)
    if not len(table) or abs(len(table) - count) > max(_MISCOUNT_SHARE * count, 1):
        return None
    return table[np.clip(levels - first, 0, min(count, len(table)) - 1).astype(np.intp)].astype(np.float64)
