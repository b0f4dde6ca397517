"""The one value from which every form of a report is written."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from boneage.inference.assessment import Assessment, RegionAge, Scale
from boneage.inference.growth.adult_height import AdultHeight
from boneage.inference.growth.maturity import SCALE_END_MONTHS, BoneAge, Maturity, Verdict, judge_maturity
from boneage.inference.growth.omission import Omission
from boneage.inference.growth.sd_table import SdCurve
from boneage.inference.growth.standards import Standard, nearest_standard, standards
from boneage.inference.growth.stature import Height, target_height
from boneage.inference.radiograph import Sex
from boneage.inference.refusal import Outcome, Reason, Refusal
from boneage.inference.regions import Box, Regions
from boneage.node.clinic import heights, trend
from boneage.node.clinic.age import chronological_age
from boneage.node.clinic.amendment import NO_IMAGE_FOR_SEX, Amendment, AmendmentError, Facts, now
from boneage.node.clinic.child import Patient
from boneage.node.clinic.header import SourceHeader, new_uid
from boneage.node.clinic.options import ReportOptions
from boneage.node.clinic.trend import Earlier

__all__ = ["Amendment", "AmendmentError", "Predecessor", "Result"]


class Predecessor(BaseModel):
    model_config = ConfigDict(frozen=True)

    uid: str
    issued_at: AwareDatetime
    bone_age_months: float | None
    mature: bool = False
    at_or_below: bool = False
    withdrawn: bool = False
    void: bool = False
    """It was withdrawn, or its image has left the study and may be another child's."""
    changed_details: tuple[str, ...] = ()
    """The names of the header's details that have been corrected since."""
    other_image: bool = False
    quoted_stale_age: bool = False


class Signature(BaseModel):
    model_config = ConfigDict(frozen=True)

    reader: str
    full_name: str = Field(min_length=1)
    organization: str = ""
    at: AwareDatetime = Field(default_factory=now)


class Result(BaseModel):
    """Holds every figure as it was issued, so that a form written later says the same."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    uid: str = Field(default_factory=new_uid)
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
    trial: bool = False
    """Of a file that somebody tried in the console. It is no patient's report."""
    template: str | None = None
    """The site's dictation template as it was at issue, so that a later edit changes no report."""
    gives_adult_height: bool = True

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
    height: Height | None = None
    """The height that was used, with its SD score."""
    height_entered: bool = False
    height_unchanged_since: date | None = None
    """An earlier study with the same height in its header."""
    adult_height: AdultHeight | None = None
    mother_height_cm: float | None = None
    father_height_cm: float | None = None
    earlier: tuple[Earlier, ...] = ()
    """Oldest first."""
    omissions: tuple[Omission, ...] = ()

    @classmethod
    def compose(
        cls,
        header: SourceHeader,
        finding: Assessment | Refusal,
        earlier: Iterable["Result"] = (),
        *,
        amendments: Iterable[Amendment] = (),
        options: ReportOptions | None = None,
        trial: bool = False,
        other_images_months: Iterable[float] = (),
    ) -> Self:
        """`earlier` may hold any results that still stand: those of this child are picked from it."""
        amendments, options = tuple(amendments), options or ReportOptions()
        assessment = _rounded(finding) if isinstance(finding, Assessment) else None
        stated_sex = Sex(header.sex) if header.sex in ("F", "M") else None
        facts = Facts(stated_sex or (assessment.sex if assessment else None), header.birth_date).after(amendments)
        result = cls(
            header=header,
            assessment=assessment,
            refusal=finding if isinstance(finding, Refusal) else None,
            amendments=amendments,
            trial=trial,
            other_images_months=tuple(map(_tenth, other_images_months)),
            template=options.template,
            gives_adult_height=options.adult_height,
            sex=facts.sex,
            birth_date=facts.birth_date,
            height_entered=facts.entered_height_cm is not None,
            **_bone_age(assessment, facts),
        )
        if result.bone_age_months is None:
            return result
        others = trend.other_studies(result, earlier)
        parents = heights.parents_heights([*others, result])
        result = result._with(age_months=chronological_age(header, facts.birth_date), **parents)
        if result.sex and result.age_months is not None:
            result = result._with(height=heights.usable_height(result, others))
        return result._compared(options).with_history(others)

    @classmethod
    def withdrawal(cls, header: SourceHeader, why: str, options: ReportOptions | None = None) -> Self:
        """A replacement with no figures. `why` is a sentence for the report."""
        return cls.compose(header, Refusal(Outcome.REFUSED, Reason.WITHDRAWN, why), options=options)

    def reissued(self) -> Self:
        """The same figures as a new, unsigned report."""
        return self.model_copy(update={"uid": new_uid(), "issued_at": now(), "signature": None})

    def signed(self, signature: Signature) -> Self:
        """The same figures as a new, signed report."""
        return self.reissued().model_copy(update={"issued_at": signature.at, "signature": signature})

    def replacing(self, predecessors: Sequence["Result"], void_uids: Collection[str] = ()) -> Self:
        """`predecessors` are the reports that destinations hold, oldest first. A void one's age is not repeated."""
        last = predecessors[-1]._as_predecessor_of(self) if predecessors else None
        if last and (self.withdrawn or (last.uid in void_uids and not last.withdrawn)):
            last = Predecessor(uid=last.uid, issued_at=last.issued_at, bone_age_months=None, void=True)
        older = tuple(each.uid for each in predecessors[:-1])
        return self.model_copy(update={"replaces": last, "also_replaces": older})

    def with_history(self, results: Iterable["Result"]) -> Self:
        """With the child's earlier results as they stand now."""
        others = trend.other_studies(self, results)
        return self._with(
            earlier=trend.history(self, others), height_unchanged_since=heights.unchanged_since(self, others)
        )

    @property
    def predecessor_uids(self) -> tuple[str, ...]:
        return (self.replaces.uid, *self.also_replaces) if self.replaces else ()

    @property
    def withdrawn(self) -> bool:
        return bool(self.refusal and self.refusal.reason is Reason.WITHDRAWN)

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
    def at_or_below(self) -> bool:
        return bool(self.estimate and self.estimate.at_or_below)

    @property
    def skeleton_mature(self) -> bool:
        """By the model, or by a reader who gave the atlas's last standard."""
        if self.read_by and self.sex and self.standard and self.bone_age_months is not None:
            return self.bone_age_months >= standards(self.sex)[-1].months
        return self.mature

    @property
    def region_ages(self) -> tuple[RegionAge, ...]:
        return self.estimate.region_ages if self.estimate else ()

    @property
    def sd_score(self) -> float | None:
        return self.maturity.sd_score if self.maturity else None

    @property
    def verdict(self) -> Verdict | None:
        return self.maturity.verdict if self.maturity else None

    @property
    def implausible(self) -> bool:
        """The bone age is so far from the child's age that the facts should be checked."""
        return bool(self.maturity and self.maturity.implausible)

    @property
    def height_cm(self) -> float | None:
        """The height that was used. Results of release 0.1 have it only in their prediction."""
        return self.height.cm if self.height else self.adult_height.from_height_cm if self.adult_height else None

    @property
    def entered_height_cm(self) -> float | None:
        return Facts(None, None).after(self.amendments).entered_height_cm

    @property
    def adult_height_cm(self) -> float | None:
        return self.adult_height.cm if self.adult_height else None

    @property
    def adult_height_range_cm(self) -> tuple[float, float] | None:
        return self.adult_height.range_cm if self.adult_height else None

    @property
    def target_height_cm(self) -> float | None:
        if self.sex and self.mother_height_cm and self.father_height_cm:
            return target_height(self.sex, self.mother_height_cm, self.father_height_cm)
        return None

    @property
    def paced_from(self) -> Earlier | None:
        """The latest earlier result that is old enough to give a pace."""
        return next((then for then in reversed(self.earlier) if then.change_per_year is not None), None)

    @property
    def pace(self) -> float | None:
        """The bone age gained since `paced_from`, divided by the time that has passed."""
        return self.paced_from.change_per_year if self.paced_from else None

    @property
    def difference_months(self) -> float | None:
        if self.bone_age_months is None or self.age_months is None:
            return None
        if self.skeleton_mature and self.age_months > self.bone_age_months:
            return None  # An adult is not behind for having outlived the scale,
        if self.at_or_below and self.age_months < self.bone_age_months:
            return None  # nor a baby ahead for being younger than its start.
        return round(self.bone_age_months - self.age_months, 1)

    @property
    def patient(self) -> Patient:
        return Patient(self.header.patient_id, self.header.authority, self.birth_date, self.sex)

    def _as_predecessor_of(self, new: "Result") -> Predecessor:
        before, after = self.header.details, new.header.details
        changed = tuple(name for name in before if before[name] != after[name])
        quoted, standing = (
            {(then.taken_on, then.bone_age_months) for then in each.earlier if not then.entered_by}
            for each in (self, new)
        )
        return Predecessor(
            uid=self.uid,
            issued_at=self.issued_at,
            bone_age_months=self.bone_age_months,
            mature=self.mature,
            at_or_below=self.at_or_below,
            withdrawn=self.withdrawn,
            changed_details=changed,
            # A corrected copy may come under a new UID too.
            other_image=not changed and self.header.sop_instance_uid != new.header.sop_instance_uid,
            quoted_stale_age=not changed and self.amendments == new.amendments and not quoted <= standing,
        )

    def _with(self, **figures: object) -> Self:
        omissions = tuple(figure for figure in figures.values() if isinstance(figure, Omission))
        given = {name: figure for name, figure in figures.items() if not isinstance(figure, Omission)}
        return self.model_copy(update=given | {"omissions": self.omissions + omissions})

    def _compared(self, options: ReportOptions) -> Self:
        """With the figures that rest on the Greulich-Pyle atlas."""
        months, age, sex = self.bone_age_months, self.age_months, self.sex
        assert months is not None
        figures = "SD score" + " and adult height" * self.gives_adult_height
        if sex is None:
            return self._with(standard=Omission(f"Atlas standard, {figures}", "the sex is unknown", "no_sex"))
        if self.scale is not Scale.GREULICH_PYLE:
            reason = f"the tables do not hold for {self.scale} ages"
            return self._with(standard=Omission(f"Atlas standard, {figures}", reason, "other_scale"))
        result = self._with(standard=nearest_standard(sex, months))
        if age is None:
            return result._with(maturity=Omission(figures, "there is no chronological age", "no_age"))
        below_range = bool(self.estimate and self.estimate.below_validated_range)
        bone_age = BoneAge(months, self.interval_months, result.skeleton_mature, self.at_or_below, below_range)
        scale_end = (self.assessment.scale_end_months if self.assessment else None) or SCALE_END_MONTHS[sex]
        curve = options.sd_table.curves[sex]
        maturity, no_score = judge_maturity(curve, age, bone_age, scale_end)
        if maturity and not options.verdict:
            maturity = replace(maturity, verdict=None)
        result = result._with(maturity=no_score)._with(sd_curve=curve, maturity=maturity)
        return result._with(adult_height=heights.prediction(result))


def _bone_age(assessment: Assessment | None, facts: Facts) -> dict[str, Any]:
    if (reading := facts.reading) and reading.bone_age_months is not None:
        scale = assessment.scale if assessment else reading.scale
        return {"bone_age_months": round(reading.bone_age_months, 1), "read_by": reading.reader, "scale": scale}
    if assessment is None:
        return {}
    if assessment.sex != facts.sex:
        raise AmendmentError(NO_IMAGE_FOR_SEX)
    return {"bone_age_months": assessment.bone_age_months, "scale": assessment.scale}


def _rounded(assessment: Assessment) -> Assessment:
    """Plain floats of a few digits: a Decimal String holds 16 characters, and never NaN."""
    months, low, high = map(_tenth, (assessment.bone_age_months, *assessment.interval_months))
    boxes = [Box(*map(_tenth, box)) for box in assessment.regions.boxes]
    region_ages = tuple(
        replace(age, months=_tenth(age.months), outline=tuple((_tenth(x), _tenth(y)) for x, y in age.outline))
        for age in assessment.region_ages
    )
    if not math.isfinite(months + low + high + sum(map(sum, boxes)) + sum(age.months for age in region_ages)):
        raise ValueError("The assessment holds a value that is not a number")
    return replace(
        assessment,
        bone_age_months=months,
        interval_months=(low, high),
        regions=Regions(*boxes),
        region_ages=region_ages,
        other_hands_months=tuple(map(_tenth, assessment.other_hands_months)),
        distribution=(),
        features=(),
    )


def _tenth(value: float) -> float:
    return round(float(value), 1)
