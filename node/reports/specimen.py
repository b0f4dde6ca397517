"""Made-up results with most of a report's parts. They are never stored or sent."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

from boneage.inference.assessment import Assessment, RegionAge, Scale
from boneage.inference.radiograph import Sex
from boneage.inference.refusal import Outcome, Reason, Refusal
from boneage.inference.regions import Box, Region, Regions
from boneage.node.clinic.amendment import Amendment
from boneage.node.clinic.header import SourceHeader
from boneage.node.clinic.options import ReportOptions
from boneage.node.clinic.result import Result
from boneage.node.errors import NodeError
from boneage.node.reports.wording import paragraph

_ASSESSMENT = Assessment(
    120,
    (108, 132),
    Sex.MALE,
    Regions(Box(10, 10, 90, 90), Box(35, 70, 65, 90), Box(45, 10, 55, 45)),
    "specimen",
    Scale.GREULICH_PYLE,
    region_ages=tuple(RegionAge(region, 120, ((35, 70), (65, 70), (65, 90), (35, 90))) for region in Region),
)


def specimen(options: ReportOptions | None = None) -> Result:
    return Result.compose(_header(), _ASSESSMENT, options=options)


def prove_template(options: ReportOptions) -> None:
    """Fill the site's template for each kind of report, so that a fault shows before a child's report meets it."""
    if options.template is None:
        return
    for kind, result in _kinds(options):
        try:
            paragraph.fill(options.template, result)
        except Exception as error:
            line = f", line {error.lineno}" if hasattr(error, "lineno") else f", for {kind}"
            raise NodeError(f"reports.template{line}: {error}") from None


def _kinds(options: ReportOptions) -> Iterator[tuple[str, Result]]:
    def composed(header: SourceHeader, **changes: object) -> Result:
        return Result.compose(header, replace(_ASSESSMENT, **changes), options=options)  # type: ignore[arg-type]

    yield "an ordinary report", specimen(options)
    yield "a report with no birth date", composed(_header(birth_date=None))
    yield "a report with no height", composed(_header(height_cm=None))
    yield "a delayed hand with no SD score", composed(_header(birth_date=date(2002, 1, 1)))
    grown, infant = _header(birth_date=date(2000, 1, 1)), _header(birth_date=date(2019, 6, 1), height_cm=68.0)
    yield "a mature hand", composed(grown, bone_age_months=210, interval_months=(200, 228), mature=True)
    yield "an infant", composed(infant, bone_age_months=18, interval_months=(0, 18), at_or_below=True)
    earlier = [composed(_header(study_date=date(2019, 1, 1), height_cm=134.0), bone_age_months=110)]
    read = [Amendment(reader="reader", bone_age_months=126, mother_height_cm=165, father_height_cm=178)]
    yield "a reader's age", Result.compose(_header(), _ASSESSMENT, earlier, amendments=read, options=options)
    yield "a refusal", Result.compose(_header(), Refusal(Outcome.REFUSED, Reason.NO_HAND, "No hand."), options=options)
    yield "a withdrawal", Result.withdrawal(_header(), "It was of another patient.", options)


def _header(**changes: object) -> SourceHeader:
    child = {"patient_id": "specimen", "birth_date": date(2010, 1, 1), "study_date": date(2020, 1, 1)}
    return SourceHeader.without_dicom(100, 100).model_copy(
        update=child | {"height_cm": 140.0, "modality": "CR"} | changes
    )
