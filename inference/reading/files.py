"""Which files are images."""

import os
import stat
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

SIGNATURE_BYTES = 132
_SUFFIXES = {".dcm", ".dicom", ".ima", ".png", ".jpg", ".jpeg"}


class Format(Enum):
    DICOM = auto()
    PNG = auto()
    JPEG = auto()

    @staticmethod
    def of(start: bytes) -> "Format | None":
        # Old archives keep data sets without the preamble. These begin with the file meta group or with group 0008.
        if start[128:132] == b"DICM" or start.startswith((b"\x02\x00\x00\x00UL", b"\x02\x00\x01\x00OB", b"\x08\x00")):
            return Format.DICOM
        if start.startswith(b"\x89PNG\r\n\x1a\n"):
            return Format.PNG
        return Format.JPEG if start.startswith(b"\xff\xd8\xff") else None


def find_images(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """The images in a folder and below it, by name. Files exported from a PACS often have no suffix.

    An entry that cannot be opened, such as `lost+found`, is listed too, so that reading it says why.
    """
    folder = Path(folder)
    yield from _walk(folder, {folder.resolve()})


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name.upper() == "DICOMDIR":
            continue
        try:
            mode = path.stat().st_mode
            if stat.S_ISDIR(mode) and (target := path.resolve()) not in seen:  # a link may lead back
                seen.add(target)
                yield from _walk(path, seen)
            elif stat.S_ISREG(mode) and (path.suffix.lower() in _SUFFIXES or looks_like_an_image(path)):
                yield path
        except OSError:
            yield path


def looks_like_an_image(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return Format.of(stream.read(SIGNATURE_BYTES)) is not None
    except OSError:
        return True  # so that reading it reports the error
