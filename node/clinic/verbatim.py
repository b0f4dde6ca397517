"""Names and IDs that would not survive being rewritten in UTF-8, and so go back as the bytes that came."""

import re

from pydantic import BaseModel, ConfigDict


class Verbatim(BaseModel):
    """Bytes are looked up by their text, so that a value which has since been corrected finds none."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    character_set: str
    """The image's own Specific Character Set, which may be empty or wrong."""
    hex_by_text: dict[str, str]
    legible: bool = False
    """The texts are what the sender meant. Otherwise they are its bytes, shown as Latin-1."""

    def bytes_of(self, text: str) -> bytes | None:
        return bytes.fromhex(self.hex_by_text[text]) if text in self.hex_by_text else None


def clean(text: str) -> str:
    """Without the characters that a database or a report cannot hold."""
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", text).strip(" ")
