"""A PNG or JPEG file to a radiograph."""

from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin

from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.reading import jpeg, limits
from boneage.inference.reading.files import Format
from boneage.inference.reading.limits import as_damage
from boneage.inference.reading.shrinking import check_not_blank, shrink

# `Image.open` would warn of a decompression bomb below our own limit, and import every other format's plugin.
_OPENERS = {Format.PNG: PngImagePlugin.PngImageFile, Format.JPEG: JpegImagePlugin.JpegImageFile}


def read_picture(stream: BinaryIO, sex: Sex | None, kind: Format) -> Radiograph:
    with as_damage("its header cannot be parsed"):
        image: Image.Image = _OPENERS[kind](stream)
    limits.check_image_size(image.height, image.width)
    with as_damage("its pixels are broken or cut short"):
        image.draft("L", None)
        # A photograph of a film is stored as the camera lay, and is shown turned.
        ImageOps.exif_transpose(image, in_place=True)
        pixels = shrink(np.asarray(image if image.mode in ("L", "I;16") else image.convert("L")))
        if kind is Format.JPEG:
            # Pillow knows the colour spaces of JPEG files, but decodes a corrupt stream without complaint.
            stream.seek(0)
            jpeg.decode(stream.read(), lambda rows, columns, _: limits.check_image_size(rows, columns))
    check_not_blank(pixels)
    return Radiograph(pixels, image.height, image.width, sex)
