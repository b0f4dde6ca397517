"""Finding a day's bone age studies, and their radiographs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset

from boneage.inference.reading.attributes import code, text
from boneage.inference.reading.policy import Policy
from boneage.inference.reading.syntaxes import may_be_radiograph
from boneage.inference.reading.triage import RADIOGRAPHIC_MODALITIES, asks_for_bone_age, is_requested
from boneage.node.admin.backfill.archive import Archive, ArchiveError
from boneage.node.errors import NodeError

_DAY_MINUTES = 24 * 60
_SHORTEST_WINDOW_MINUTES = 15
_SMALLEST_CAP = 10
_MOST_DOUBTS = 30
_NO_STUDY = "2.25.0"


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

    def radiographs(self, study: Study) -> Iterator[tuple[str, str, list[str]]]:
        """The UIDs of a series, a class and its images, short of what the node would ignore by class or modality."""
        for series in self._archive.find("SERIES", StudyInstanceUID=study.uid, SeriesInstanceUID="", Modality=""):
            if code(series, "Modality") in RADIOGRAPHIC_MODALITIES:
                uid = text(series, "SeriesInstanceUID")
                keys = {
                    "StudyInstanceUID": study.uid,
                    "SeriesInstanceUID": uid,
                    "SOPInstanceUID": "",
                    "SOPClassUID": "",
                }
                by_class: dict[str, list[str]] = {}
                for image in self._archive.find("IMAGE", **keys):
                    by_class.setdefault(text(image, "SOPClassUID"), []).append(text(image, "SOPInstanceUID"))
                for sop_class, images in by_class.items():
                    if not sop_class or may_be_radiograph(sop_class):
                        yield uid, sop_class, images

    def _within(self, day: date, start: int, end: int, doubts: set[str]) -> dict[str, Dataset]:
        """Many archives refuse a long answer or cut it short, and some cut in silence.

        An answer that was cut is as long as any can be. So one that is the longest yet is asked for again in halves.
        """
        try:
            answers, failed = self._find(day, start, end), False
        except ArchiveError as error:
            answers, failed = list(error.answers), True
            if not answers:  # unless even a query with no match fails, its length was the cause
                self._find(day, start, end, _NO_STUDY)
        found = {text(answer, "StudyInstanceUID"): answer for answer in answers}
        if len(answers) < self._longest_answer and not failed:
            return found
        self._longest_answer = max(self._longest_answer, len(answers))
        if end - start <= (1 if failed else _SHORTEST_WINDOW_MINUTES):
            doubts.add(
                f"the PACS gave {len(answers)} within minutes of each other, which may be its limit."
                if answers
                else "the PACS refuses to list those of {:02}:{:02}. Raise its limit.".format(*divmod(start, 60))
            )
            if len(doubts) > _MOST_DOUBTS and not answers:
                raise NodeError(f"The PACS refuses even one minute's studies of {day}. Raise its limit on results.")
            return found
        middle = (start + end) // 2
        halves = self._within(day, start, middle, doubts) | self._within(day, middle, end, doubts)
        if not doubts and found.keys() - halves.keys() and len(answers) >= self._longest_answer:
            doubts.add(f"the PACS gave {len(answers)}, which may be its limit, and some have no time to ask by.")
        elif not (doubts or answers or halves):
            doubts.add("the PACS refuses to list them all, and they have no time to ask by.")
        return found | halves

    def _find(self, day: date, start: int, end: int, study_uid: str = "") -> list[Dataset]:
        keys = dict.fromkeys(("PatientID", "AccessionNumber", "StudyDescription"), "")
        when = {"StudyDate": f"{day:%Y%m%d}", "StudyTime": _time_range(start, end)}
        return self._archive.find("STUDY", StudyInstanceUID=study_uid, ProcedureCodeSequence=[], **when, **keys)


def _time_range(start: int, end: int) -> str:
    """Some archives compare times as text, so the first is as short as it can be, and the last as long."""
    if end - start == _DAY_MINUTES:
        return ""
    first, last = ("{:02}{:02}".format(*divmod(minutes, 60)) for minutes in (start, end - 1))
    return f"{first.removesuffix('00')}-{last}59.999999"
