"""The SR's own modules, around its content."""

from boneage.node.clinic.forms import Form
from boneage.node.clinic.result import Result
from boneage.node.reports import instance
from boneage.node.reports.elements import dataset, sequence_item
from boneage.node.reports.sr import codes
from boneage.node.reports.sr.items import content
from boneage.node.reports.sr.outline import outline

_SCHEME = sequence_item(
    dataset(CodingSchemeDesignator=codes.PRIVATE_SCHEME, CodingSchemeName="Codes of the boneage node")
)
_TITLE = sequence_item(
    dataset(**dict(zip(("CodeValue", "CodingSchemeDesignator", "CodeMeaning"), codes.REPORT, strict=True)))
)
_TEMPLATE = sequence_item(dataset(MappingResource="DCMR", TemplateIdentifier="1500"))


def structured_report(result: Result, form: Form) -> instance.Attributes:
    header = result.header
    evidence = instance.study_reference(header.study_uid, header.series_uid, instance.source_reference(header))
    return {
        "Modality": "SR",
        "CodingSchemeIdentificationSequence": _SCHEME,
        "ReferencedPerformedProcedureStepSequence": [],
        "PerformedProcedureCodeSequence": [],
        "CurrentRequestedProcedureEvidenceSequence": [evidence],
        **instance.predecessor_documents(result, form),
        "CompletionFlag": "COMPLETE",
        # A reader's correction is no signature: the radiologist's own report is.
        "VerificationFlag": "UNVERIFIED",
        "ValueType": "CONTAINER",
        "ConceptNameCodeSequence": _TITLE,
        "ContinuityOfContent": "SEPARATE",
        "ContentTemplateSequence": _TEMPLATE,
        "ContentSequence": content(outline(result)),
    }
