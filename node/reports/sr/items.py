"""Content items as plain values, and their encoding.

highdicom takes most of a millisecond over each item, and pydicom as long again. So highdicom builds each kind of
item once, and a report only fills in the values.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from highdicom import sr
from numpy import array
from pydicom import Dataset

from boneage.inference.regions import Box
from boneage.node.reports.elements import Encoded, dataset, encoded
from boneage.node.reports.instance import sop_reference
from boneage.node.reports.sr.codes import Code

CONTAINS = "CONTAINS"
CONTEXT = "HAS OBS CONTEXT"
MODIFIER = "HAS CONCEPT MOD"
PROPERTY = "HAS PROPERTIES"
SELECTED_FROM = "SELECTED FROM"


class Container(NamedTuple):
    template: str | None = None


class Number(NamedTuple):
    value: float
    unit: Code


class Uid(NamedTuple):
    value: str


class Person(NamedTuple):
    name: str


class Image(NamedTuple):
    sop_class_uid: str
    sop_instance_uid: str


Value = Container | Code | str | Number | Uid | Person | Box | Image


@dataclass(frozen=True)
class Item:
    relationship: str | None
    name: Code
    value: Value
    children: Iterable["Item"] = ()


def highdicom_item(relationship: str | None, name: Code, value: Value) -> sr.ContentItem:
    common: dict[str, Any] = {"name": _concept(name), "relationship_type": relationship}
    match value:
        case Container():
            return sr.ContainerContentItem(is_content_continuous=False, template_id=value.template, **common)
        case Code():
            return sr.CodeContentItem(value=_concept(value), **common)
        case Number():
            return sr.NumContentItem(value=float(value.value), unit=_concept(value.unit), **common)
        case Uid():
            return sr.UIDRefContentItem(value=value.value, **common)
        case Person():
            return sr.PnameContentItem(value=value.name, **common)
        case Box():
            return sr.ScoordContentItem(graphic_type="POLYLINE", graphic_data=array(_corners(value)), **common)
        case Image():
            return sr.ImageContentItem(
                referenced_sop_class_uid=value.sop_class_uid,
                referenced_sop_instance_uid=value.sop_instance_uid,
                **common,
            )
        case _:
            return sr.TextContentItem(value=value, **common)


def content(item: Item) -> Dataset:
    """Equal to the tree that `highdicom_item` would give."""
    blank: Value
    values: dict[str, object]
    match value := item.value:
        case Container() | Code():
            blank, values = value, {}
        case Number():
            measured = dataset(_unit(value.unit), NumericValue=float(value.value), FloatingPointValue=value.value)
            blank, values = Number(0, value.unit), {"MeasuredValueSequence": [measured]}
        case Uid():
            blank, values = Uid("1"), {"UID": value.value}
        case Person():
            blank, values = Person("A^B"), {"PersonName": value.name}
        case Box():
            blank, values = Box(0, 0, 1, 1), {"GraphicData": [edge for corner in _corners(value) for edge in corner]}
        case Image():
            blank, values = Image("1", "1"), {"ReferencedSOPSequence": [sop_reference(*value)]}
        case _:
            blank, values = "-", {"TextValue": value}
    if children := [content(child) for child in item.children]:
        values["ContentSequence"] = children
    return dataset(_kind(item.relationship, item.name, blank), **values)


@cache
def _kind(relationship: str | None, name: Code, blank: Value) -> Encoded:
    return encoded(highdicom_item(relationship, name, blank))


@cache
def _unit(unit: Code) -> Encoded:
    return encoded(dataset(MeasurementUnitsCodeSequence=[_concept(unit)]))


def _concept(code: Code) -> sr.CodedConcept:
    return sr.CodedConcept(*code)


def _corners(box: Box) -> list[tuple[float, float]]:
    left, top, right, bottom = map(float, box)
    return [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
