"""The words by which hospitals describe a study. Each pattern matches text that has been through `plain`."""

import re
import unicodedata


def plain(phrase: str) -> str:
    """Lower case, without accents, and with single spaces for punctuation."""
    letters = (letter for letter in unicodedata.normalize("NFKD", phrase[:1024]) if not unicodedata.combining(letter))
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFC", "".join(letters)).casefold()).strip()


def _words(*alternatives: str, anywhere: str = "") -> re.Pattern[str]:
    """`anywhere` is for scripts that put no spaces between words."""
    return re.compile(rf"\b(?:{'|'.join(alternatives)})\b" + (f"|{anywhere}" if anywhere else ""))


BONE_AGE = _words(
    r"(?:bone|skeletal) ?(?:age|matur\w*)|greulich\w*|tanner whitehouse",
    r"(?:knochen|skelett?) ?(?:alter|alder|reife)\w*|(?:knogle|skjelett|ben)alder|(?:bot|skelet) ?leeftijd",
    r"age osseux|e?dad osea|idade ossea|eta ossea|wiek\w* kostn\w+|kemik yas\w*|luustoika|костн\w+ возраст\w*",
    anywhere="骨龄|骨齡|骨年齢|골연령|뼈나이",
)
BONE_AGE_CODES = {"77072", "24724-7"}
"""CPT's bone age study, and LOINC's wrist and hand bone age views."""
HAND = _words(
    r"(?:left|right|l|r)?hands?|handen|handskelett|manos?|mani|maos?|reka|reki|кист[ьи]",
    # French, unless the next word makes it English.
    r"mains?(?! (?:campus|hospital|site|building|room|dept|department|clinic|radiology|ed|er|stem|bronchus)\b)",
    anywhere="[左右双両]手(?![腕関关首指])|手部|手正位|수부",
)
OTHER_PART = _words(
    r"chest|thorax|torax|cxr|lungs?|ribs?|sternum|clavicle|breast|heart|abdomen|abdomenpelvis|kub|pelvis|hips?",
    r"[ctls]{0,2}spine|scoliosis|sacrum|coccyx|neck|skull|head|brain|face|jaw|mandible|sinus(?:es)?|dental|teeth",
    r"shoulder|scapula|humerus|elbow|femur|thigh|knees?|patella|leg|tibia|fibula|ankles?|foot|feet|toes?|calcaneus",
)
SIDE_VIEW = _words(r"lat|lateral|laterale|latero medial|medio lateral|obl|oblique|seitlich|schrag|profil")
FRONT_VIEW = _words(r"pa|ap|dp|dv|p a|a p|frontal|face|postero anterior|antero posterior")
BONE_AGE_PRODUCT = _words(r"bonexpert|visiana|physis|16 ?bit (?:inc|ai)|vuno|gleamer|boneview|ib lab|imagebiopsy\w*")
RESULT = _words(r"annotat\w+|results?|reports?|overlays?|analysis|ai|cad|heat ?map|screen ?(?:shot|save|capture)")
