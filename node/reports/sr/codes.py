"""The report's coded concepts. Standard meanings stay as they are, since some viewers match on them."""

from typing import NamedTuple

from boneage.inference.assessment import Scale
from boneage.inference.growth.maturity import Verdict
from boneage.inference.radiograph import Sex

PRIVATE_SCHEME = "99BONEAGE"


class Code(NamedTuple):
    value: str
    scheme: str
    meaning: str


REPORT = Code("126000", "DCM", "Imaging Measurement Report")
LANGUAGE = Code("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Code("en", "RFC5646", "English")
OBSERVER_TYPE = Code("121005", "DCM", "Observer Type")
DEVICE = Code("121007", "DCM", "Device")
DEVICE_UID = Code("121012", "DCM", "Device Observer UID")
DEVICE_NAME = Code("121013", "DCM", "Device Observer Name")
PERSON = Code("121006", "DCM", "Person")
PERSON_NAME = Code("121008", "DCM", "Person Observer Name")
SUBJECT_CLASS = Code("121024", "DCM", "Subject Class")
PATIENT = Code("121025", "DCM", "Patient")
SUBJECT_SEX = Code("121032", "DCM", "Subject Sex")
SUBJECT_AGE = Code("121033", "DCM", "Subject Age")
PROCEDURE = Code("121058", "DCM", "Procedure reported")
BONE_AGE_VIEWS = Code("24724-7", "LN", "XR Wrist and Hand Bone age Views")
IMAGE_LIBRARY = Code("111028", "DCM", "Image Library")
IMAGE_LIBRARY_GROUP = Code("126200", "DCM", "Image Library Group")
SOURCE = Code("121112", "DCM", "Source of Measurement")
MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_ID = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
IMAGE_REGION = Code("111030", "DCM", "Image Region")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
IMPRESSION = Code("121073", "DCM", "Impression")
COMMENT = Code("121106", "DCM", "Comment")

BONE_AGE = Code("85151-9", "LN", "XR Bone age")
METHOD = Code("370129005", "SCT", "Measurement Method")
ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")
UP_TO_UPPER_BOUND = Code("371886008", "SCT", "+, range of upper measurement uncertainty")
DOWN_TO_LOWER_BOUND = Code("371885007", "SCT", "-, range of lower measurement uncertainty")
SD_SCORE = Code("121416", "DCM", "Z-Score of measurement")
NORMALITY = Code("121402", "DCM", "Normality")
POPULATION_SD = Code("121414", "DCM", "Standard deviation of population")
REFERENCE_AUTHORITY = Code("121406", "DCM", "Reference Authority")
UNCERTAINTY = Code("371884006", "SCT", "+/-, range of measurement uncertainty")
HEIGHT = Code("8302-2", "LN", "Body height")
STANDARD = Code("STANDARD", PRIVATE_SCHEME, "Nearest Greulich-Pyle standard")
DIFFERENCE = Code("DIFFERENCE", PRIVATE_SCHEME, "Skeletal minus chronological age")
ADULT_HEIGHT = Code("ADULT-HEIGHT", PRIVATE_SCHEME, "Predicted adult height")
BAYLEY_PINNEAU = Code("BAYLEY-PINNEAU", PRIVATE_SCHEME, "Bayley-Pinneau")
PACE = Code("PACE", PRIVATE_SCHEME, "Change per year since the last study")
EARLIER = Code("EARLIER", PRIVATE_SCHEME, "Earlier result")

MONTH = Code("mo", "UCUM", "month")
CM = Code("cm", "UCUM", "cm")
NO_UNITS = Code("1", "UCUM", "no units")

SITES = (Code("85562004", "SCT", "Hand"), Code("8205005", "SCT", "Carpus"), Code("7569003", "SCT", "Finger"))
SEXES = {Sex.FEMALE: Code("F", "DCM", "Female"), Sex.MALE: Code("M", "DCM", "Male")}
METHODS = {
    Scale.GREULICH_PYLE: Code("252956001", "SCT", "Greulich and Pyle bone age assessment"),
    Scale.RUS_CHN: Code("RUS-CHN", PRIVATE_SCHEME, "RUS-CHN bone age assessment"),
    Scale.TW3: Code("TW3", PRIVATE_SCHEME, "Tanner-Whitehouse 3 bone age assessment"),
}
VERDICTS = {
    Verdict.NORMAL: Code("17621005", "SCT", "Normal"),
    Verdict.BORDERLINE: Code("371934000", "SCT", "Normality Undetermined"),
    Verdict.ADVANCED: Code("371879000", "SCT", "Abnormally High"),
    Verdict.DELAYED: Code("371880002", "SCT", "Abnormally Low"),
}
