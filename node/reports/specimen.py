"""A made-up result with most of a report's parts. It is never stored or sent."""

from datetime import date

from boneage.inference.assessment import Assessment, Scale
from boneage.inference.radiograph import Sex
from boneage.inference.regions import Box, Regions
from boneage.node.clinic.header import SourceHeader
from boneage.node.clinic.result import Result


def specimen() -> Result:
    child = {"birth_date": date(2010, 1, 1), "study_date": date(2020, 1, 1), "height_cm": 140.0, "modality": "CR"}
    header = SourceHeader.without_dicom(100, 100).model_copy(update=child)
    regions = Regions(Box(10, 10, 90, 90), Box(35, 70, 65, 90), Box(45, 10, 55, 45))
    return Result.compose(header, Assessment(120, (108, 132), Sex.MALE, regions, "specimen", Scale.GREULICH_PYLE))
