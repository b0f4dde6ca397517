"""What is known of a study: the images that arrived, and what readers entered."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from boneage.inference.assessment import Assessment
from boneage.inference.refusal import Outcome, Refusal
from boneage.node.clinic.amendment import Amendment
from boneage.node.clinic.fingerprint import same_pixels
from boneage.node.clinic.header import SourceHeader


class Removal(StrEnum):
    """Why an image no longer belongs to its study."""

    MOVED = "moved"
    """To another study of the same patient."""
    MISFILED = "misfiled"
    """It came again under another patient."""
    REJECTED = "rejected"
    DISOWNED = "disowned"
    """An administrator said that it is another child's."""


@dataclass(frozen=True, eq=False)
class Image:
    """One object as it was received, and what the model found in it."""

    id: int
    """Rises in the order of arrival."""
    sender: str
    header: SourceHeader
    fingerprint: bytes | None
    """None where the pixels were not decoded."""
    finding: Assessment | Refusal | None
    """None for a duplicate that was never assessed."""
    kept: bool = True
    """Its pixels can be assessed again."""
    reported: bool = True
    """False for a backfill that is to send nothing."""
    removal: Removal | None = None

    @property
    def is_hand(self) -> bool:
        return self.finding is not None and self.finding.outcome is not Outcome.IGNORED


@dataclass(frozen=True)
class Entry:
    """A reader's amendment, or else a withdrawal."""

    image_id: int
    """The image that stood when it was entered."""
    after_image_id: int
    """The last image that had arrived by then."""
    amendment: Amendment | None = None
    withdrawal: str | None = None
    """The sentence that says who withdrew the report, and why."""


@dataclass(frozen=True)
class Study:
    images: Sequence[Image]
    entries: Sequence[Entry] = ()
    """Both are in order of arrival."""


@dataclass(eq=False)
class Exposure:
    """One radiograph, and each copy of it that arrived, under whatever UID."""

    copies: list[Image] = field(default_factory=list)
    fingerprint: bytes | None = None

    def holds(self, image: Image) -> bool:
        if self.fingerprint and image.fingerprint:
            return same_pixels(self.fingerprint, image.fingerprint)
        return any(copy.header.sop_instance_uid == image.header.sop_instance_uid for copy in self.copies)


def exposures(images: Iterable[Image]) -> dict[int, Exposure]:
    """By the ID of each image."""
    found: list[Exposure] = []
    by_image = {}
    for image in images:
        if (exposure := next((each for each in found if each.holds(image)), None)) is None:
            found.append(exposure := Exposure())
        exposure.copies.append(image)
        exposure.fingerprint = exposure.fingerprint or image.fingerprint
        by_image[image.id] = exposure
    return by_image


class Filing(NamedTuple):
    """The study under which a sender filed one copy of an instance."""

    sender: str
    study_id: int


def home(filings: Iterable[Filing]) -> int | None:
    """The study that an instance belongs to: the last one named, unless that was only a repeat.

    A sender repeats itself, or with its first copy any other sender.
    """
    last: dict[str, int] = {}
    named: set[int] = set()
    found = None
    for sender, study_id in filings:
        repeats = last[sender] == study_id if sender in last else study_id in named
        if not repeats:
            found = study_id
        last[sender] = study_id
        named.add(study_id)
    return found
