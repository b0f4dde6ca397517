"""What a report needs from its image's header, cleaned so that it can be stored."""

import re
from datetime import date
from typing import Self

from pydantic import BaseModel, ConfigDict
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from boneage.inference.reading import attributes
from boneage.node.clinic.verbatim import TextReader, Verbatim, clean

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
_IMAGE_TEXTS = {
    "series_uid": "SeriesInstanceUID",
    "sop_class_uid": "SOPClassUID",
    "sop_instance_uid": "SOPInstanceUID",
    "modality": "Modality",
}
IMAGE_FIELDS = frozenset({*_IMAGE_TEXTS, "image_date", "exposed_at", "laterality", "rows", "columns"})
"""What differs among a study's images. Every other field is the patient's or the study's."""
_ISSUERS = {
    "IssuerOfPatientIDQualifiersSequence": ("UniversalEntityID", "UniversalEntityIDType", "IdentifierTypeCode"),
    "IssuerOfAccessionNumberSequence": ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType"),
}
_MONTHS_PER_UNIT = {"D": 12 / 365.25, "W": 12 * 7 / 365.25, "M": 1}


class SourceHeader(BaseModel):
    """Text is empty, and anything else is None, where the image gives nothing usable."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    patient_name: str = ""
    patient_id: str = ""
    issuer: str = ""
    issuers: dict[str, dict[str, str]] = {}
    """The sequences that qualify the patient ID and the accession number."""
    sex: str = ""
    birth_date: date | None = None
    stated_age_months: float | None = None
    """PatientAge, where it is precise to the month."""
    height_cm: float | None = None
    accession_number: str = ""
    referring_physician: str = ""
    study_id: str = ""
    study_description: str = ""
    study_uid: str
    study_date: date | None = None
    study_time: str = ""
    utc_offset: str = ""
    """The zone of the study's date and time, as +HHMM."""
    placer_order_number: str = ""
    filler_order_number: str = ""
    requested_procedure_id: str = ""
    requested_procedure_description: str = ""
    requested_procedure_code: tuple[str, str, str] | None = None
    """Value, scheme and meaning."""
    verbatim: Verbatim | None = None
    """Set where the name or an ID must go back as the bytes that came."""
    image_date: date | None = None
    exposed_at: str = ""
    """YYYYMMDDHHMMSS."""
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str
    modality: str = ""
    laterality: str = ""
    rows: int = 0
    columns: int = 0

    @classmethod
    def from_dataset(cls, source: Dataset) -> Self:
        reader = TextReader(source)
        texts = {field: reader.text(source, keyword) for field, keyword in (FILING_TEXTS | _IMAGE_TEXTS).items()}
        issuers = {name: item for name in _ISSUERS if (item := _issuer(reader, source, name))}
        request = _request(reader, source, texts["accession_number"])
        identifiers = [texts[field] for field in ("patient_id", "issuer", "accession_number", "study_id")]
        identifiers += [text for item in issuers.values() for text in item.values()]
        offset = _text(source, "TimezoneOffsetFromUTC")
        sex = attributes.patient_sex(source) or attributes.code(source, "PatientSex")
        side = (_text(source, "ImageLaterality") or _text(source, "Laterality")).upper()
        time = _text(source, "StudyTime").replace(":", "")
        age = re.fullmatch(r"(\d{1,3})([DWM])", _text(source, "PatientAge").upper())
        metres = _number(source, "PatientSize")
        file_meta = getattr(source, "file_meta", Dataset())
        dates = (_date(source, keyword) for keyword in ("AcquisitionDate", "SeriesDate", "ContentDate"))
        return cls.model_validate(
            texts
            | request
            | {
                "verbatim": reader.verbatim(texts["patient_name"], identifiers),
                "utc_offset": offset if re.fullmatch(r"[+-](0\d|1[0-4])[0-5]\d", offset) else "",
                "sop_class_uid": texts["sop_class_uid"] or _text(file_meta, "MediaStorageSOPClassUID"),
                "series_uid": texts["series_uid"] or generate_uid(prefix=None),
                "issuers": issuers,
                "sex": str(sex) if sex in ("F", "M", "O") else "",
                "birth_date": _date(source, "PatientBirthDate"),
                # Modalities write a zero age and a zero height where they know neither.
                "stated_age_months": round(int(age[1]) * _MONTHS_PER_UNIT[age[2]], 1) if age and int(age[1]) else None,
                "height_cm": round(metres * 100, 1) or None,
                "study_date": _date(source, "StudyDate"),
                "study_time": time if re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", time) else "",
                "image_date": next(filter(None, dates), None),
                "exposed_at": _exposed_at(source),
                "laterality": side if side in ("L", "R") else "",
                "rows": int(_number(source, "Rows")),
                "columns": int(_number(source, "Columns")),
            }
        )

    @classmethod
    def without_dicom(cls, rows: int, columns: int) -> Self:
        """For a PNG or a JPEG: a study of its own, and no patient."""
        return cls(
            study_uid=generate_uid(prefix=None),
            series_uid=generate_uid(prefix=None),
            sop_class_uid=SecondaryCaptureImageStorage,
            sop_instance_uid=generate_uid(prefix=None),
            rows=rows,
            columns=columns,
        )

    @property
    def taken_on(self) -> date | None:
        return self.study_date or self.image_date

    @property
    def authority(self) -> str:
        """Who issued the patient ID."""
        return self.issuer or self.issuers.get("IssuerOfPatientIDQualifiersSequence", {}).get("UniversalEntityID", "")

    @property
    def capture(self) -> bool:
        """A picture of an image, and not the modality's own."""
        return self.sop_class_uid.startswith(SecondaryCaptureImageStorage)


def _text(source: Dataset, keyword: str) -> str:
    parts = (str(value) for value in attributes.values(source, keyword) if not isinstance(value, bytes))
    return clean("\\".join(parts))


def _number(source: Dataset, keyword: str) -> float:
    number = attributes.number(source, keyword, 0)
    return number if 0 < number < 1e6 else 0


def _date(source: Dataset, keyword: str) -> date | None:
    parts = re.fullmatch(r"(\d{4})[.\-/]?(\d\d)[.\-/]?(\d\d)", _text(source, keyword))
    try:
        return date(*map(int, parts.groups())) if parts else None
    except ValueError:
        return None


def _issuer(reader: TextReader, source: Dataset, name: str) -> dict[str, str]:
    if not (items := attributes.items(source, name)):
        return {}
    return {keyword: text for keyword in _ISSUERS[name] if (text := reader.text(items[0], keyword))}


def _request(reader: TextReader, source: Dataset, accession_number: str) -> dict[str, object]:
    """The order that has the study's accession number. Modalities also write its attributes outside the sequence."""
    requests = attributes.items(source, "RequestAttributesSequence")
    ours = [item for item in requests if reader.text(item, "AccessionNumber") in ("", accession_number)]
    places = [*ours[:1], source]
    request: dict[str, object] = {
        field: next(filter(None, (reader.text(place, keyword) for place in places)), "")
        for field, keyword in REQUEST_TEXTS.items()
    }
    items = (item for place in places for item in attributes.items(place, "RequestedProcedureCodeSequence"))
    codes = (tuple(reader.text(item, keyword) for keyword in CODE_PARTS) for item in items)
    return request | {"requested_procedure_code": next(filter(all, codes), None)}


def _exposed_at(source: Dataset) -> str:
    moments = [_text(source, "AcquisitionDateTime")]
    for kind in ("Acquisition", "Content"):
        moments.append(_text(source, f"{kind}Date") + _text(source, f"{kind}Time").replace(":", ""))
    return next((found[0].ljust(14, "0") for each in moments if (found := re.match(r"\d{12,14}", each))), "")
