"""Building and encoding data sets with pydicom, without its per-value checks.

Values go in unchecked: a sloppy UID or ID must go back as it came, and pydicom's warnings quote patients. A report is
encoded element by element, since making a `Dataset` for each of its hundred items takes several times as long.
"""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache

from anyascii import anyascii
from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.encaps import itemize_fragment
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag, Tag
from pydicom.uid import PYDICOM_IMPLEMENTATION_UID

Attributes = dict[str, object]
"""Values by keyword. A sequence is a list of `Attributes`, or `Items`. Bulk data is a `memoryview`."""
Encoded = Mapping[int, bytes]
"""Whole elements in Explicit VR Little Endian, by tag."""
TextEncoder = Callable[[str], bytes]

utf8: TextEncoder = str.encode


class Items(bytes):
    """A sequence's items, already encoded."""


def transliterated(text: str) -> bytes:
    """In ASCII, which reads the same under any character set."""
    return anyascii(text).encode()


def dataset(**values: object) -> Dataset:
    built = Dataset()
    for keyword, value in values.items():
        tag, vr = _described(keyword)
        built.add(DataElement(tag, "OB" if isinstance(value, bytes) else vr, value, validation_mode=config.IGNORE))
    return built


def encoded(constant: Dataset) -> Encoded:
    """ASCII elements encoded once, to go into any number of data sets."""
    return {int(element.tag): _written(element) for element in constant}


def encode(attributes: Attributes, text: TextEncoder, constant: Encoded | None = None) -> list[bytes | memoryview]:
    """A data set in pieces, so that pixels are copied only once. `attributes` take the place of any in `constant`."""
    elements: dict[int, tuple[bytes | memoryview, ...]] = {tag: (whole,) for tag, whole in (constant or {}).items()}
    for keyword, value in attributes.items():
        if isinstance(value, list):
            value = Items(b"".join([item(each, text) for each in value]))
        if isinstance(value, Items | memoryview):
            padding = bytes(len(value) % 2)
            length = (len(value) + len(padding)).to_bytes(4, "little")
            elements[_described(keyword)[0]] = (_before_length(keyword) + length, value, padding)
        else:
            elements[_described(keyword)[0]] = (_element(keyword, text(value) if isinstance(value, str) else value),)
    return [piece for tag in sorted(elements) for piece in elements[tag]]


def item(attributes: Attributes, text: TextEncoder, constant: Encoded | None = None) -> Items:
    return Items(itemize_fragment(b"".join(encode(attributes, text, constant))))


def file_start(sop_class_uid: str, sop_instance_uid: str, transfer_syntax_uid: str) -> bytes:
    """PS3.10 7.1: the preamble and the file meta information, which go before a data set."""
    meta: Attributes = {
        "FileMetaInformationVersion": b"\0\1",
        "MediaStorageSOPClassUID": sop_class_uid,
        "MediaStorageSOPInstanceUID": sop_instance_uid,
        "TransferSyntaxUID": transfer_syntax_uid,
        "ImplementationClassUID": PYDICOM_IMPLEMENTATION_UID,
    }
    group = b"".join(encode(meta, transliterated))
    return bytes(128) + b"DICM" + _element("FileMetaInformationGroupLength", len(group)) + group


@lru_cache(maxsize=256, typed=True)  # Half of a report's values are those of the last report.
def _element(keyword: str, value: object) -> bytes:
    tag, vr = _described(keyword)
    if not isinstance(value, bytes):
        return _written(DataElement(tag, vr, value, validation_mode=config.IGNORE))
    value += (b"\0" if vr in ("UI", "OB") else b" ") * (len(value) % 2)  # PS3.5 6.2
    return _written(RawDataElement(BaseTag(tag), vr, len(value), value, 0, False, True))


@cache
def _before_length(keyword: str) -> bytes:
    """PS3.5 7.1.2: the header of a sequence or of bulk data ends with the value's length, in four bytes."""
    return _element(keyword, b"")[:-4]


def _written(element: DataElement | RawDataElement) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_data_element(buffer, element)
    return buffer.getvalue()


@cache
def _described(keyword: str) -> tuple[int, str]:
    return int(Tag(keyword)), dictionary_VR(keyword).replace("OB or OW", "OB")
