"""Reads a header's texts without losing the bytes that came."""

import re
from collections.abc import Iterable
from contextlib import suppress

from pydicom import Dataset
from pydicom.charset import convert_encodings, python_encoding
from pydicom.datadict import tag_for_keyword

from boneage.inference.reading import attributes
from boneage.inference.reading.limits import UnreadableError, as_damage
from boneage.node.clinic.verbatim import Verbatim, clean

_ESCAPE = "\x1b"
_GB2312_ESCAPES = re.compile(r"\x1b(\$\)A|\(B)")
_ASCII_ONLY = {"", "ISO_IR 6", "ISO 2022 IR 6"}


class TextReader:
    """Reads a header's texts, and notes those that a PACS might not recognise in UTF-8. It guesses no encoding."""

    def __init__(self, source: Dataset) -> None:
        self._terms = [str(term) for term in attributes.values(source, "SpecificCharacterSet")]
        self._encodings = ["iso8859"]
        with suppress(UnreadableError), as_damage("SpecificCharacterSet"):
            self._encodings = convert_encodings(self._terms or None)
        spelt = {re.sub(r"[ _-]", "", term) for term in self._terms}
        self._declared = any(re.sub(r"[ _-]", "", term) in spelt for term in python_encoding.keys() - _ASCII_ONLY)
        self._misspelt = not set(self._terms) <= python_encoding.keys()
        self._bytes: dict[str, bytes] = {}
        self._illegible: set[str] = set()
        self._escaped: set[str] = set()

    def text(self, source: Dataset, keyword: str) -> str:
        element = source.get_item(tag_for_keyword(keyword) or 0)
        if element is None:
            return ""
        # Reading a value replaces its bytes in the data set, so a copy is read.
        copy = Dataset({element.tag: element})
        copy.set_original_encoding(None, None, self._encodings)
        decoded = "\\".join(str(value) for value in attributes.values(copy, keyword) if not isinstance(value, bytes))
        raw = self._raw(element.value, decoded)
        if raw is None or (raw.isascii() and _ESCAPE.encode() not in raw):
            return clean(decoded)
        # pydicom leaves the escape sequences of ISO 2022 IR 58 in the text.
        unescaped = _GB2312_ESCAPES.sub("", decoded)
        legible = self._declared and not {_ESCAPE, "\ufffd"} & set(unescaped)
        text = clean(unescaped if legible else raw.decode("latin_1"))
        self._bytes[text] = raw
        if not legible:
            self._illegible.add(text)
        elif unescaped != decoded:
            self._escaped.add(text)
        return text

    def verbatim(self, name: str, identifiers: Iterable[str]) -> Verbatim | None:
        """None where the name and the identifiers, as `text` gave them, can go back in UTF-8."""
        identifying = {name, *identifiers}
        # A PACS may not see through a misspelling as pydicom does. Another reading of an ID makes another patient.
        at_risk = self._illegible | self._escaped | (self._bytes.keys() - {name} if self._misspelt else set())
        if not identifying & at_risk:
            return None
        return Verbatim(
            character_set=clean("\\".join(self._terms)),
            hex_by_text={text: raw.hex() for text, raw in self._bytes.items()},
            legible=not identifying & self._illegible,
        )

    def _raw(self, value: object, decoded: str) -> bytes | None:
        """The bytes that came. Where the value has been read already, they are rebuilt if they can be."""
        if isinstance(raw := getattr(value, "original_string", value), bytes):
            return raw.rstrip(b" \0")
        try:
            return decoded.encode(self._encodings[-1])
        except UnicodeError:
            return None
