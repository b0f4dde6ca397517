"""The report's coded concepts. Standard meanings stay as they are, since some viewers match on them."""

from typing import NamedTuple

from pydicom.sr import coding
from pydicom.sr.codedict import codes

from boneage.inference.assessment import Scale
from boneage.inference.growth.maturity import Verdict
from boneage.inference.radiograph import Sex
from boneage.inference.regions import Region

PRIVATE_SCHEME = "99BONEAGE"


class Code(NamedTuple):
    """A plain tuple, since a report's items are looked up by their codes, and pydicom's hash slowly."""

    value: str
    scheme: str
    meaning: str


def _standard(code: coding.Code) -> Code:
    return Code(code.value, code.scheme_designator, code.meaning)


def _private(value: str, meaning: str) -> Code:
    return Code(value, PRIVATE_SCHEME, meaning)


REPORT = _standard(codes.DCM.ImagingMeasurementReport)
LANGUAGE = _standard(codes.DCM.LanguageOfContentItemAndDescendants)
OBSERVER_TYPE = _standard(codes.DCM.ObserverType)
DEVICE = _standard(codes.DCM.Device)
DEVICE_UID = _standard(codes.DCM.DeviceObserverUID)
DEVICE_NAME = _standard(codes.DCM.DeviceObserverName)
PERSON = _standard(codes.DCM.Person)
PERSON_NAME = _standard(codes.DCM.PersonObserverName)
SUBJECT_CLASS = _standard(codes.DCM.SubjectClass)
PATIENT = _standard(codes.DCM.Patient)
SUBJECT_SEX = _standard(codes.DCM.SubjectSex)
SUBJECT_AGE = _standard(codes.DCM.SubjectAge)
STUDY = _standard(codes.DCM.Study)
PROCEDURE = _standard(codes.DCM.ProcedureReported)
IMAGE_LIBRARY = _standard(codes.DCM.ImageLibrary)
IMAGE_LIBRARY_GROUP = _standard(codes.DCM.ImageLibraryGroup)
SOURCE = _standard(codes.DCM.SourceOfMeasurement)
MEASUREMENTS = _standard(codes.DCM.ImagingMeasurements)
GROUP = _standard(codes.DCM.MeasurementGroup)
TRACKING_ID = _standard(codes.DCM.TrackingIdentifier)
TRACKING_UID = _standard(codes.DCM.TrackingUniqueIdentifier)
FINDING_SITE = _standard(codes.SCT.FindingSite)
IMAGE_REGION = _standard(codes.DCM.ImageRegion)
IMPRESSION = _standard(codes.DCM.Impression)
COMMENT = _standard(codes.DCM.Comment)
METHOD = _standard(codes.SCT.MeasurementMethod)
ALGORITHM_NAME = _standard(codes.DCM.AlgorithmName)
ALGORITHM_VERSION = _standard(codes.DCM.AlgorithmVersion)
UP_TO_UPPER_BOUND = _standard(codes.SCT.RangeOfUpperMeasurementUncertainty)
DOWN_TO_LOWER_BOUND = _standard(codes.SCT.RangeOfLowerMeasurementUncertainty)
UNCERTAINTY = _standard(codes.SCT.RangeOfMeasurementUncertainty)
SD_SCORE = _standard(codes.DCM.ZScoreOfMeasurement)
CENTILE = _standard(codes.DCM.PercentileRankingOfMeasurement)
NORMALITY = _standard(codes.DCM.Normality)
POPULATION_SD = _standard(codes.DCM.StandardDeviationOfPopulation)
REFERENCE_AUTHORITY = _standard(codes.DCM.ReferenceAuthority)
REPLACED_REPORT = _standard(codes.DCM.ReplacedReport)
MONTH = _standard(codes.UCUM.Month)
CM = _standard(codes.UCUM.Centimeter)
PER_CENT = _standard(codes.UCUM.Percent)
NO_UNITS = _standard(codes.UCUM.NoUnits)
HAND = _standard(codes.SCT.Hand)
SITES = {
    Region.RADIUS_ULNA: _standard(codes.SCT.RadiusAndUlna),
    Region.CARPALS: _standard(codes.SCT.Carpus),
    Region.FINGERS: _standard(codes.SCT.Finger),
}
SEXES = {Sex.FEMALE: _standard(codes.DCM.Female), Sex.MALE: _standard(codes.DCM.Male)}
VERDICTS = {
    Verdict.NORMAL: _standard(codes.SCT.Normal),
    Verdict.BORDERLINE: _standard(codes.SCT.NormalityUndetermined),
    Verdict.ADVANCED: _standard(codes.SCT.AbnormallyHigh),
    Verdict.DELAYED: _standard(codes.SCT.AbnormallyLow),
}

# Standard codes that pydicom's dictionary lacks.
ENGLISH = Code("en", "RFC5646", "English")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
BONE_AGE_VIEWS = Code("24724-7", "LN", "XR Wrist and Hand Bone age Views")
BONE_AGE = Code("85151-9", "LN", "XR Bone age")
HEIGHT = Code("8302-2", "LN", "Body height")
METHODS = {
    Scale.GREULICH_PYLE: Code("252956001", "SCT", "Greulich and Pyle bone age assessment"),
    Scale.RUS_CHN: _private("RUS-CHN", "RUS-CHN bone age assessment"),
    Scale.TW3: _private("TW3", "Tanner-Whitehouse 3 bone age assessment"),
}

STANDARD = _private("STANDARD", "Nearest Greulich-Pyle standard")
DIFFERENCE = _private("DIFFERENCE", "Skeletal minus chronological age")
REGION_AGE = _private("REGION-AGE", "Skeletal age of the region")
HEIGHT_SD_SCORE = _private("HEIGHT-SDS", "Height SD score")
ADULT_HEIGHT = _private("ADULT-HEIGHT", "Predicted adult height")
ADULT_HEIGHT_LOW = _private("ADULT-HEIGHT-LO", "Lower end of the predicted adult height's range")
ADULT_HEIGHT_HIGH = _private("ADULT-HEIGHT-HI", "Upper end of the predicted adult height's range")
TARGET_HEIGHT = _private("TARGET-HEIGHT", "Mid-parental target height")
BAYLEY_PINNEAU = _private("BAYLEY-PINNEAU", "Bayley-Pinneau")
PACE = _private("PACE", "Change per year since the last study")
EARLIER = _private("EARLIER", "Earlier result")
