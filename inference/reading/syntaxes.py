"""The SOP classes and transfer syntaxes that are decoded (PS3.6 annex A), without importing pydicom."""

from enum import Enum, auto

COMPUTED_RADIOGRAPHY = "1.2.840.10008.5.1.4.1.1.1"
DX_FOR_PRESENTATION = "1.2.840.10008.5.1.4.1.1.1.1"
DX_FOR_PROCESSING = "1.2.840.10008.5.1.4.1.1.1.1.1"
SECONDARY_CAPTURES = (
    "1.2.840.10008.5.1.4.1.1.7",
    # The multi-frame classes, in which film scanners store a single frame: byte, word and true colour.
    "1.2.840.10008.5.1.4.1.1.7.2",
    "1.2.840.10008.5.1.4.1.1.7.3",
    "1.2.840.10008.5.1.4.1.1.7.4",
)
SOP_CLASSES = (COMPUTED_RADIOGRAPHY, DX_FOR_PRESENTATION, *SECONDARY_CAPTURES)
"""The standard classes whose pixels are looked at."""


def may_be_radiograph(sop_class: str) -> bool:
    """A maker's private class may be one too, such as Fuji's for CR, and so may a file that states no class."""
    return sop_class in SOP_CLASSES or not sop_class.startswith("1.2.840.10008.")


IMPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2"
EXPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2.1"
EXPLICIT_BIG_ENDIAN = "1.2.840.10008.1.2.2"
DEFLATED = "1.2.840.10008.1.2.1.99"


class Codec(Enum):
    NATIVE = auto()
    RLE = auto()
    JPEG = auto()
    JPEG_2000 = auto()


LOSSY = {
    "1.2.840.10008.1.2.4.81": Codec.JPEG,  # JPEG-LS, near-lossless
    "1.2.840.10008.1.2.4.203": Codec.JPEG_2000,  # HTJ2K
    "1.2.840.10008.1.2.4.91": Codec.JPEG_2000,
    "1.2.840.10008.1.2.4.51": Codec.JPEG,  # extended, 12 bits
    "1.2.840.10008.1.2.4.50": Codec.JPEG,  # baseline
}
CODECS = {
    EXPLICIT_LITTLE_ENDIAN: Codec.NATIVE,
    IMPLICIT_LITTLE_ENDIAN: Codec.NATIVE,
    EXPLICIT_BIG_ENDIAN: Codec.NATIVE,
    "1.2.840.10008.1.2.4.201": Codec.JPEG_2000,  # HTJ2K, lossless
    "1.2.840.10008.1.2.4.202": Codec.JPEG_2000,  # HTJ2K, lossless, RPCL
    "1.2.840.10008.1.2.5": Codec.RLE,
    "1.2.840.10008.1.2.4.70": Codec.JPEG,  # lossless, first-order prediction
    "1.2.840.10008.1.2.4.57": Codec.JPEG,  # lossless
    DEFLATED: Codec.NATIVE,
    "1.2.840.10008.1.2.4.80": Codec.JPEG,  # JPEG-LS, lossless
    "1.2.840.10008.1.2.4.90": Codec.JPEG_2000,  # lossless
    **LOSSY,
}
TRANSFER_SYNTAXES = tuple(CODECS)
"""In order of preference: lossless before lossy, so that no sender is asked to discard detail, then quickest first."""
