"""A result as an HL7 v2.5.1 ORU^R01 (chapter 7.3.1), in UTF-8."""

import hashlib
import re
from collections.abc import Iterator, Mapping

import hl7

from boneage.node.clinic.forms import ResultStatus
from boneage.node.clinic.header import SourceHeader
from boneage.node.clinic.result import Result
from boneage.node.reports import wording
from boneage.node.reports.messages.content import Figure, figures, remarks, report_key
from boneage.node.reports.sr import codes
from boneage.node.reports.sr.codes import Code
from boneage.node.settings import Destination

Value = str | tuple["Value", ...]
"""A field: its text or its components, each of which is text or subcomponents."""
Segment = tuple[str, Mapping[int, Value | list[Value]]]
"""Its name, and its fields by number. A list is a field's repetitions."""

_STUDY = Code("113014", "DCM", "Study")
# Tables 0123 (OBR-25) and 0085 (OBX-11).
_STATUSES = {
    ResultStatus.PRELIMINARY: ("P", "P"),
    ResultStatus.FINAL: ("F", "F"),
    ResultStatus.CORRECTED: ("C", "C"),
    ResultStatus.WITHDRAWN: ("X", "W"),
}
_NOT_OBTAINED = "X"
_BOUNDS = {">=": (">", "At or above this value."), "<=": ("<", "At or below this value.")}  # table 0078
_MOMENT = "%Y%m%d%H%M%S%z"
_CONTROLS = {chr(code): f"X{code:02X}" for code in (*range(0x20), 0x7F)}


def oru_r01(result: Result, status: ResultStatus) -> bytes:
    of_report, of_observations = _STATUSES[status]
    segments = [_msh(result, status), _pid(result), *_order(result, of_report), *_observations(result, of_observations)]
    message = hl7.parse("MSH|^~\\&|")
    del message[0][3:]
    message.extend(message.create_segment([message.create_field([name])]) for name, _ in segments[1:])
    for segment, (_, fields) in zip(message, segments, strict=True):
        for number, field in fields.items():
            for repetition, value in enumerate(field if isinstance(field, list) else [field], 1):
                _assign(segment, value, number, repetition)
    return str(message).encode()


def addressed(content: bytes, destination: Destination) -> tuple[bytes, str]:
    """A stored message as this destination gets it, and its control ID."""
    message = hl7.parse(content.decode())
    header, patient = message.segment("MSH"), message.segment("PID")
    names = (
        destination.sending_application,
        destination.sending_facility,
        destination.receiving_application,
        destination.receiving_facility,
    )
    for number, name in enumerate(names, 3):
        if name:
            header(number, header.create_field([]))
            _assign(header, tuple(name.split("^")), number, 1)
    if not any(str(patient(3)).split("^")[3:4]):
        _assign(patient, destination.issuer or "", 3, 1, 4, 1)
    return str(message).encode(), str(header(10))


def _assign(segment: hl7.Segment, value: Value, *place: int) -> None:
    if not isinstance(value, str):
        for number, part in enumerate(value, 1):
            _assign(segment, part, *place, number)
    elif value:
        # The library would write other scripts as code points, where HL7 means bytes, so it gets only the ASCII.
        escaped = re.sub(r"[\x00-\x7f]+", lambda run: hl7.util.escape(segment, run[0], _CONTROLS), value)
        segment.assign_field(escaped, *place, *[1] * (4 - len(place)))


def _msh(result: Result, status: ResultStatus) -> Segment:
    return "MSH", {
        3: "BONEAGE",
        7: f"{result.issued_at:{_MOMENT}}",
        9: ("ORU", "R01", "ORU_R01"),
        10: hashlib.sha256(f"{result.uid} {status}".encode()).hexdigest()[:20].upper(),
        11: "P",
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }


def _pid(result: Result) -> Segment:
    header = result.header
    qualifiers = header.issuers.get("IssuerOfPatientIDQualifiersSequence", {})
    issuer = (header.issuer, qualifiers.get("UniversalEntityID", ""), qualifiers.get("UniversalEntityIDType", ""))
    # Table 4000: the name in letters, in ideographs and as it is spoken.
    scripts = [(name, kind) for name, kind in zip(header.patient_name.split("="), "AIP", strict=False) if name]
    return "PID", {
        1: "1",
        3: (header.patient_id, "", "", issuer, qualifiers.get("IdentifierTypeCode", "MR")),
        5: [(*_name(name), "", "", kind if len(scripts) > 1 else "") for name, kind in scripts] or '""',
        7: f"{result.birth_date:%Y%m%d}" if result.birth_date else "",
        8: str(result.sex or header.sex or "U"),
    }


def _name(dicom_name: str) -> tuple[str, ...]:
    """HL7 has the suffix before the prefix."""
    family, given, middle, prefix, suffix = [*dicom_name.split("^", 4), "", "", "", ""][:5]
    return family, given, middle, suffix, prefix


def _order(result: Result, status: str) -> Iterator[Segment]:
    header, signature = result.header, result.signature
    placer = ""
    filler = header.accession_number or report_key(result).hex[:20].upper()
    yield "ORC", {1: "RE", 2: placer, 3: filler}
    request: dict[int, Value] = {
        1: "1",
        2: placer,
        3: filler,
        4: _coded(codes.BONE_AGE_VIEWS),
        7: _taken(header),
        16: ("", *_name(header.referring_physician.split("=")[0])),
        18: header.accession_number,  # where IHE Radiology has it
        22: f"{result.issued_at:{_MOMENT}}",
        24: "RAD",
        25: status,
    }
    if signature:
        request[32] = ((signature.reader, *_name(signature.full_name)), f"{signature.at:{_MOMENT}}")
    yield "OBR", request


def _observations(result: Result, status: str) -> Iterator[Segment]:
    rows = [_row(each) for figure in figures(result) for each in (figure, *figure.parts)]
    if not rows:
        rows.append(({2: "NM", 3: _coded(codes.BONE_AGE), 11: status if result.withdrawn else _NOT_OBTAINED}, []))
    rows.append(({2: "TX", 3: _coded(codes.IMPRESSION), 5: wording.dictation(result)}, remarks(result)))
    rows.append(({2: "ST", 3: _coded(_STUDY), 5: result.header.study_uid}, []))
    for number, (fields, notes) in enumerate(rows, 1):
        yield "OBX", {1: str(number), 11: status, 14: _taken(result.header)} | fields
        yield from (("NTE", {1: str(count), 2: "L", 3: note}) for count, note in enumerate(notes, 1))


def _row(figure: Figure) -> tuple[dict[int, Value], list[str]]:
    """An OBX's own fields, and its notes."""
    fields: dict[int, Value] = {3: _coded(figure.code), 17: _coded(figure.method)}
    if isinstance(figure.value, Code):
        return fields | {2: "CE", 5: _coded(figure.value)}, []
    flag, *notes = _BOUNDS[figure.bound] if figure.bound else ("",)
    return fields | {2: "NM", 5: f"{figure.value:zg}", 6: _coded(figure.unit), 8: flag}, notes


def _coded(code: Code | None) -> Value:
    return (code.value, code.meaning, code.scheme) if code else ""


def _taken(header: SourceHeader) -> str:
    time = header.study_time[:6] if header.study_date else ""
    return f"{header.taken_on:%Y%m%d}{time}" if header.taken_on else ""
