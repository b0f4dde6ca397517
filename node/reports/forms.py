"""Encodes a result in one of its DICOM forms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from boneage.node.clinic.forms import DEFAULT_FORMS, Form

if TYPE_CHECKING:
    from boneage.inference.radiograph import Radiograph
    from boneage.inference.references import ReferenceHand
    from boneage.node.clinic.options import ReportOptions
    from boneage.node.clinic.result import Result


@dataclass(frozen=True)
class Document:
    form: Form
    sop_class_uid: str
    sop_instance_uid: str
    data: bytes = field(repr=False)
    """A DICOM file, in Explicit VR Little Endian."""


def render(
    result: "Result",
    form: Form | str,
    radiograph: "Radiograph | None" = None,
    references: Sequence["ReferenceHand"] = (),
) -> Document:
    """Without the radiograph, the picture and the PDF say that the image is no longer kept.

    They show the nearest of `references` that is of the child's sex.
    """
    # Settings and the command line import this module, and should not wait for these.
    from boneage.node.reports import instance

    form = Form(form)
    if not form.is_dicom:
        raise ValueError(f"{form} is a message, not a DICOM object")
    if form is Form.PICTURE:
        from boneage.node.reports.secondary_capture import secondary_capture

        attributes = secondary_capture(result, radiograph, references)
    elif form is Form.PDF:
        from boneage.node.reports.encapsulated_pdf import encapsulated_pdf

        attributes = encapsulated_pdf(result, radiograph, references)
    else:
        from boneage.node.reports.sr.document import structured_report

        attributes = structured_report(result, form)
    uid = instance.instance_uid(result.uid, form)
    return Document(form, form.sop_class_uid, uid, instance.encode(result, form, attributes))


def warm_up(forms: Iterable[Form] = DEFAULT_FORMS, options: "ReportOptions | None" = None) -> None:
    """Load the libraries and build the constant parts now, so that the first image does not wait for them.

    A fault in the site's template raises `NodeError`.
    """
    from boneage.node.reports.specimen import prove_template, specimen

    if options:
        prove_template(options)
    for form in forms:
        if form.is_dicom:
            render(specimen(options), form)
