"""DICOM files (PS3.10) parsed within limits, which pydicom's `dcmread` does not have."""

import io
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

from pydicom import DataElement, Dataset, FileMetaDataset
from pydicom.datadict import DicomDictionary
from pydicom.filereader import data_element_generator, read_dataset, read_preamble, read_sequence
from pydicom.tag import BaseTag

from boneage.inference.reading import limits, syntaxes
from boneage.inference.reading.limits import UnreadableError, as_damage, damaged, too_large
from boneage.inference.refusal import Reason

PIXEL_DATA = 0x7FE00010


class _Meter:
    """A stream that stops a parse which takes too many steps or bytes."""

    def __init__(self, stream: BinaryIO, size_bytes: int) -> None:
        self._reads_left = 3 * limits.MAX_ELEMENTS
        self.switch(stream, size_bytes)

    def switch(self, stream: BinaryIO, size_bytes: int) -> None:
        self._read, self.seek, self.tell, self._size = stream.read, stream.seek, stream.tell, size_bytes

    def read(self, count: int) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise too_large(f"about {limits.MAX_ELEMENTS:,} header elements")
        if count > 4096:
            count = min(count, self._size)
            if min(self.tell() + count, self._size) > limits.MAX_HEADER_BYTES:
                raise too_large(f"{limits.MAX_HEADER_BYTES >> 20} MB of header")
        return self._read(count)


def _check_nesting(dataset: Dataset, meter: _Meter, depth: int) -> None:
    """pydicom parses a sequence of defined length only when it is first used, so each is tried here."""
    if depth > limits.MAX_NESTING:
        raise limits.too_deep()
    for element in dataset.values():
        if isinstance(element, DataElement):
            items = element.value if element.VR == "SQ" else ()
        elif element.value and "SQ" in (element.VR, DicomDictionary.get(element.tag, (None,))[0]):
            meter.switch(io.BytesIO(element.value), len(element.value))
            implicit = element.is_implicit_VR or element.VR == "UN"
            try:
                with as_damage("a sequence cannot be parsed"):
                    items = read_sequence(
                        cast(BinaryIO, meter), implicit, element.is_little_endian, len(element.value), "latin_1"
                    )
            except UnreadableError as error:
                if error.reason is not Reason.DAMAGED:
                    raise
                continue  # its length is known, so the rest of the file stands
        else:
            continue
        for item in items:
            _check_nesting(item, meter, depth + 1)


@dataclass(frozen=True)
class DicomFile:
    header: Dataset
    """Every element before the pixels."""
    syntax: str
    _stream: BinaryIO
    """Stands at the Pixel Data element."""
    _size_bytes: int
    _deflated: bytes | None

    def pixel_data(self) -> tuple[bytes, str | None]:
        """The element's value and its VR. For an undefined length, that is all that is left of the file."""
        stream, size = self._stream, self._size_bytes
        limits.check_file_size(size)
        found: list[tuple[int, str | None, int]] = []

        def note(tag: BaseTag, vr: str | None, length: int) -> bool:
            found.append((stream.tell(), vr, length if tag == PIXEL_DATA else 0))
            return True

        implicit, little = self.header.original_encoding
        with as_damage("its pixels are missing"):
            next(data_element_generator(stream, bool(implicit), bool(little), note), None)
            start, vr, length = found[0]
        if length == 0:
            raise damaged("its pixels are missing")
        if self._deflated is not None and start + length > size >= limits.MAX_HEADER_BYTES:
            limits.check_file_size(start + length)
            stream, size = _inflate(self._deflated, start + length)
        stream.seek(start)
        return stream.read(min(length, size - start)), vr


def _inflate(deflated: bytes, at_most_bytes: int) -> tuple[BinaryIO, int]:
    with as_damage("its deflated stream is broken"):
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, at_most_bytes)
    return io.BytesIO(inflated), len(inflated)


def parse(stream: BinaryIO) -> DicomFile:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    meter: Any = _Meter(stream, size)
    deflated = None
    with as_damage("its header cannot be parsed"):
        read_preamble(meter, force=True)
        meta = FileMetaDataset(read_dataset(meter, False, True, stop_when=lambda tag, *_: tag >> 16 != 2))
        # Without file meta information a data set is little endian, and pydicom tells implicit VR from explicit.
        syntax = str(meta.get("TransferSyntaxUID") or syntaxes.IMPLICIT_LITTLE_ENDIAN)
        if syntax == syntaxes.DEFLATED:
            limits.check_file_size(size)
            deflated = stream.read()
            stream, size = _inflate(deflated, limits.MAX_HEADER_BYTES + 1024)
            meter.switch(stream, size)
        header = read_dataset(
            meter,
            is_implicit_VR=syntax == syntaxes.IMPLICIT_LITTLE_ENDIAN,
            is_little_endian=syntax != syntaxes.EXPLICIT_BIG_ENDIAN,
            stop_when=lambda tag, *_: tag >= PIXEL_DATA,
        )
        _check_nesting(header, meter, 0)
    header.file_meta = meta
    return DicomFile(header, syntax, stream, size, deflated)


def read_header(path: Path) -> Dataset:
    """Like `dcmread(path, stop_before_pixels=True)`, but safe on any file. Raises `UnreadableError`."""
    with path.open("rb") as stream:
        return parse(stream).header
