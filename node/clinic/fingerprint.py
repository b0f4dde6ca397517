"""Tells whether two files show the same exposure, even after a PACS has recompressed one of them."""

import struct
from array import array

DIGEST_BYTES = 16
HEAD = struct.Struct(f"<{DIGEST_BYTES}sIII")
"""The pixels' digest, the rows, the columns and the transfer syntax's CRC. A thumbnail in signed bytes follows."""
_RECOMPRESSION_LEVELS = 10  # JPEG 2000 at half size moves a cell by up to 5, and another hand by 70 or more


def same_pixels(ours: bytes, theirs: bytes) -> bool:
    """In one transfer syntax they must be equal. Across two, decoders and lossy codecs differ a little."""
    (our_digest, *_, our_syntax), (digest, *_, syntax) = HEAD.unpack_from(ours), HEAD.unpack_from(theirs)
    return our_digest == digest or (our_syntax != syntax and similar_pixels(ours, theirs))


def similar_pixels(ours: bytes, theirs: bytes) -> bool:
    """Of one size, and no further apart than lossy compression would leave them."""
    (_, *our_size, _), (_, *size, _) = HEAD.unpack_from(ours), HEAD.unpack_from(theirs)
    cells = zip(*(array("b", each[HEAD.size :]) for each in (ours, theirs)), strict=True)
    return our_size == size and all(abs(one - other) <= _RECOMPRESSION_LEVELS for one, other in cells)
