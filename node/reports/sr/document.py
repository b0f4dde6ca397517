"""The SR's own modules, around its content."""

from boneage.node.reports import instance
from boneage.node.reports.elements import dataset
from boneage.node.reports.forms import Form
from boneage.node.reports.result import Result
from boneage.node.reports.sr import codes
from boneage.node.reports.sr.items import content
from boneage.node.reports.sr.outline import outline


def structured_report(result: Result, form: Form) -> instance.Attributes:
    header = result.header
    evidence = instance.study_reference(header.study_uid, header.series_uid, instance.source_reference(header))
    value, scheme, meaning = codes.REPORT
    return {
        "Modality": "SR",
        "CodingSchemeIdentificationSequence": [
            dataset(CodingSchemeDesignator=codes.PRIVATE_SCHEME, CodingSchemeName="Codes of the boneage node")
        ],
        "ReferencedPerformedProcedureStepSequence": [],
        "PerformedProcedureCodeSequence": [],
        "CurrentRequestedProcedureEvidenceSequence": [evidence],
        **instance.predecessor_documents(result, form),
        "CompletionFlag": "COMPLETE",
        # A reader's correction is no signature: the radiologist's own report is.
        "VerificationFlag": "UNVERIFIED",
        "ValueType": "CONTAINER",
        "ConceptNameCodeSequence": [dataset(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)],
        "ContinuityOfContent": "SEPARATE",
        "ContentTemplateSequence": [dataset(MappingResource="DCMR", TemplateIdentifier="1500")],
        "ContentSequence": [content(item) for item in outline(result)],
    }
