"""How a DICOM image's samples are stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from boneage.inference.reading import limits
from boneage.inference.reading.attributes import code, number, numbers
from boneage.inference.reading.limits import damaged, unsupported

Samples = NDArray[np.integer[Any]]

_PHOTOMETRICS = {
    1: ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"),
    3: ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT", "YBR_ICT"),
}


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
    padded: bool
    full_size: bool = False
    """The samples are not to be shrunk."""

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger[Any]]:
        return np.dtype(f"<u{self.bits_allocated // 8}")

    @property
    def lowest(self) -> int:
        return -(1 << self.bits_stored - 1) if self.signed else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits_stored) - 1

    @property
    def unused_low_bits(self) -> int:
        return max(0, self.high_bit + 1 - self.bits_stored)

    def check_stream(self, rows: int, columns: int, samples: int) -> None:
        """A codec allocates what its own stream asks for, whatever size was checked in the header."""
        if (rows, columns) != (self.rows, self.columns) or samples not in _PHOTOMETRICS:
            raise damaged("its compressed pixels are not of the size that its header says")
        limits.check_file_size(rows * columns * samples * self.dtype.itemsize)


def read_layout(header: Dataset, *, full_size: bool) -> Layout:
    allocated = int(number(header, "BitsAllocated", 0))
    stored = int(number(header, "BitsStored", allocated))
    layout = Layout(
        rows=int(number(header, "Rows", 0)),
        columns=int(number(header, "Columns", 0)),
        samples=int(number(header, "SamplesPerPixel", 1)),
        bits_allocated=allocated,
        bits_stored=stored,
        high_bit=int(number(header, "HighBit", stored - 1)),
        signed=number(header, "PixelRepresentation", 0) == 1,
        planar=number(header, "PlanarConfiguration", 0) == 1,
        photometric=code(header, "PhotometricInterpretation"),
        padded=bool(numbers(header, "PixelPaddingValue")),
        full_size=full_size,
    )
    limits.check_image_size(layout.rows, layout.columns)
    if number(header, "NumberOfFrames", 1) > 1:
        raise unsupported("it has several frames, and a radiograph has one")
    if allocated not in (8, 16):
        raise unsupported("its pixels take neither 8 nor 16 bits")
    if not 1 <= stored <= allocated or not 0 <= layout.high_bit < allocated:
        raise damaged("its header's bit depths contradict each other")
    if layout.photometric not in _PHOTOMETRICS.get(layout.samples, ()):
        raise unsupported("its Photometric Interpretation is absent, unknown, or at odds with its samples")
    limits.check_file_size(layout.rows * layout.columns * layout.samples * allocated // 8)
    return layout
