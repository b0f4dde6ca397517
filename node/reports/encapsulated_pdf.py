"""The printable page as a DICOM object."""

from collections.abc import Sequence

from boneage.inference.radiograph import Radiograph
from boneage.inference.references import ReferenceHand
from boneage.node.clinic.forms import Form
from boneage.node.clinic.result import Result
from boneage.node.reports import instance, pdf
from boneage.node.reports.elements import Attributes


def encapsulated_pdf(result: Result, radiograph: Radiograph | None, references: Sequence[ReferenceHand]) -> Attributes:
    document = pdf.write(result, radiograph, references)
    return {
        "Modality": "DOC",
        "ConversionType": "WSD",
        "AcquisitionDateTime": "",
        "BurnedInAnnotation": "YES",
        "SourceInstanceSequence": [instance.source_reference(result.header)],
        **instance.predecessor_documents(result, Form.PDF),
        "DocumentTitle": instance.title(result),
        "ConceptNameCodeSequence": [],
        "VerificationFlag": instance.verification_flag(result),
        "MIMETypeOfEncapsulatedDocument": "application/pdf",
        "EncapsulatedDocument": memoryview(document),
        "EncapsulatedDocumentLength": len(document),
    }
