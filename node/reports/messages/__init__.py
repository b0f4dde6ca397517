"""A result as a message for the RIS or the patient's record."""

from typing import TYPE_CHECKING

from boneage.node.clinic.forms import Form, ResultStatus

if TYPE_CHECKING:
    from boneage.node.clinic.result import Result


def encode_message(result: "Result", form: Form, status: ResultStatus) -> bytes:
    """The same arguments give the same bytes. What depends on the destination is added when they are sent."""
    # A node with no such destination never loads their libraries.
    if form == Form.HL7:
        from boneage.node.reports.messages.hl7 import oru_r01

        return oru_r01(result, ResultStatus(status))
    if form == Form.FHIR:
        from boneage.node.reports.messages.fhir import report_bundle

        return report_bundle(result, ResultStatus(status))
    raise ValueError(f"{form} is a DICOM object, and not a message")
