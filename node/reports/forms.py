"""Encodes a result in one of its forms."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from boneage.node.clinic.forms import DEFAULT_FORMS, Form

if TYPE_CHECKING:
    from boneage.inference.radiograph import Radiograph
    from boneage.node.clinic.result import Result


@dataclass(frozen=True)
class Document:
    form: Form
    sop_class_uid: str
    sop_instance_uid: str
    data: bytes = field(repr=False)
    """A DICOM file, in Explicit VR Little Endian."""


def render(result: "Result", form: Form, radiograph: "Radiograph | None" = None) -> Document:
    """Without the radiograph, the picture and the PDF say that the image is no longer kept."""
    # Settings and the command line import this module, and should not wait for these.
    from boneage.node.reports import instance

    if form is Form.PICTURE:
        from boneage.node.reports.secondary_capture import secondary_capture

        attributes = secondary_capture(result, radiograph)
    elif form is Form.PDF:
        from boneage.node.reports.encapsulated_pdf import encapsulated_pdf

        attributes = encapsulated_pdf(result, radiograph)
    else:
        from boneage.node.reports.sr.document import structured_report

        attributes = structured_report(result, form)
    uid = instance.instance_uid(result.uid, form)
    return Document(form, form.sop_class_uid, uid, instance.encode(result, form, attributes))


def warm_up(forms: tuple[Form, ...] = DEFAULT_FORMS) -> None:
    """Load the libraries and build the constant parts now, so that the first image does not wait for them."""
    from boneage.node.reports.specimen import specimen

    for form in forms:
        render(specimen(), form)
