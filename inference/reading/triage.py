"""What a header alone says: that an image is not for us, or that somebody is waiting for its bone age."""

import re
from collections.abc import Iterable

from pydicom import Dataset

from boneage.inference.reading import syntaxes, vocabulary
from boneage.inference.reading.attributes import code, items, text
from boneage.inference.reading.policy import DEFAULT_POLICY, MANUFACTURER, Policy
from boneage.inference.reading.vocabulary import plain
from boneage.inference.refusal import Outcome, Reason, Refusal

RADIOGRAPHIC_MODALITIES = {"CR", "DX", "DR", "RG", "XR", "OT", "SC", ""}
_SCANNED = {"DF", "SD", "SI", "DI", "DV"}  # Conversion Type, PS3.3 C.8.6.1
_PREDECESSORS = {"121320", "121330"}  # the same picture before it was compressed
_PROCESSING_EQUIPMENT = "109102"
_SIDE_VIEWS = {"LL", "RL", "LLO", "RLO", "LLD", "RLD"}
_OLDEST_YEARS = 115  # anything older is a placeholder, such as 19000101 for an unidentified patient


def triage(header: Dataset, policy: Policy = DEFAULT_POLICY) -> Refusal | None:
    """The outcome of an image whose pixels need not be read, or None if they must be."""
    sop_class = text(header, "SOPClassUID") or text(getattr(header, "file_meta", Dataset()), "MediaStorageSOPClassUID")
    if text(header, "Manufacturer") == MANUFACTURER:
        return _ignored(Reason.OWN_OBJECT, "This is one of our own results.")
    if sop_class == syntaxes.DX_FOR_PROCESSING or code(header, "PresentationIntentType") == "FOR PROCESSING":
        return _ignored(Reason.FOR_PROCESSING, "This is raw detector data. Send its For Presentation twin.")
    if sop_class not in syntaxes.SOP_CLASSES or code(header, "Modality") not in RADIOGRAPHIC_MODALITIES:
        return _ignored(Reason.NOT_A_RADIOGRAPH, "This is not a radiograph.")
    if _is_annotated(header, sop_class):
        return _ignored(Reason.ANNOTATED, "This is another program's annotated picture. Send the original.")

    if not is_requested(header, policy):
        return _ignored(Reason.NOT_REQUESTED, "The study has no description or code that this site assesses.")
    part, wording, asked = _body_part(header), _wording(header), asks_for_bone_age(header)
    # A body part is often a console's default, so any mention of a hand leaves the matter to the pixels.
    if vocabulary.OTHER_PART.search(part or wording) and not (asked or vocabulary.HAND.search(f"{part} {wording}")):
        return _ignored(Reason.OTHER_BODY_PART, "The header names another part of the body than the hand.")
    if policy.max_age_years < _age_years(header) <= _OLDEST_YEARS and not asked:
        message = f"The patient is over {policy.max_age_years}, and the study does not ask for bone age."
        return _ignored(Reason.ADULT, message)
    if _is_side_view(header):
        outcome = Outcome.REFUSED if is_hand_study(header) else Outcome.IGNORED
        return Refusal(outcome, Reason.WRONG_VIEW, "This is a lateral or oblique view. Send a PA view of the hand.")
    return None


def is_hand_study(header: Dataset) -> bool:
    """The image's own body part outranks the study's description, which may cover a knee as well."""
    part, wording = _body_part(header), _wording(header)
    if vocabulary.HAND.search(part):
        return True
    if vocabulary.OTHER_PART.search(part):
        return False
    return bool(vocabulary.HAND.search(wording)) or asks_for_bone_age(header)


def is_described(header: Dataset) -> bool:
    """Whether the header says anything at all about what was examined."""
    return bool(_body_part(header) or _wording(header))


def _ignored(reason: Reason, message: str) -> Refusal:
    return Refusal(Outcome.IGNORED, reason, message)


def _joined(phrases: Iterable[str]) -> str:
    return " | ".join(filter(None, map(plain, phrases)))


def _body_part(header: Dataset) -> str:
    regions = items(header, "AnatomicRegionSequence")
    return _joined([text(header, "BodyPartExamined"), *(text(region, "CodeMeaning") for region in regions)])


def _orders(header: Dataset) -> list[Dataset]:
    return [header, *items(header, "RequestAttributesSequence")]


def _procedures(header: Dataset) -> list[Dataset]:
    keywords = (
        "ProcedureCodeSequence",
        "RequestedProcedureCodeSequence",
        "PerformedProtocolCodeSequence",
        "ScheduledProtocolCodeSequence",
    )
    return [item for order in _orders(header) for keyword in keywords for item in items(order, keyword)]


def _wording(header: Dataset) -> str:
    keywords = (
        "StudyDescription",
        "SeriesDescription",
        "ProtocolName",
        "RequestedProcedureDescription",
        "PerformedProcedureStepDescription",
        "ScheduledProcedureStepDescription",
    )
    descriptions = [text(order, keyword) for order in _orders(header) for keyword in keywords]
    return _joined([*descriptions, *(text(procedure, "CodeMeaning") for procedure in _procedures(header))])


def _procedure_codes(header: Dataset) -> set[str]:
    return {code(procedure, "CodeValue") for procedure in _procedures(header)}


def asks_for_bone_age(header: Dataset) -> bool:
    reasons = _joined(
        text(order, keyword)
        for order in _orders(header)
        for keyword in ("ReasonForTheRequestedProcedure", "ReasonForStudy")
    )
    in_words = vocabulary.BONE_AGE.search(f"{_wording(header)} | {reasons}")
    return bool(in_words or _procedure_codes(header) & vocabulary.BONE_AGE_CODES)


def is_requested(header: Dataset, policy: Policy) -> bool:
    if not policy.descriptions and not policy.procedure_codes:
        return True
    wording = _wording(header)
    return any(phrase in wording for phrase in map(plain, policy.descriptions) if phrase) or any(
        wanted.strip().upper() in _procedure_codes(header) for wanted in policy.procedure_codes
    )


def _purposes(references: list[Dataset]) -> list[set[str]]:
    return [
        {code(purpose, "CodeValue") for purpose in items(reference, "PurposeOfReferenceCodeSequence")}
        for reference in references
    ]


def _is_annotated(header: Dataset, sop_class: str) -> bool:
    """DERIVED and SECONDARY alone prove nothing: scanned films and compressed copies say the same."""
    maker = _joined(text(header, keyword) for keyword in ("Manufacturer", "ManufacturerModelName", "SeriesDescription"))
    if vocabulary.BONE_AGE_PRODUCT.search(maker):
        return True
    captured, derived = sop_class in syntaxes.SECONDARY_CAPTURES, "DERIVED" in code(header, "ImageType")
    caption = _joined(text(header, keyword) for keyword in ("SeriesDescription", "DerivationDescription", "ImageType"))
    if (captured or derived) and vocabulary.RESULT.search(caption):
        return True
    conversion = code(header, "ConversionType")
    if not captured or conversion in _SCANNED:
        return False
    return (
        conversion in ("SYN", "DRW")
        or (derived and code(header, "BurnedInAnnotation") == "YES")
        or any(not purposes & _PREDECESSORS for purposes in _purposes(items(header, "SourceImageSequence")))
        or any(_PROCESSING_EQUIPMENT in found for found in _purposes(items(header, "ContributingEquipmentSequence")))
    )


def _is_side_view(header: Dataset) -> bool:
    position = code(header, "ViewPosition")
    coded = (text(view, "CodeMeaning") for view in items(header, "ViewCodeSequence"))
    view = _joined([position, *coded]) or plain(text(header, "SeriesDescription"))
    return position in _SIDE_VIEWS or bool(vocabulary.SIDE_VIEW.search(view) and not vocabulary.FRONT_VIEW.search(view))


def _age_years(header: Dataset) -> int:
    """Completed years, or 0 where the header does not say."""
    born, seen = (re.sub(r"[^0-9]", "", text(header, keyword)) for keyword in ("PatientBirthDate", "StudyDate"))
    if all(re.fullmatch(r"(18|19|2\d)\d\d[01]\d[0-3]\d", date) for date in (born, seen)):
        return (int(seen) - int(born)) // 10_000
    stated = re.fullmatch(r"([0-9]{1,3}) ?Y", code(header, "PatientAge"))
    return int(stated[1]) if stated else 0
