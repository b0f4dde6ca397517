"""Merges what senders and readers have said of a study's patient. The later word holds, but a repeat says nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from boneage.inference.radiograph import Sex
from boneage.node.clinic.amendment import Amendment, Facts
from boneage.node.clinic.changes import entered
from boneage.node.clinic.header import IMAGE_FIELDS, SourceHeader
from boneage.node.clinic.study import Entry, Exposure, Image

_STUDY_FIELDS = tuple(name for name in SourceHeader.model_fields if name not in IMAGE_FIELDS)


def stated(header: SourceHeader) -> tuple[object, ...]:
    return tuple(header.details.values())


@dataclass
class Statements:
    values: dict[str, Any] = field(default_factory=dict)
    """The patient's and the study's fields of the header."""
    entries: list[Entry] = field(default_factory=list)
    """Less what a header has corrected since."""
    newest: dict[Exposure, Image] = field(default_factory=dict)
    """Each exposure's first copy, or the last one that corrected it."""

    def header(self, image: Image) -> SourceHeader:
        return image.header.model_copy(update=self.values)

    @property
    def amendments(self) -> list[Amendment]:
        return [entry.amendment for entry in self.entries if entry.amendment]

    @property
    def facts(self) -> Facts:
        return self.facts_after(self.amendments)

    def facts_after(self, amendments: Sequence[Amendment]) -> Facts:
        return Facts(Sex.parse(self.values.get("sex")), self.values.get("birth_date")).after(amendments)


def merge(images: Sequence[Image], entries: Sequence[Entry], exposure_of: Mapping[int, Exposure]) -> Statements:
    merged = Statements()
    last_said: dict[tuple[str, Exposure], SourceHeader] = {}
    waiting = list(entries)
    for index, image in enumerate(images):
        while merged.values and waiting and waiting[0].after_image_id < image.id:
            merged.entries.append(waiting.pop(0))
        exposure = exposure_of[image.id]
        before, last_said[image.sender, exposure] = last_said.get((image.sender, exposure)), image.header
        if before:
            news = _changed(image.header, before)
        else:  # an old copy repeats an earlier one, and a retake with the old details any earlier image
            earlier = [each for each in images[:index] if exposure_of[each.id] is exposure] or images[:index]
            news = _first_said(image.header, merged.values, earlier)
        newest = merged.newest.setdefault(exposure, image).header
        if stated(newest.model_copy(update=news)) != stated(newest):
            merged.newest[exposure] = image
        if merged.values:
            _overrule(merged, {name: value for name, value in news.items() if value != merged.values[name]})
            merged.values |= news
        else:
            merged.values = {name: getattr(image.header, name) for name in _STUDY_FIELDS}
    merged.entries += waiting
    return merged


def _changed(header: SourceHeader, before: SourceHeader) -> dict[str, Any]:
    """Against the same sender's last copy of the exposure. Only so is a detail emptied, or a correction taken back."""
    return {name: value for name in _STUDY_FIELDS if (value := getattr(header, name)) != getattr(before, name)}


def _first_said(header: SourceHeader, holding: Mapping[str, Any], earlier: Sequence[Image]) -> dict[str, Any]:
    """By a sender's first copy of an exposure, which may date from before a correction that it knows nothing of."""
    given = {
        name: value for name in _STUDY_FIELDS if (value := getattr(header, name)) and (name, value) != ("sex", "O")
    }
    return {
        name: value
        for name, value in given.items()
        if value == holding.get(name) or all(value != getattr(image.header, name) for image in earlier)
    }


def _overrule(merged: Statements, corrections: dict[str, Any]) -> None:
    """A corrected header outranks what a reader entered for that very fact."""
    overruled = [name for name in ("birth_date", "height_cm") if corrections.get(name)]
    sex, supplied = corrections.get("sex"), any(each.sex for each in merged.amendments)
    if sex in ("F", "M") or (sex is not None and not supplied):
        overruled.append("sex")
        # It was read in the other sex's atlas, or it fell with the very entry that is now dropped.
        if merged.facts.sex not in (None, sex) or merged.facts.reading is None:
            overruled.append("bone_age_months")
    merged.entries = [kept for entry in merged.entries if (kept := without(entry, *overruled))]


def without(entry: Entry, *names: str) -> Entry | None:
    """None where nothing is left of the entry."""
    if entry.amendment is None or not names:
        return entry
    amendment = entry.amendment.model_copy(update=dict.fromkeys(names))
    return Entry(entry.image_id, entry.after_image_id, amendment) if entered(amendment) else None
