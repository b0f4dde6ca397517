"""Puts a small image through each decoder, by the path that a received image takes."""

from collections.abc import Callable
from io import BytesIO

import numpy as np
from pydicom import dcmwrite, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from boneage.inference.radiograph import Pixels
from boneage.inference.reading import read_radiograph
from boneage.inference.refusal import Refusal
from boneage.node.errors import NodeError
from boneage.node.reports.elements import dataset

Encoder = Callable[[Pixels], bytes | bytearray]

_SIDE = 256
_RAMP = np.add.outer(np.arange(_SIDE) * 10, np.arange(_SIDE) * 6).astype(np.uint16)


def _encoders() -> dict[str, tuple[str, Encoder]]:
    import imagecodecs
    from pydicom.pixels import get_encoder

    layout = {"rows": _SIDE, "columns": _SIDE, "samples_per_pixel": 1, "number_of_frames": 1}
    depth = {"bits_allocated": 16, "bits_stored": 12, "pixel_representation": 0}
    rle = {**layout, **depth, "photometric_interpretation": "MONOCHROME2", "encoding_plugin": "pydicom"}
    return {
        "RLE": (uid.RLELossless, lambda p: get_encoder(uid.RLELossless).encode(p, **rle)),  # type: ignore[arg-type]
        "JPEG": (uid.JPEGExtended12Bit, lambda p: imagecodecs.jpeg8_encode(p, 100, bitspersample=12)),
        "JPEG Lossless": (uid.JPEGLosslessSV1, lambda p: imagecodecs.jpeg8_encode(p, lossless=True, bitspersample=12)),
        "JPEG-LS": (uid.JPEGLSLossless, lambda p: imagecodecs.jpegls_encode(p)),
        "JPEG 2000": (uid.JPEG2000Lossless, lambda p: imagecodecs.jpeg2k_encode(p, codecformat="j2k", reversible=True)),
        "HTJ2K": (uid.HTJ2KLossless, lambda p: imagecodecs.htj2k_encode(p, reversible=True)),
    }


def check_decoders() -> str:
    encoders = _encoders()
    broken = [name for name, (syntax, encode) in encoders.items() if not _works(syntax, encode)]
    if broken:
        raise NodeError(
            f"{', '.join(broken)} images would be refused as damaged. "
            "Reinstall the decoders: pip install --force-reinstall imagecodecs pillow"
        )
    return ", ".join(encoders)


def _works(syntax: str, encode: Encoder) -> bool:
    try:
        frame = bytes(encode(_RAMP))
    except (ImportError, RuntimeError):  # imagecodecs was built without this codec
        return False
    image = dataset(
        SOPClassUID=uid.ComputedRadiographyImageStorage,
        SOPInstanceUID="2.25.1",
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        Rows=_SIDE,
        Columns=_SIDE,
        BitsAllocated=16,
        BitsStored=12,
        HighBit=11,
        PixelRepresentation=0,
        PixelData=encapsulate([frame]),
    )
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.UID(syntax)
    file = BytesIO()
    dcmwrite(file, image, enforce_file_format=True)
    read = read_radiograph(file, policy=None)
    return not isinstance(read, Refusal) and bool(np.allclose(read.pixels, _RAMP, atol=8))
