"""Building and encoding data sets with pydicom, without its per-value checks."""

from collections.abc import Mapping
from io import BytesIO

from pydicom import DataElement, Dataset, config
from pydicom.charset import default_encoding
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_dataset
from pydicom.filewriter import write_dataset, write_sequence_item
from pydicom.tag import BaseTag

Encoded = Mapping[BaseTag, RawDataElement]


class Items(bytes):
    """A sequence's items, already encoded in UTF-8."""


def dataset(constant: Encoded | None = None, /, **values: object) -> Dataset:
    """Values go in unchecked: a sloppy UID or ID must go back as it came, and pydicom's warnings quote patients."""
    elements: dict[BaseTag, DataElement | RawDataElement] = dict(constant or {})
    for keyword, value in values.items():
        tag = BaseTag(tag_for_keyword(keyword) or 0)
        if isinstance(value, Items):
            elements[tag] = RawDataElement(tag, "SQ", len(value), value, 0, False, True)
        else:
            vr = "OB" if isinstance(value, bytes) else dictionary_VR(tag)
            elements[tag] = DataElement(tag, vr, value, validation_mode=config.IGNORE)
    built = Dataset(elements)
    # pydicom copies encoded elements as they are only into the encoding that they came from.
    built.set_original_encoding(False, True, ["UTF8"] if "SpecificCharacterSet" in values else default_encoding)
    return built


def encoded(constant: Dataset) -> Encoded:
    """ASCII elements encoded once, to go into any number of data sets."""
    buffer = _buffer()
    write_dataset(buffer, constant)
    elements = read_dataset(BytesIO(buffer.getvalue()), is_implicit_VR=False, is_little_endian=True)
    return {tag: element for tag, element in elements.items() if isinstance(element, RawDataElement)}


def sequence_item(item: Dataset) -> Items:
    buffer = _buffer()
    write_sequence_item(buffer, item, ["UTF8"])
    return Items(buffer.getvalue())


def _buffer() -> DicomBytesIO:
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    return buffer
