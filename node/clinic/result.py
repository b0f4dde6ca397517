"""The one value from which every form of a report is written."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from pydicom.uid import generate_uid

from boneage.inference.assessment import Assessment, Scale
from boneage.inference.growth import adult_height, maturity
from boneage.inference.growth.adult_height import AdultHeight
from boneage.inference.growth.maturity import Maturity
from boneage.inference.growth.omission import Omission
from boneage.inference.growth.sd_table import SdCurve, SdTable, brush_table
from boneage.inference.growth.standards import Standard, nearest_standard
from boneage.inference.radiograph import Sex
from boneage.inference.refusal import Outcome, Reason, Refusal
from boneage.inference.regions import Box, Regions
from boneage.node.clinic.age import chronological_age, months_between
from boneage.node.clinic.amendment import Amendment, AmendmentError, Facts, now
from boneage.node.clinic.child import Patient
from boneage.node.clinic.header import SourceHeader
from boneage.node.clinic.trend import SHORTEST_SPAN_MONTHS, Earlier

__all__ = ["Amendment", "AmendmentError", "Predecessor", "Result"]


def _new_uid() -> str:
    return str(generate_uid(prefix=None))


class Predecessor(BaseModel):
    model_config = ConfigDict(frozen=True)

    uid: str
    issued_at: AwareDatetime
    bone_age_months: float | None
    mature: bool = False


class Signature(BaseModel):
    model_config = ConfigDict(frozen=True)

    reader: str
    full_name: str = Field(min_length=1)
    organization: str = ""
    at: AwareDatetime = Field(default_factory=now)


class Result(BaseModel):
    """Holds every figure as it was issued, so that a form written later says the same."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    uid: str = Field(default_factory=_new_uid)
    issued_at: AwareDatetime = Field(default_factory=now)
    header: SourceHeader
    assessment: Assessment | None = None
    refusal: Refusal | None = None
    amendments: tuple[Amendment, ...] = ()
    replaces: Predecessor | None = None
    also_replaces: tuple[str, ...] = ()
    """UIDs of older results, for destinations that never got `replaces`."""
    signature: Signature | None = None
    other_images_months: tuple[float, ...] = ()
    """The ages of the study's other images, where they differ from this one's by over a year."""

    sex: Sex | None = None
    birth_date: date | None = None
    bone_age_months: float | None = None
    """The reader's where there is one, else the model's."""
    read_by: str | None = None
    scale: Scale | None = None
    age_months: float | None = None
    standard: Standard | None = None
    sd_curve: SdCurve | None = None
    maturity: Maturity | None = None
    adult_height: AdultHeight | None = None
    height_entered: bool = False
    earlier: tuple[Earlier, ...] = ()
    """Oldest first."""
    omissions: tuple[Omission, ...] = ()

    @classmethod
    def compose(
        cls,
        header: SourceHeader,
        finding: Assessment | Refusal,
        earlier: Iterable["Result"] = (),
        replaces: "Result | None" = None,
        amendments: Iterable[Amendment] = (),
        sd_table: SdTable | None = None,
    ) -> Self:
        """`earlier` may hold any results that still stand: those of this child are picked from it."""
        amendments = tuple(amendments)
        assessment = _rounded(finding) if isinstance(finding, Assessment) else None
        stated_sex = Sex(header.sex) if header.sex in ("F", "M") else None
        facts = Facts(stated_sex or (assessment.sex if assessment else None), header.birth_date).after(amendments)
        result = cls(
            header=header,
            assessment=assessment,
            refusal=finding if isinstance(finding, Refusal) else None,
            amendments=amendments,
            replaces=replaces._as_predecessor() if replaces and replaces._filed_with(header) else None,
            sex=facts.sex,
            birth_date=facts.birth_date,
            height_entered=facts.entered_height_cm is not None,
            **_bone_age(assessment, facts),
        )
        if result.bone_age_months is None:
            return result
        result = result._with(age_months=chronological_age(header, facts.birth_date))
        result = result._compared(sd_table or brush_table(), facts.entered_height_cm or header.height_cm)
        return result.with_history(earlier)

    def amended(
        self,
        amendment: Amendment,
        finding: Assessment | Refusal | None = None,
        earlier: Iterable["Result"] = (),
        sd_table: SdTable | None = None,
    ) -> Self:
        """The result that replaces this one. A new sex needs a new `finding`, or the reader's own age."""
        if amendment.birth_date and self.header.taken_on and amendment.birth_date > self.header.taken_on:
            raise AmendmentError("The birth date is after the study date.")
        amendments = (*self.amendments, amendment)
        replacement = self.compose(self.header, finding or self.finding, earlier, self, amendments, sd_table)
        for_want_of_sex = self.refusal and self.refusal.reason in (Reason.UNKNOWN_SEX, Reason.CONTRADICTED_SEX)
        if amendment.sex and for_want_of_sex and finding is None and replacement.bone_age_months is None:
            raise _needs_the_image()
        return replacement

    @classmethod
    def withdrawal(cls, header: SourceHeader, why: str) -> Self:
        """A replacement with no figures. `why` is a sentence for the report."""
        return cls.compose(header, Refusal(Outcome.REFUSED, Reason.WITHDRAWN, why))

    def signed(self, signature: Signature) -> Self:
        """The same figures as a new report."""
        return self.model_copy(update={"uid": _new_uid(), "issued_at": signature.at, "signature": signature})

    def replacing(self, predecessors: Sequence["Result"]) -> Self:
        """`predecessors` are the reports that destinations hold, oldest first."""
        last = predecessors[-1]._as_predecessor() if predecessors else None
        if last and self.withdrawn:
            last = last.model_copy(update={"bone_age_months": None, "mature": False})
        older = tuple(each.uid for each in predecessors[:-1])
        return self.model_copy(update={"replaces": last, "also_replaces": older})

    def with_history(self, results: Iterable["Result"]) -> Self:
        """With the child's earlier results as they stand now."""
        return self.model_copy(update={"earlier": self._history(results)})

    @property
    def predecessor_uids(self) -> tuple[str, ...]:
        return (self.replaces.uid, *self.also_replaces) if self.replaces else ()

    @property
    def withdrawn(self) -> bool:
        return bool(self.refusal and self.refusal.reason == "withdrawn")

    @property
    def finding(self) -> Assessment | Refusal:
        finding = self.assessment or self.refusal
        assert finding is not None
        return finding

    @property
    def outcome(self) -> Outcome:
        return Outcome.ASSESSED if self.bone_age_months is not None else self.finding.outcome

    @property
    def estimate(self) -> Assessment | None:
        """The model's assessment, where that is the bone age reported."""
        return None if self.read_by else self.assessment

    @property
    def interval_months(self) -> tuple[float, float] | None:
        return self.estimate.interval_months if self.estimate else None

    @property
    def mature(self) -> bool:
        return bool(self.estimate and self.estimate.mature)

    @property
    def difference_months(self) -> float | None:
        if self.bone_age_months is None or self.age_months is None:
            return None
        if self.mature and self.age_months > self.bone_age_months:
            return None  # An adult is not behind for having outlived the scale.
        return round(self.bone_age_months - self.age_months, 1)

    @property
    def patient(self) -> Patient:
        return Patient(self.header.patient_id, self.header.authority, self.birth_date, self.sex)

    def _filed_with(self, header: SourceHeader) -> bool:
        ours, theirs = ((each.authority, each.patient_id, each.study_uid) for each in (self.header, header))
        return ours == theirs

    def _as_predecessor(self) -> Predecessor:
        return Predecessor(
            uid=self.uid, issued_at=self.issued_at, bone_age_months=self.bone_age_months, mature=self.mature
        )

    def _with(self, **figures: object) -> Self:
        omissions = tuple(figure for figure in figures.values() if isinstance(figure, Omission))
        given = {name: figure for name, figure in figures.items() if not isinstance(figure, Omission)}
        return self.model_copy(update=given | {"omissions": self.omissions + omissions})

    def _compared(self, sd_table: SdTable, height_cm: float | None) -> Self:
        """With the figures that rest on the Greulich-Pyle atlas."""
        bone_age, age, sex = self.bone_age_months, self.age_months, self.sex
        assert bone_age is not None
        if self.scale is not Scale.GREULICH_PYLE or sex is None:
            reason = f"the tables do not hold for {self.scale} ages" if sex else "the sex is unknown"
            return self._with(standard=Omission("Atlas standard, SD score and adult height", reason))
        result = self._with(standard=nearest_standard(sex, bone_age))
        if age is None:
            return result._with(maturity=Omission("SD score and adult height", "they need the chronological age"))
        height: AdultHeight | Omission
        if self.mature:
            height = Omission(adult_height.FIGURE, "the skeleton is mature")
        elif height_cm is None:
            height = Omission(adult_height.FIGURE, "no height is recorded")
        else:
            height = adult_height.predict_adult_height(sex, age, bone_age, height_cm)
        curve = sd_table.curves[sex]
        judged = maturity.judge_maturity(curve, age, bone_age, self.interval_months, self.mature)
        return result._with(sd_curve=curve, maturity=judged, adult_height=height)

    def _history(self, results: Iterable["Result"]) -> tuple[Earlier, ...]:
        today, bone_age = self.header.taken_on, self.bone_age_months
        if today is None or bone_age is None or self.age_months is None:
            return ()
        by_study = {}
        # A study counts once: by a reader's age if it has one, else by its latest.
        for other in sorted(results, key=lambda each: (each.read_by is not None, each.issued_at)):
            then = other.header.taken_on
            if (
                not self.patient.is_same_child(other.patient)
                or other.scale != self.scale
                or other.header.study_uid == self.header.study_uid
            ):
                continue
            if then is None or then >= today or other.bone_age_months is None or other.age_months is None:
                continue
            span = months_between(then, today)
            telling = span >= SHORTEST_SPAN_MONTHS and not self.mature and not other.mature
            by_study[other.header.study_uid] = Earlier(
                taken_on=then,
                age_months=other.age_months,
                bone_age_months=other.bone_age_months,
                mature=other.mature,
                model_id=other.estimate.model_id if other.estimate else None,
                change_per_year=round((bone_age - other.bone_age_months) / span, 2) if telling else None,
            )
        return tuple(sorted(by_study.values(), key=lambda each: each.taken_on))


def _bone_age(assessment: Assessment | None, facts: Facts) -> dict[str, Any]:
    if (reading := facts.reading) and reading.bone_age_months is not None:
        scale = assessment.scale if assessment else reading.scale
        return {"bone_age_months": round(reading.bone_age_months, 1), "read_by": reading.reader, "scale": scale}
    if assessment is None:
        return {}
    if assessment.sex != facts.sex:
        raise _needs_the_image()
    return {"bone_age_months": assessment.bone_age_months, "scale": assessment.scale}


def _needs_the_image() -> AmendmentError:
    return AmendmentError(
        "The bone age depends on the sex, and the image is not at hand to assess again. "
        "Enter your own bone age with the sex, or send the image again."
    )


def _rounded(assessment: Assessment) -> Assessment:
    """Plain floats of a few digits: a Decimal String holds 16 characters, and never NaN."""
    months, low, high = (round(float(each), 1) for each in (assessment.bone_age_months, *assessment.interval_months))
    boxes = [Box(*(round(float(edge), 1) for edge in box)) for box in assessment.regions.boxes]
    distribution = tuple(round(float(weight), 4) for weight in assessment.distribution)
    if not math.isfinite(months + low + high + sum(map(sum, boxes)) + sum(distribution)):
        raise ValueError("The assessment holds a value that is not a number")
    return replace(
        assessment,
        bone_age_months=months,
        interval_months=(low, high),
        regions=Regions(*boxes),
        distribution=distribution,
        features=(),
    )
