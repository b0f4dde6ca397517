"""Files to radiographs. Each format's libraries are imported when its first file is met."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.reading import limits
from boneage.inference.reading.files import SIGNATURE_BYTES, Format, find_images
from boneage.inference.reading.limits import MAX_FILE_BYTES, UnreadableError
from boneage.inference.reading.policy import DEFAULT_POLICY, Policy
from boneage.inference.reading.syntaxes import SOP_CLASSES, TRANSFER_SYNTAXES
from boneage.inference.refusal import Outcome, Refusal

if TYPE_CHECKING:
    from pydicom import Dataset

__all__ = [
    "MAX_FILE_BYTES",
    "SOP_CLASSES",
    "TRANSFER_SYNTAXES",
    "Policy",
    "Reading",
    "UnreadableError",
    "find_images",
    "read_file",
    "read_radiograph",
]

Source = str | os.PathLike[str] | BinaryIO


class Reading(NamedTuple):
    image: Radiograph | Refusal
    header: "Dataset | None" = None
    """A DICOM file's elements before its pixels, if they could be parsed."""


def read_radiograph(
    source: Source, sex: Sex | None = None, *, policy: Policy | None = DEFAULT_POLICY
) -> Radiograph | Refusal:
    """Read a DICOM, PNG or JPEG file, told apart by content.

    `sex` supplies a missing sex, and a header that contradicts it is refused. With no `policy`, the header's
    triage is skipped. Whatever the file holds ends in a result: only a failure to read the disk raises, as `OSError`.
    """
    return read_file(source, sex, policy=policy).image


def read_file(source: Source, sex: Sex | None = None, *, policy: Policy | None = DEFAULT_POLICY) -> Reading:
    """As `read_radiograph`, and with the header."""
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as stream:
            return read_file(stream, sex, policy=policy)
    size_bytes = source.seek(0, os.SEEK_END)
    source.seek(0)
    start = source.read(SIGNATURE_BYTES)
    source.seek(0)
    try:
        kind = Format.of(start)
        if kind is None:
            raise limits.unsupported("it is not a DICOM, PNG or JPEG file") if start else limits.damaged("it is empty")
        if kind is Format.DICOM:
            from boneage.inference.reading import dicom, part10

            file = part10.parse(source)
            return Reading(dicom.read_dicom(file, sex, policy), file.header)
        from boneage.inference.reading.pictures import read_picture

        limits.check_file_size(size_bytes)
        return Reading(read_picture(source, sex, kind))
    except UnreadableError as error:
        return Reading(Refusal(Outcome.REFUSED, error.reason, str(error)))
