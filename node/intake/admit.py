"""Takes a file into the node's care."""

import logging
import time
from pathlib import Path
from typing import Any

from pydicom import Dataset

from boneage.inference.radiograph import Sex
from boneage.inference.reading.attributes import patient_sex, text
from boneage.inference.reading.limits import UnreadableError, check_file_size
from boneage.inference.reading.part10 import read_header
from boneage.node.clinic.header import SourceHeader
from boneage.node.errors import NodeError
from boneage.node.ledger import arrivals
from boneage.node.ledger.spool import Draft
from boneage.node.ledger.tables import LONGEST_TEXT
from boneage.node.runtime.node import Node

log = logging.getLogger(__name__)


class NotAdmittedError(NodeError):
    """No report could be filed for this object, so its sender should keep it."""


def admit_trial(node: Node, file: Path, calling_ae: str, sex: Sex | None = None, name: str = "") -> int:
    """Queue a DICOM, PNG or JPEG file to try. Its result is sent nowhere, replaces nothing, and is in no history."""
    sex = Sex.parse(sex)
    node.ensure_room()
    with _copy(node, file) as draft:
        try:
            columns = _identify(draft)
        except NotAdmittedError:  # the worker says what is wrong, if it is no picture either
            columns = _columns(SourceHeader.without_dicom(0, 0), Dataset())
        if sex and columns["sex"] in Sex.__members__.values() and columns["sex"] != sex:
            raise NotAdmittedError("The sex given is not the one in the header. Correct whichever is wrong.")
        if sex:
            columns["sex"] = columns["header"]["sex"] = sex.value
        columns["description"] = "".join(filter(str.isprintable, name))[:LONGEST_TEXT] or columns["description"]
        return _record(node, draft, columns | {"calling_ae": calling_ae, "send_reports": False, "trial": True})


def admit_draft(node: Node, draft: Draft, started_at: float | None = None, **job: Any) -> int:
    """`started_at` is the `time.perf_counter()` of the first byte."""
    return _record(node, draft, _identify(draft) | job, started_at)


def _copy(node: Node, file: Path) -> Draft:
    try:
        check_file_size(file.stat().st_size)
    except UnreadableError as error:
        raise NotAdmittedError(str(error)) from None
    draft = node.spool.begin()
    try:
        with file.open("rb") as source:
            while chunk := source.read(1 << 20):
                draft.write(chunk)
    except OSError:
        draft.close()
        raise
    return draft


def _identify(draft: Draft) -> dict[str, Any]:
    try:
        dataset = read_header(draft.path)
    except UnreadableError as error:
        raise NotAdmittedError(str(error)) from None
    header = SourceHeader.from_dataset(dataset)
    for name, uid in (("Study Instance UID", header.study_uid), ("SOP Instance UID", header.sop_instance_uid)):
        if not uid:
            raise NotAdmittedError(f"No {name}, so no report could be filed.")
    return _columns(header, dataset)


def _columns(header: SourceHeader, dataset: Dataset) -> dict[str, Any]:
    make = " ".join(filter(None, (text(dataset, keyword) for keyword in ("Manufacturer", "ManufacturerModelName"))))
    unit = text(dataset, "StationName") or text(dataset, "DeviceSerialNumber")
    texts = {
        "sop_class_uid": header.sop_class_uid,
        "sop_instance_uid": header.sop_instance_uid,
        "study_uid": header.study_uid,
        "accession_number": header.accession_number,
        "patient_id": header.patient_id,
        "issuer": header.authority,
        "patient_name": header.patient_name,
        "birth_date": header.birth_date.isoformat() if header.birth_date else "",
        "sex": patient_sex(dataset) or header.sex,
        "study_date": header.taken_on.isoformat() if header.taken_on else "",
        "description": header.study_description,
        "scanner": "".join(filter(str.isprintable, " / ".join(filter(None, (make, unit))))),
    }
    columns: dict[str, Any] = {name: str(value)[:LONGEST_TEXT] for name, value in texts.items()}
    return columns | {"header": header.model_dump(mode="json")}


def _record(node: Node, draft: Draft, columns: dict[str, Any], started_at: float | None = None) -> int:
    # PS3.4 B.2.3: on success the sender may delete its copy, so the file and the row are durable first.
    columns = columns | {"spool_name": draft.keep(), "size_bytes": draft.size_bytes}
    columns["scanner"] = columns["scanner"] or columns["calling_ae"]
    columns["timings"] = {"receive": round(time.perf_counter() - started_at, 4)} if started_at else {}
    image_id = 0
    try:
        with node.ledger.writing() as session:
            image_id = arrivals.admit(session, columns)
    finally:
        if not image_id:  # after a failed commit the file stays, since the row may exist all the same
            node.spool.remove(columns["spool_name"])
    node.notifier.wake_workers()
    log.info("Image %d received from %s", image_id, columns["calling_ae"])
    return image_id
