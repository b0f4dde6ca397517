"""The printable page as a DICOM object."""

from boneage.inference.radiograph import Radiograph
from boneage.node.reports import instance, pdf
from boneage.node.reports.forms import Form
from boneage.node.reports.result import Result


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
