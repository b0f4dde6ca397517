"""Rejection notes, as a PACS sends them."""

from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, KeyObjectSelectionDocumentStorage, generate_uid


def _item(**values):
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item


def rejection_note(rejected, code="113001"):
    """For an image or a report, in its own study."""
    named = [_item(ReferencedSOPClassUID=rejected.SOPClassUID, ReferencedSOPInstanceUID=rejected.SOPInstanceUID)]
    series = _item(SeriesInstanceUID=rejected.SeriesInstanceUID, ReferencedSOPSequence=named)
    note = _item(
        **{key: rejected.get(key) for key in ("PatientID", "PatientName", "StudyInstanceUID")},
        SOPClassUID=KeyObjectSelectionDocumentStorage,
        SOPInstanceUID=generate_uid(),
        SeriesInstanceUID=generate_uid(),
        Modality="KO",
        ValueType="CONTAINER",
        ConceptNameCodeSequence=[_item(CodeValue=code, CodingSchemeDesignator="DCM", CodeMeaning="Rejected")],
        CurrentRequestedProcedureEvidenceSequence=[
            _item(StudyInstanceUID=rejected.StudyInstanceUID, ReferencedSeriesSequence=[series])
        ],
        ContentSequence=[_item(RelationshipType="CONTAINS", ValueType="IMAGE", ReferencedSOPSequence=named)],
    )
    note.file_meta = FileMetaDataset()
    note.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return note
