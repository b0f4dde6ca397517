"""What the Structured Report says, in the order of TID 1500."""

from collections.abc import Iterable, Iterator

from boneage.inference.reading.policy import MANUFACTURER
from boneage.inference.regions import REGION_NAMES, Box
from boneage.node.clinic.result import Result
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
    Person,
    Uid,
)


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


def _context(result: Result) -> Iterator[Item]:
    yield Item(CONTEXT, codes.OBSERVER_TYPE, codes.DEVICE)
    yield Item(CONTEXT, codes.DEVICE_UID, Uid(derived_uid(MANUFACTURER)))
    yield Item(CONTEXT, codes.DEVICE_NAME, MANUFACTURER)
    if result.read_by:
        yield Item(CONTEXT, codes.OBSERVER_TYPE, codes.PERSON)
        # A backslash or an equals sign would split the name, which holds 64 characters.
        yield Item(CONTEXT, codes.PERSON_NAME, Person(result.read_by.replace("\\", "/").replace("=", "-")[:63] + "^"))
    if result.sex:
        yield Item(CONTEXT, codes.SUBJECT_CLASS, codes.PATIENT)
        yield Item(CONTEXT, codes.SUBJECT_SEX, codes.SEXES[result.sex])


def _groups(result: Result) -> Iterator[Item]:
    """Every number sits in a group with a region, the whole image where no hand was found: OHIF needs one."""
    if result.assessment is None:
        whole = Box(0, 0, max(result.header.columns, 1), max(result.header.rows, 1))
        yield _group(result, "Image", whole, _measurements(result))
        return
    for name, site, box in zip(REGION_NAMES, codes.SITES, result.assessment.regions.boxes, strict=True):
        measurements = _measurements(result) if name == "Hand" else ()
        yield _group(result, name, box, [Item(MODIFIER, codes.FINDING_SITE, site), *measurements])


def _group(result: Result, name: str, box: Box, items: Iterable[Item]) -> Item:
    source = Item(SELECTED_FROM, codes.SOURCE, Image(result.header.sop_class_uid, result.header.sop_instance_uid))
    return Item(
        CONTAINS,
        codes.GROUP,
        Container("1410"),
        [
            Item(CONTEXT, codes.TRACKING_ID, name),
            Item(CONTEXT, codes.TRACKING_UID, Uid(derived_uid(result.uid, name))),
            Item(CONTAINS, codes.IMAGE_REGION, box, [source]),
            *items,
        ],
    )


def _measurements(result: Result) -> Iterator[Item]:
    if result.bone_age_months is None:
        return
    yield Item(CONTAINS, codes.BONE_AGE, Number(result.bone_age_months, codes.MONTH), _about_bone_age(result))
    at_least = [Item(PROPERTY, codes.COMMENT, "At or above this value")] * result.mature
    if result.standard:
        yield Item(CONTAINS, codes.STANDARD, Number(result.standard.months, codes.MONTH), at_least)
    if result.age_months is not None:
        yield Item(CONTAINS, codes.SUBJECT_AGE, Number(result.age_months, codes.MONTH))
    if result.difference_months is not None:
        yield Item(CONTAINS, codes.DIFFERENCE, Number(result.difference_months, codes.MONTH), at_least)
    if (maturity := result.maturity) and result.sd_curve:
        about = [
            Item(PROPERTY, codes.NORMALITY, codes.VERDICTS[maturity.verdict]),
            Item(PROPERTY, codes.POPULATION_SD, Number(maturity.sd_months, codes.MONTH)),
            Item(PROPERTY, codes.REFERENCE_AUTHORITY, result.sd_curve.table_name),
            *at_least,
        ]
        yield Item(CONTAINS, codes.SD_SCORE, Number(maturity.sd_score, codes.NO_UNITS), about)
    if height := result.adult_height:
        about = [Item(MODIFIER, codes.METHOD, codes.BAYLEY_PINNEAU)]
        if height.error_cm is not None:
            about.append(Item(PROPERTY, codes.UNCERTAINTY, Number(height.error_cm, codes.CM)))
        yield Item(CONTAINS, codes.ADULT_HEIGHT, Number(height.cm, codes.CM), about)
        yield Item(CONTAINS, codes.HEIGHT, Number(height.from_height_cm, codes.CM))
    if result.earlier and (pace := result.earlier[-1].change_per_year) is not None:
        yield Item(CONTAINS, codes.PACE, Number(pace, codes.NO_UNITS))


def _about_bone_age(result: Result) -> Iterator[Item]:
    assert result.scale is not None
    yield Item(MODIFIER, codes.METHOD, codes.METHODS[result.scale])
    if not (estimate := result.estimate):
        return
    months, (low, high) = estimate.bone_age_months, estimate.interval_months
    yield Item(PROPERTY, codes.DOWN_TO_LOWER_BOUND, Number(round(months - low, 1), codes.MONTH))
    if estimate.mature:
        yield Item(PROPERTY, codes.COMMENT, "At or above this age")
    else:
        yield Item(PROPERTY, codes.UP_TO_UPPER_BOUND, Number(round(high - months, 1), codes.MONTH))
    yield Item(MODIFIER, codes.ALGORITHM_NAME, MANUFACTURER)
    yield Item(MODIFIER, codes.ALGORITHM_VERSION, estimate.model_id)


def _evaluations(result: Result) -> Iterator[Item]:
    yield Item(CONTAINS, codes.IMPRESSION, wording.dictation(result))
    for then in result.earlier:
        yield Item(CONTAINS, codes.EARLIER, wording.earlier(then))
    # The impression has the cautions already.
    for line in (
        *wording.changes(result),
        *wording.omissions(result),
        *wording.conventions(result),
        wording.DISCLAIMER,
    ):
        yield Item(CONTAINS, codes.COMMENT, line)
