"""The printable page as a DICOM object."""

from boneage.inference.radiograph import Radiograph
from boneage.node.clinic.forms import Form
from boneage.node.clinic.result import Result
from boneage.node.reports import instance, pdf


def encapsulated_pdf(result: Result, radiograph: Radiograph | None) -> instance.Attributes:
    document = pdf.write(result, radiograph)
    return {
        "Modality": "DOC",
        "ConversionType": "WSD",
        "AcquisitionDateTime": "",
        "BurnedInAnnotation": "YES",
        "SourceInstanceSequence": [instance.source_reference(result.header)],
        **instance.predecessor_documents(result, Form.PDF),
        "DocumentTitle": instance.title(result),
        "ConceptNameCodeSequence": [],
        "VerificationFlag": "UNVERIFIED",
        "MIMETypeOfEncapsulatedDocument": "application/pdf",
        "EncapsulatedDocument": document,
        "EncapsulatedDocumentLength": len(document),
    }
