"""The forms in which a result goes to a destination."""

from enum import StrEnum


class Form(StrEnum):
    SR = "sr"
    ENHANCED_SR = "enhanced-sr"
    """For archives that do not take a Comprehensive SR."""
    PICTURE = "picture"
    PDF = "pdf"

    @property
    def sop_class_uid(self) -> str:
        return _SOP_CLASSES[self]


DEFAULT_FORMS = (Form.SR, Form.PICTURE)
_SOP_CLASSES = {
    Form.SR: "1.2.840.10008.5.1.4.1.1.88.33",
    Form.ENHANCED_SR: "1.2.840.10008.5.1.4.1.1.88.22",
    Form.PICTURE: "1.2.840.10008.5.1.4.1.1.7",
    Form.PDF: "1.2.840.10008.5.1.4.1.1.104.1",
}
