"""The DICOM keyword of each text that a `SourceHeader` copies, by its field."""

FILING_TEXTS = {
    "patient_name": "PatientName",
    "patient_id": "PatientID",
    "issuer": "IssuerOfPatientID",
    "accession_number": "AccessionNumber",
    "referring_physician": "ReferringPhysicianName",
    "study_id": "StudyID",
    "study_description": "StudyDescription",
    "study_uid": "StudyInstanceUID",
}
REQUEST_TEXTS = {
    "placer_order_number": "PlacerOrderNumberImagingServiceRequest",
    "filler_order_number": "FillerOrderNumberImagingServiceRequest",
    "requested_procedure_id": "RequestedProcedureID",
    "requested_procedure_description": "RequestedProcedureDescription",
}
CODE_PARTS = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")
IMAGE_TEXTS = {
    "series_uid": "SeriesInstanceUID",
    "sop_class_uid": "SOPClassUID",
    "sop_instance_uid": "SOPInstanceUID",
    "modality": "Modality",
}
