"""Ways to store one 12-bit picture, each of which a viewer would show alike."""

import numpy as np
from pydicom import uid

from tests.inference.reading.files import dataset, item

_VALUES = np.arange(4096)


def _table(first, entries, vr="US"):
    data = np.rint(entries).astype("<u2")
    return [item(LUTDescriptor=(vr, [len(data) % 2**16, first, 16]), LUTData=("OW", data.tobytes()))]


def _bent(pixels):
    return np.rint(np.sqrt(pixels / 4095) * 4095).astype(np.uint16)


def _sigmoid(pixels):
    shown = 0.05 + 0.9 * pixels / 4095
    stored = np.rint(2000 + 500 * np.log(shown / (1 - shown))).astype(np.uint16)
    return dataset(stored, VOILUTFunction="SIGMOID", WindowCenter=2000, WindowWidth=2000)


def _padded(pixels, stored, value, **attributes):
    stored = stored.copy()
    stored[pixels == pixels.min()] = value
    return dataset(stored, 16, **attributes)


def _captured(pixels, **attributes):
    return dataset(pixels, SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OT", **attributes)


def _eight_bits(pixels):
    return np.rint(pixels * (255 / 4095)).astype(np.uint8)


def _palette(pixels):
    table = {"Descriptor": ("US", [256, 0, 16]), "Data": ("OW", (np.arange(255, -1, -1) * 257).astype("<u2").tobytes())}
    tables = {
        f"{colour}PaletteColorLookupTable{part}": value
        for colour in ("Red", "Green", "Blue")
        for part, value in table.items()
    }
    return _captured(255 - _eight_bits(pixels), PhotometricInterpretation="PALETTE COLOR", **tables)


_UNBEND = (_VALUES / 4095) ** 2 * 65535
PRESENTATIONS = {
    "plain": dataset,
    "monochrome1": lambda p: dataset(4095 - p, PhotometricInterpretation="MONOCHROME1"),
    "monochrome1 inverse": lambda p: dataset(
        4095 - p, PhotometricInterpretation="MONOCHROME1", PresentationLUTShape="INVERSE"
    ),
    "monochrome1 signed": lambda p: dataset(2047 - p.astype(np.int16), PhotometricInterpretation="MONOCHROME1"),
    "inverse": lambda p: dataset(4095 - p, PresentationLUTShape="INVERSE"),
    "high bits": lambda p: dataset(p << 4 | 5, HighBit=15),
    "rescale": lambda p: dataset(p // 2 + 700, RescaleSlope=2, RescaleIntercept=-1400),
    "falling rescale": lambda p: dataset(4095 - p, RescaleSlope=-1, RescaleIntercept=4095),
    "narrow windows": lambda p: dataset(p, WindowCenter=[2000, 900], WindowWidth=[500, 1]),
    "sigmoid window": _sigmoid,
    "modality table": lambda p: dataset(_bent(p), ModalityLUTSequence=_table(0, _UNBEND)),
    "voi table": lambda p: dataset(_bent(p), VOILUTSequence=_table(0, _UNBEND)),
    "voi table after rescale": lambda p: dataset(
        _bent(p), RescaleSlope=1, RescaleIntercept=50, VOILUTSequence=_table(50, _UNBEND)
    ),
    "voi table signed": lambda p: dataset(
        _bent(p).astype(np.int16) - 2048, VOILUTSequence=_table(-2048, _UNBEND, "SS")
    ),
    "voi table monochrome1": lambda p: dataset(
        _bent(4095 - p), PhotometricInterpretation="MONOCHROME1", VOILUTSequence=_table(0, _UNBEND)
    ),
    "white padding": lambda p: _padded(p, p, 65535, PixelPaddingValue=("US", 65535)),
    "signed padding": lambda p: _padded(p, p.astype(np.int16), -2000, PixelPaddingValue=("SS", -2000)),
    "padding range": lambda p: _padded(
        p,
        9000 - p,
        7,
        PhotometricInterpretation="MONOCHROME1",
        PixelPaddingValue=("US", 20),
        PixelPaddingRangeLimit=("US", 0),
    ),
    "capture": lambda p: _captured(
        np.dstack([_eight_bits(p)] * 3), ImageType=["DERIVED", "SECONDARY"], ConversionType="WSD"
    ),
    "tinted film": lambda p: _captured(
        np.dstack([_eight_bits(p * 0.8), _eight_bits(p * 0.9), _eight_bits(p)]),
        ConversionType="DF",
        ImageType=["DERIVED", "SECONDARY"],
        BurnedInAnnotation="YES",
    ),
    "palette": _palette,
}
