"""What `boneage assess` prints and writes."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from boneage.inference.bulk import Finding
from boneage.inference.radiograph import Radiograph
from boneage.inference.refusal import Outcome, Reason, Refusal
from boneage.node.clinic.forms import Form
from boneage.node.reports.forms import render

if TYPE_CHECKING:
    from boneage.node.clinic.result import Result

REPORT_MARK = ".boneage"
"""In the name of every report file, so that a second run over the folder does not assess the pictures."""


@dataclass
class Entry:
    finding: Finding

    @property
    def radiograph(self) -> Radiograph | None:
        image = self.finding.reading.image
        return image if isinstance(image, Radiograph) else None

    @cached_property
    def result(self) -> "Result":
        """Composed only when asked for, since JSON lines start sooner without it."""
        from boneage.node.clinic.header import SourceHeader
        from boneage.node.clinic.result import Result

        source, radiograph = self.finding.reading.header, self.radiograph
        size = (radiograph.rows, radiograph.columns) if radiograph else (0, 0)
        header = unfiled = SourceHeader.without_dicom(*size)
        if source is not None:
            header = SourceHeader.from_dataset(source)
            # An anonymiser may have emptied these, and no valid report can be written without them.
            uids = ("study_uid", "sop_class_uid", "sop_instance_uid")
            header = header.model_copy(update={uid: getattr(header, uid) or getattr(unfiled, uid) for uid in uids})
        return Result.compose(header, self.finding.result)


Writer = Callable[[Entry], None]


def print_json(entry: Entry) -> None:
    found = entry.finding.result
    line: dict[str, object] = {"file": str(entry.finding.path), "outcome": found.outcome}
    if isinstance(found, Refusal):
        line |= {"bone_age_months": None, "interval_months": None, "reason": found.reason, "message": found.message}
    else:
        line |= {"bone_age_months": found.bone_age_months, "interval_months": found.interval_months, "reason": None}
        line |= {flag: True for flag in ("mature", "below_validated_range") if getattr(found, flag)}
        line |= {"sex": found.sex, "model_id": found.model_id}
    print(json.dumps(line), flush=True)


def _printable(path: Path) -> str:
    """A file's name must not steer the terminal, nor fail to encode."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(path))


def print_line(entry: Entry) -> None:
    found = entry.finding.result
    if isinstance(found, Refusal):
        said = f"{found.outcome}. {found.message}" + " Use --sex F or --sex M." * (found.reason is Reason.UNKNOWN_SEX)
    else:
        from boneage.node.reports import wording

        result = entry.result
        parts = [wording.bone_age(result), f"90% interval {wording.interval(result)}"]
        if result.maturity:
            parts.append(f"SD score {wording.sd_score(result, result.maturity)} ({result.maturity.verdict})")
        said = " ".join([f"{', '.join(parts)}.", *wording.cautions(result)])
    print(f"{_printable(entry.finding.path)}: {said}", flush=True)


def print_report(entry: Entry) -> None:
    if isinstance(entry.finding.result, Refusal):
        print_line(entry)
        return
    from boneage.node.reports import wording

    figures = wording.figures(entry.result)
    width = max(len(label) for label, _ in figures)
    print(_printable(entry.finding.path), *(f"  {label:{width}}  {text}" for label, text in figures), sep="\n")
    print("", *wording.notes(entry.result), sep="\n")


@contextmanager
def table(path: Path) -> Iterator[Writer]:
    from boneage.node.reports.table import COLUMNS, cells, writing

    with writing(path, ("file", *COLUMNS)) as write:
        yield lambda entry: write({"file": _printable(entry.finding.path)} | cells(entry.result))


class ReportFolder:
    """The objects that a node would send, and the picture and the PDF as ordinary files beside them."""

    def __init__(self, folder: Path, names: Mapping[Path, Path], forms: tuple[Form, ...]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._forms = forms
        self._stems: dict[Path, Path] = {}
        taken: dict[str, int] = {}
        for path, name in names.items():
            # Files of one name from two folders must not share a report, even where the disk ignores case.
            repeats = taken[str(name).casefold()] = taken.get(str(name).casefold(), 0) + 1
            self._stems[path] = folder / f"{name}{REPORT_MARK}{f'.{repeats}' if repeats > 1 else ''}"

    def __call__(self, entry: Entry) -> None:
        if entry.finding.result.outcome is Outcome.IGNORED:
            return
        stem = self._stems[entry.finding.path]
        stem.parent.mkdir(parents=True, exist_ok=True)
        for form in self._forms:
            Path(f"{stem}.{form}.dcm").write_bytes(render(entry.result, form, entry.radiograph).data)
        if Form.PICTURE in self._forms:
            from boneage.node.reports.picture import draw

            draw(entry.result, entry.radiograph).save(f"{stem}.png", compress_level=1)
        if Form.PDF in self._forms:
            from boneage.node.reports.pdf import write

            Path(f"{stem}.pdf").write_bytes(write(entry.result, entry.radiograph))
