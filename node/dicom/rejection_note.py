"""Rejection notes of IHE Imaging Object Change Management: Key Object Selections that take instances back."""

from collections import defaultdict

from pydicom import Dataset

from boneage.inference.reading.attributes import items, text

# For quality, for patient safety, and for a wrong worklist entry. An expired retention period (113039) says
# nothing against the image.
_TITLES = {("113001", "DCM"), ("113037", "DCM"), ("113038", "DCM")}


def rejected_instances(note: Dataset) -> dict[str, set[str]]:
    """SOP Instance UIDs by Study Instance UID. Empty for any other Key Object Selection."""
    titles = items(note, "ConceptNameCodeSequence")
    if not any((text(title, "CodeValue"), text(title, "CodingSchemeDesignator")) in _TITLES for title in titles):
        return {}
    found: dict[str, set[str]] = defaultdict(set)
    for study in items(note, "CurrentRequestedProcedureEvidenceSequence"):
        for series in items(study, "ReferencedSeriesSequence"):
            found[text(study, "StudyInstanceUID") or text(note, "StudyInstanceUID")] |= _referenced(series)
    in_evidence = set().union(*found.values())
    for item in items(note, "ContentSequence"):
        found[text(note, "StudyInstanceUID")] |= _referenced(item) - in_evidence
    return found


def _referenced(item: Dataset) -> set[str]:
    return {text(each, "ReferencedSOPInstanceUID") for each in items(item, "ReferencedSOPSequence")} - {""}
