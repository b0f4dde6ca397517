"""What an HL7 message and a FHIR report both say: a result's figures, with the codes of the SR."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from boneage.inference.regions import Region
from boneage.node.clinic.result import Result
from boneage.node.reports import wording
from boneage.node.reports.sr import codes
from boneage.node.reports.sr.codes import PRIVATE_SCHEME, Code

INTERVAL_LOW = Code("INTERVAL-LOW", PRIVATE_SCHEME, "Lower end of the model's 90% interval")
INTERVAL_HIGH = Code("INTERVAL-HIGH", PRIVATE_SCHEME, "Upper end of the model's 90% interval")
# The SR tells these apart by their place in its tree. In a list of observations, the code alone must.
HEIGHT_CENTILE = Code("HEIGHT-CENTILE", PRIVATE_SCHEME, "Height centile")
REGION_AGES = {
    region: Code(f"AGE-{region.upper().replace('_', '-')}", PRIVATE_SCHEME, f"Skeletal age of the {region.label}")
    for region in Region
}

Bound = Literal[">=", "<="] | None


@dataclass(frozen=True)
class Figure:
    code: Code
    value: float | Code
    unit: Code | None = None
    bound: Bound = None
    """Where the true value is only known to lie on one side of `value`."""
    method: Code | None = None
    parts: tuple["Figure", ...] = ()
    """Figures that mean something only beside this one."""


def report_key(result: Result) -> uuid.UUID:
    """The same for every replacement of a study's result. It leaves out the issuer, which a PACS may add later."""
    return uuid.uuid5(uuid.NAMESPACE_OID, f"{result.header.study_uid} {result.header.patient_id}")


def has_unknown_encoding(result: Result) -> bool:
    """The header's texts then stand for the bytes that came, and not for the characters that were meant."""
    verbatim = result.header.verbatim_in_force
    return bool(verbatim and not verbatim.legible)


def remarks(result: Result) -> list[str]:
    """The notes that the dictation does not already hold."""
    dictation = wording.dictation(result)
    return [line for line in wording.notes(result) if line not in dictation]


def figures(result: Result) -> Iterator[Figure]:
    """Six at most: some FHIR servers take no more than eight conditional updates in a transaction."""
    if result.bone_age_months is None:
        return
    assert result.scale is not None
    bound: Bound = ">=" if result.mature else "<=" if result.at_or_below else None
    parts = tuple(_beside_bone_age(result, bound))
    yield Figure(codes.BONE_AGE, result.bone_age_months, codes.MONTH, bound, codes.METHODS[result.scale], parts)
    if result.sd_score is not None and result.maturity:
        spread = Figure(codes.POPULATION_SD, result.maturity.sd_months, codes.MONTH)
        yield Figure(codes.SD_SCORE, result.sd_score, codes.NO_UNITS, bound, parts=(spread,))
    if result.verdict:
        yield Figure(codes.NORMALITY, codes.VERDICTS[result.verdict])
    yield from _heights(result)


def _beside_bone_age(result: Result, bound: Bound) -> Iterator[Figure]:
    if result.interval_months:
        low, high = result.interval_months
        yield Figure(INTERVAL_LOW, low, codes.MONTH)
        if not result.mature:
            yield Figure(INTERVAL_HIGH, high, codes.MONTH)
    if result.standard:
        yield Figure(codes.STANDARD, result.standard.months, codes.MONTH, bound)
    if result.age_months is not None:
        yield Figure(codes.SUBJECT_AGE, result.age_months, codes.MONTH)
    if result.difference_months is not None:
        yield Figure(codes.DIFFERENCE, result.difference_months, codes.MONTH, bound)
    for age in result.region_ages:
        yield Figure(REGION_AGES[age.region], age.months, codes.MONTH, ">=" if age.at_or_above else None)
    if result.pace is not None:
        yield Figure(codes.PACE, result.pace, codes.NO_UNITS)


def _heights(result: Result) -> Iterator[Figure]:
    # As an observation of its own, a height of unknown date would land on the child's growth chart.
    used = (Figure(codes.HEIGHT, result.height_cm, codes.CM),) if result.height_cm else ()
    if adult := result.adult_height:
        ends = zip((codes.ADULT_HEIGHT_LOW, codes.ADULT_HEIGHT_HIGH), adult.range_cm or (), strict=False)
        parts = (*(Figure(code, cm, codes.CM) for code, cm in ends), *used)
        yield Figure(codes.ADULT_HEIGHT, adult.cm, codes.CM, method=codes.BAYLEY_PINNEAU, parts=parts)
    if (height := result.height) and height.sd_score is not None and height.centile is not None:
        centile = Figure(HEIGHT_CENTILE, height.centile, codes.PER_CENT)
        yield Figure(codes.HEIGHT_SD_SCORE, height.sd_score, codes.NO_UNITS, parts=(centile, *used))
    if result.target_height_cm:
        yield Figure(codes.TARGET_HEIGHT, result.target_height_cm, codes.CM)
