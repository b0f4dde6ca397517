"""What the Structured Report says, in the order of TID 1500."""

from collections.abc import Iterable, Iterator

from boneage.inference.reading.policy import MANUFACTURER
from boneage.inference.regions import Box, Region
from boneage.node.clinic.result import Result
from boneage.node.clinic.verbatim import clean
from boneage.node.reports import wording
from boneage.node.reports.instance import derived_uid
from boneage.node.reports.sr import codes
from boneage.node.reports.sr.items import (
    CONTAINS,
    CONTEXT,
    MODIFIER,
    PROPERTY,
    SELECTED_FROM,
    Container,
    Image,
    Item,
    Number,
    Outline,
    Person,
    Uid,
)

_TRACKING_IDS = {Region.CARPALS: "Carpal", Region.FINGERS: "Phalanx", Region.RADIUS_ULNA: "Radius and ulna"}


def outline(result: Result) -> list[Item]:
    """The root's children. A refusal keeps every container, since OHIF cannot open a study otherwise."""
    image = Item(CONTAINS, codes.SOURCE, Image(result.header.sop_class_uid, result.header.sop_instance_uid))
    library = Item(CONTAINS, codes.IMAGE_LIBRARY_GROUP, Container(), [image])
    return [
        Item(MODIFIER, codes.LANGUAGE, codes.ENGLISH),
        *_context(result),
        Item(MODIFIER, codes.PROCEDURE, codes.BONE_AGE_VIEWS),
        Item(CONTAINS, codes.IMAGE_LIBRARY, Container(), [library]),
        Item(CONTAINS, codes.MEASUREMENTS, Container(), _groups(result)),
        Item(CONTAINS, codes.EVALUATIONS, Container(), _evaluations(result)),
    ]


def person_name(name: str) -> str:
    """As a PN. One with no `^` goes whole into the family name, since nothing says which part that is."""
    # A backslash or an equals sign would split the name, which holds 64 characters.
    name = clean(name).replace("\\", "/").replace("=", "-")[:63]
    return name if 0 < name.count("^") <= 4 else name.replace("^", " ") + "^"


def _context(result: Result) -> Iterator[Item]:
    yield Item(CONTEXT, codes.OBSERVER_TYPE, codes.DEVICE)
    yield Item(CONTEXT, codes.DEVICE_UID, Uid(derived_uid(MANUFACTURER)))
    yield Item(CONTEXT, codes.DEVICE_NAME, MANUFACTURER)
    if result.read_by:
        yield Item(CONTEXT, codes.OBSERVER_TYPE, codes.PERSON)
        yield Item(CONTEXT, codes.PERSON_NAME, Person(person_name(result.read_by)))
    if result.sex:
        yield Item(CONTEXT, codes.SUBJECT_CLASS, codes.PATIENT)
        yield Item(CONTEXT, codes.SUBJECT_SEX, codes.SEXES[result.sex])


def _groups(result: Result) -> Iterator[Item]:
    """Every number sits in a group with a region, the whole image where no hand was found: OHIF needs one."""
    if result.assessment is None:
        whole = Box(0, 0, max(result.header.columns, 1), max(result.header.rows, 1))
        yield _group(result, "Image", _around(whole), _measurements(result))
        return
    found = result.assessment.regions
    yield _group(result, "Hand", _around(found.hand), [_site(codes.HAND), *_measurements(result)])
    ages = {age.region: age for age in result.region_ages}
    boxes = {Region.CARPALS: found.carpal, Region.FINGERS: found.phalanx}
    for region, name in _TRACKING_IDS.items():
        site = _site(codes.SITES[region])
        if age := ages.get(region):
            months = _months(codes.REGION_AGE, age.months, _comment("At or above this age" * age.at_or_above))
            yield _group(result, name, Outline(age.outline), [site, months])
        elif region in boxes:
            yield _group(result, name, _around(boxes[region]), [site])


def _group(result: Result, name: str, region: Outline, items: Iterable[Item]) -> Item:
    source = Item(SELECTED_FROM, codes.SOURCE, Image(result.header.sop_class_uid, result.header.sop_instance_uid))
    return Item(
        CONTAINS,
        codes.GROUP,
        Container("1410"),
        [
            Item(CONTEXT, codes.TRACKING_ID, name),
            Item(CONTEXT, codes.TRACKING_UID, Uid(derived_uid(result.uid, name))),
            Item(CONTAINS, codes.IMAGE_REGION, region, [source]),
            *items,
        ],
    )


def _measurements(result: Result) -> Iterator[Item]:
    if result.bone_age_months is None:
        return
    yield _months(codes.BONE_AGE, result.bone_age_months, _about_bone_age(result))
    bound = _bound(result, "value")
    if result.standard:
        yield _months(codes.STANDARD, result.standard.months, bound)
    if result.age_months is not None:
        yield _months(codes.SUBJECT_AGE, result.age_months)
    verdict = [Item(PROPERTY, codes.NORMALITY, codes.VERDICTS[result.verdict])] if result.verdict else []
    if result.difference_months is not None:
        yield _months(codes.DIFFERENCE, result.difference_months, verdict * (result.sd_score is None) + bound)
    if result.sd_score is not None and result.maturity and result.sd_curve:
        about = [
            *verdict,
            Item(PROPERTY, codes.POPULATION_SD, Number(result.maturity.sd_months, codes.MONTH)),
            Item(PROPERTY, codes.REFERENCE_AUTHORITY, result.sd_curve.table_name),
            *bound,
        ]
        yield Item(CONTAINS, codes.SD_SCORE, Number(result.sd_score, codes.NO_UNITS), about)
    yield from _heights(result)
    if result.pace is not None and result.paced_from:
        since = _comment(f"Since {result.paced_from.taken_on}")
        yield Item(CONTAINS, codes.PACE, Number(result.pace, codes.NO_UNITS), since)


def _about_bone_age(result: Result) -> Iterator[Item]:
    assert result.scale is not None
    yield Item(MODIFIER, codes.METHOD, codes.METHODS[result.scale])
    if not (estimate := result.estimate):
        return
    months, (low, high) = estimate.bone_age_months, estimate.interval_months
    yield Item(PROPERTY, codes.DOWN_TO_LOWER_BOUND, Number(round(months - low, 1), codes.MONTH))
    up = Item(PROPERTY, codes.UP_TO_UPPER_BOUND, Number(round(high - months, 1), codes.MONTH))
    yield from _bound(result, "age") or [up]
    yield Item(MODIFIER, codes.ALGORITHM_NAME, MANUFACTURER)
    yield Item(MODIFIER, codes.ALGORITHM_VERSION, estimate.model_id)


def _heights(result: Result) -> Iterator[Item]:
    if adult := result.adult_height:
        about = [Item(MODIFIER, codes.METHOD, codes.BAYLEY_PINNEAU)]
        # The range is lopsided. A reader of the symmetric code gets its longer side.
        error_cm = max(round(abs(end - adult.cm), 1) for end in adult.range_cm) if adult.range_cm else adult.error_cm
        if error_cm is not None:
            about.append(Item(PROPERTY, codes.UNCERTAINTY, Number(error_cm, codes.CM)))
        ends = zip((codes.ADULT_HEIGHT_LOW, codes.ADULT_HEIGHT_HIGH), adult.range_cm or (), strict=False)
        about += [Item(PROPERTY, name, Number(cm, codes.CM)) for name, cm in ends]
        yield Item(CONTAINS, codes.ADULT_HEIGHT, Number(adult.cm, codes.CM), about)
    if result.height_cm:
        yield Item(CONTAINS, codes.HEIGHT, Number(result.height_cm, codes.CM), _about_height(result))
    if result.target_height_cm:
        yield Item(CONTAINS, codes.TARGET_HEIGHT, Number(result.target_height_cm, codes.CM))


def _about_height(result: Result) -> Iterator[Item]:
    if (height := result.height) and height.sd_score is not None and height.centile is not None:
        # Not a Z-Score of measurement, which readers of the report take for the bone age's.
        yield Item(PROPERTY, codes.HEIGHT_SD_SCORE, Number(height.sd_score, codes.NO_UNITS))
        yield Item(PROPERTY, codes.CENTILE, Number(height.centile, codes.PER_CENT))
        yield Item(PROPERTY, codes.REFERENCE_AUTHORITY, "CDC 2000")


def _evaluations(result: Result) -> Iterator[Item]:
    yield Item(CONTAINS, codes.IMPRESSION, impression := wording.dictation(result))
    for then in result.earlier:
        yield Item(CONTAINS, codes.EARLIER, wording.earlier(then))
    reason = [wording.refusal(result)] if result.bone_age_months is None else []
    for line in (*reason, *wording.notes(result)):
        if line not in impression:
            yield Item(CONTAINS, codes.COMMENT, clean(line))


def _around(box: Box) -> Outline:
    left, top, right, bottom = box
    return Outline(((left, top), (right, top), (right, bottom), (left, bottom)))


def _site(code: codes.Code) -> Item:
    return Item(MODIFIER, codes.FINDING_SITE, code)


def _months(name: codes.Code, months: float, children: Iterable[Item] = ()) -> Item:
    return Item(CONTAINS, name, Number(months, codes.MONTH), children)


def _bound(result: Result, what: str) -> list[Item]:
    bound = wording.bound(result)
    return _comment(bound and f"{bound.capitalize()} this {what}")


def _comment(text: str) -> list[Item]:
    return [Item(PROPERTY, codes.COMMENT, text)] if text else []
