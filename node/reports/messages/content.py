"""What an HL7 message and a FHIR report both say: a result's figures, coded as in the SR."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from boneage.node.clinic.result import Result
from boneage.node.reports import wording
from boneage.node.reports.sr import codes
from boneage.node.reports.sr.codes import PRIVATE_SCHEME, Code

INTERVAL_LOW = Code("INTERVAL-LOW", PRIVATE_SCHEME, "Lower end of the model's 90% interval")
INTERVAL_HIGH = Code("INTERVAL-HIGH", PRIVATE_SCHEME, "Upper end of the model's 90% interval")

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


def remarks(result: Result) -> list[str]:
    """The notes that the dictation does not already hold."""
    return [line for line in wording.notes(result) if line not in wording.dictation(result)]


def figures(result: Result) -> Iterator[Figure]:
    if result.bone_age_months is None:
        return
    assert result.scale is not None
    bound: Bound = ">=" if result.mature else None
    method = codes.METHODS[result.scale]
    yield Figure(codes.BONE_AGE, result.bone_age_months, codes.MONTH, bound, method, tuple(_interval(result)))
    if result.standard:
        yield Figure(codes.STANDARD, result.standard.months, codes.MONTH, bound)
    if result.age_months is not None:
        yield Figure(codes.SUBJECT_AGE, result.age_months, codes.MONTH)
    if result.difference_months is not None:
        yield Figure(codes.DIFFERENCE, result.difference_months, codes.MONTH, bound)
    if maturity := result.maturity:
        spread = Figure(codes.POPULATION_SD, maturity.sd_months, codes.MONTH)
        yield Figure(codes.SD_SCORE, maturity.sd_score, codes.NO_UNITS, bound, parts=(spread,))
        yield Figure(codes.NORMALITY, codes.VERDICTS[maturity.verdict])
    if height := result.adult_height:
        # As an observation of its own, a height of unknown date would land on the child's growth chart.
        used = Figure(codes.HEIGHT, height.from_height_cm, codes.CM)
        yield Figure(codes.ADULT_HEIGHT, height.cm, codes.CM, method=codes.BAYLEY_PINNEAU, parts=(used,))
    if result.earlier and (pace := result.earlier[-1].change_per_year) is not None:
        yield Figure(codes.PACE, pace, codes.NO_UNITS)


def _interval(result: Result) -> Iterator[Figure]:
    if result.interval_months:
        low, high = result.interval_months
        yield Figure(INTERVAL_LOW, low, codes.MONTH)
        if not result.mature:
            yield Figure(INTERVAL_HIGH, high, codes.MONTH)
