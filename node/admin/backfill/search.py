"""Finding a day's bone age studies, and their radiographs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset

from boneage.inference.reading.attributes import code, text
from boneage.inference.reading.policy import Policy
from boneage.inference.reading.syntaxes import SOP_CLASSES
from boneage.inference.reading.triage import RADIOGRAPHIC_MODALITIES, asks_for_bone_age, is_requested
from boneage.node.admin.backfill.archive import Archive, ArchiveError

_DAY_MINUTES = 24 * 60
_SHORTEST_WINDOW_MINUTES = 15
_SMALLEST_CAP = 10


@dataclass(frozen=True, slots=True)
class Study:
    uid: str
    day: date
    patient_id: str
    accession_number: str
    description: str


class Search:
    """Descriptions are matched here, not by the PACS, whose wildcards may mind the letter case."""

    def __init__(self, archive: Archive, phrases: tuple[str, ...], warn: Callable[[str], None]) -> None:
        self._archive = archive
        self._policy = Policy(descriptions=phrases) if phrases else None
        self._warn = warn
        self._longest_answer = _SMALLEST_CAP

    def studies(self, day: date) -> list[Study]:
        doubts: set[str] = set()
        found = self._within(day, 0, _DAY_MINUTES, doubts)
        for doubt in doubts:
            self._warn(f"The list of studies on {day} may be incomplete: {doubt}")
        return [
            Study(uid, day, *(text(answer, key) for key in ("PatientID", "AccessionNumber", "StudyDescription")))
            for uid, answer in found.items()
            if uid and (is_requested(answer, self._policy) if self._policy else asks_for_bone_age(answer))
        ]

    def radiographs(self, study: Study) -> Iterator[tuple[str, list[str]]]:
        """The UIDs of each series and its images, short of what the node would ignore by its class or modality."""
        for series in self._archive.find("SERIES", StudyInstanceUID=study.uid, SeriesInstanceUID="", Modality=""):
            if code(series, "Modality") in RADIOGRAPHIC_MODALITIES:
                uid = text(series, "SeriesInstanceUID")
                keys = {
                    "StudyInstanceUID": study.uid,
                    "SeriesInstanceUID": uid,
                    "SOPInstanceUID": "",
                    "SOPClassUID": "",
                }
                images = self._archive.find("IMAGE", **keys)
                yield uid, [text(i, "SOPInstanceUID") for i in images if text(i, "SOPClassUID") in ("", *SOP_CLASSES)]

    def _within(self, day: date, start: int, end: int, doubts: set[str]) -> dict[str, Dataset]:
        """Many archives cut a long answer short, and some in silence.

        An answer that was cut is as long as any can be. So one that is the longest yet is asked for again in halves.
        """
        keys = dict.fromkeys(("StudyInstanceUID", "PatientID", "AccessionNumber", "StudyDescription"), "")
        when = {"StudyDate": f"{day:%Y%m%d}", "StudyTime": _time_range(start, end)}
        try:
            answers, cut = self._archive.find("STUDY", ProcedureCodeSequence=[], **when, **keys), False
        except ArchiveError as error:
            if not error.answers:
                raise
            answers, cut = list(error.answers), True
        found = {text(answer, "StudyInstanceUID"): answer for answer in answers}
        if len(answers) < self._longest_answer and not cut:
            return found
        self._longest_answer = max(self._longest_answer, len(answers))
        if end - start <= _SHORTEST_WINDOW_MINUTES:
            doubts.add(f"the PACS gave {len(answers)} within minutes of each other, which may be its limit.")
            return found
        middle = (start + end) // 2
        halves = self._within(day, start, middle, doubts) | self._within(day, middle, end, doubts)
        if not doubts and found.keys() - halves.keys() and len(answers) >= self._longest_answer:
            doubts.add(f"the PACS gave {len(answers)}, which may be its limit, and some have no time to ask by.")
        return found | halves


def _time_range(start: int, end: int) -> str:
    """Some archives compare times as text, so the first is as short as it can be, and the last as long."""
    if end - start == _DAY_MINUTES:
        return ""
    first, last = ("{:02}{:02}".format(*divmod(minutes, 60)) for minutes in (start, end - 1))
    return f"{first.removesuffix('00')}-{last}59.999999"
