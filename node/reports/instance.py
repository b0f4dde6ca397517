"""What every form has in common as a DICOM object: its place in the study, its UIDs and its encoding."""

import uuid
from datetime import date
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from io import BytesIO

from pydicom import Dataset, dcmwrite
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian

from boneage.inference.reading.policy import MANUFACTURER
from boneage.node.clinic.forms import Form
from boneage.node.clinic.header import FILING_TEXTS, SourceHeader
from boneage.node.clinic.result import Result
from boneage.node.reports.elements import dataset

Attributes = dict[str, object]

# High numbers sort the reports after the modality's own series.
_SERIES_NUMBERS = {Form.SR: 9001, Form.ENHANCED_SR: 9002, Form.PICTURE: 9003, Form.PDF: 9004}


def derived_uid(*parts: str) -> str:
    """PS3.5 B.2: a UID made from a UUID. The same parts give the same UID, so a form written twice is one object."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, ' '.join(parts)).int}"


def instance_uid(result_uid: str, form: Form) -> str:
    return derived_uid(result_uid, form, "instance")


def series_uid(result_uid: str, form: Form) -> str:
    """A series for each report, since some viewers show only the last SR of a series."""
    return derived_uid(result_uid, form, "series")


@cache
def software_version() -> str:
    try:
        return version("boneage-node")
    except PackageNotFoundError:
        return "unknown"


def sop_reference(class_uid: str, uid: str, **more: object) -> Dataset:
    return dataset(ReferencedSOPClassUID=class_uid, ReferencedSOPInstanceUID=uid, **more)


def source_reference(header: SourceHeader) -> Dataset:
    return sop_reference(header.sop_class_uid, header.sop_instance_uid)


def study_reference(study_uid: str, series: str, instance: Dataset) -> Dataset:
    """PS3.3 table C.17-3, the hierarchical reference."""
    in_series = dataset(SeriesInstanceUID=series, ReferencedSOPSequence=[instance])
    return dataset(StudyInstanceUID=study_uid, ReferencedSeriesSequence=[in_series])


def predecessor_documents(result: Result, form: Form) -> Attributes:
    if result.replaces is None:
        return {}
    references = [
        study_reference(
            result.header.study_uid, series_uid(uid, form), sop_reference(form.sop_class_uid, instance_uid(uid, form))
        )
        for uid in result.predecessor_uids
    ]
    return {"PredecessorDocumentsSequence": references}


def title(result: Result) -> str:
    name = "Bone age" if result.bone_age_months is not None else "Bone age not assessed"
    return f"{name} (replacement {result.issued_at:%Y-%m-%d %H:%M})" if result.replaces else name


def filing(header: SourceHeader) -> Attributes:
    """The patient and study attributes, by which a PACS files a report beside its image."""
    optional = ("issuer", "study_description")
    texts = {
        key: text for field, key in FILING_TEXTS.items() if (text := getattr(header, field)) or field not in optional
    }
    return {
        **texts,
        **{name: [dataset(**values)] for name, values in header.issuers.items()},
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientSex": header.sex,
        "PatientBirthDate": _as_da(header.birth_date),
        "StudyDate": _as_da(header.study_date),
        "StudyTime": header.study_time,
    }


def _as_da(day: date | None) -> str:
    return day.isoformat().replace("-", "") if day else ""


def common_attributes(result: Result, form: Form) -> Attributes:
    day, time = f"{result.issued_at:%Y%m%d}", f"{result.issued_at:%H%M%S.%f}"
    return filing(result.header) | {
        "SOPClassUID": form.sop_class_uid,
        "SOPInstanceUID": instance_uid(result.uid, form),
        "InstanceNumber": 1,
        "ContentDate": day,
        "ContentTime": time,
        "SeriesInstanceUID": series_uid(result.uid, form),
        "SeriesNumber": _SERIES_NUMBERS[form],
        "SeriesDescription": title(result),
        "SeriesDate": day,
        "SeriesTime": time,
        "Manufacturer": MANUFACTURER,
        "ManufacturerModelName": MANUFACTURER,
        "SoftwareVersions": software_version(),
    }


def encode(result: Result, form: Form, attributes: Attributes) -> bytes:
    document = dataset(**common_attributes(result, form) | attributes)
    document.file_meta = FileMetaDataset()
    document.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file = BytesIO()
    dcmwrite(file, document, enforce_file_format=True)
    return file.getvalue()
