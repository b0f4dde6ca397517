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
    r"(?:xr|cr|dx)?(?:bone|skeletal) ?(?:age|matur\w*)|greulich\w*|tanner whitehouse|[ck]arpo(?:radio)?gra\w+",
    r"(?:knochen|skelett?) ?(?:alter|alder|reife)\w*|(?:knogle|skjelett|ben)alder|(?:bot|skelet) ?leeftijd",
    r"age osseux|e?dad osea|idade ossea|eta ossea|wiek\w* kostn\w+|kemik yas\w*|luustoika|костн\w+ возраст\w*",
    r"maturation osseuse|maduracion osea|eta scheletrica|kostni vek|csontkor|varsta osoasa",
    anywhere="骨龄|骨齡|骨年齢|골연령|뼈나이",
)
BONE_AGE_CODES = {"77072", "24724-7"}
"""CPT's bone age study, and LOINC's wrist and hand bone age views."""
GROWTH = _words(
    r"(?:short|tall) stature|pubert\w+|pubarche|adrenarche|thelarche|adult height|ghd|gh (?:deficiency|therapy)",
    r"growth (?:hormone|delay|failure|retardation|velocity|disorder|spurt)|(?:poor|delayed|faltering) growth",
    r"(?:klein|hoch|minder|gross)wuchs|(?:petite|grande) taille|retard (?:de croissance|statur\w+)|groeiachterstand",
    r"talla (?:baja|alta)|baixa estatura|bassa statura|puberdade|низкоросл\w+|задержк\w+ роста",
    anywhere="矮小|早熟|低身長|思春期|저신장|성조숙",
)
"""Reasons for which a hand is taken for its bone age, whatever else the child has had."""
HAND = _words(
    r"(?:left|right|l|r)?hands?|handen|hand(?:skelett?|rontgen|aufnahme)|manos?|mani|maos?|reka|reki|кист[ьи]",
    # French, unless the next word makes it English.
    r"mains?(?! (?:campus|hospital|site|building|room|dept|department|clinic|radiology|ed|er|stem|bronchus)\b)",
    anywhere="[左右双両]手(?![腕関关首指])|手部|手正位|수부",
)
MAY_SHOW_A_HAND = _words(
    r"wrists?|carp(?:us|al|e|o)|fingers?|thumb|upper (?:limb|extremity)|handgelenk\w*|handwurzel|poignets?|munecas?",
    r"polso|punho|pols|handled|nadgarst\w+|запяст\w+",
    # Studies of several images, of which one is often a hand for bone age.
    r"scoliosis|leg length|skeletal survey",
    anywhere="手|腕|손",
)
OTHER_PART = _words(
    r"chest|thorax|torax|cxr|lungs?|ribs?|sternum|clavicle|breast|abdomen|abdomenpelvis|kub|pelvis|hips?",
    r"[ctls]{0,2}spine|sacrum|coccyx|neck|skull|head|brain|jaw|mandible|sinus(?:es)?|teeth",
    r"shoulder|scapula|humerus|elbow|femur|thigh|knees?|patella|leg|tibia|fibula|ankles?|foot|feet|toes?|calcaneus",
)
OTHER_PART_TERM = _words(r"face|heart")
"""Parts only as a Body Part Examined. In a description, `face` is French for a front view."""
SIDE_VIEW = _words(r"lat|lateral|laterale|latero medial|medio lateral|obl|oblique|seitlich|schrag|profil")
FRONT_VIEW = _words(r"pa|ap|dp|dv|p a|a p|frontal|face|postero anterior|antero posterior")

BONE_AGE_PRODUCT = _words(r"bonexpert|visiana|physis|16 ?bit (?:inc|ai)|vuno|gleamer|boneview|ib lab|imagebiopsy\w*")
OUTPUT = _words(r"annotat\w+|results?|overlays?|heat ?map|screen ?(?:shot|save|capture)")
"""What a program calls its picture, and nobody a protocol."""
ANALYSIS = _words(r"analysis|reports?|ai|cad")
"""As likely the name of a protocol as of a program's picture."""

INJURY = _words(
    # English. Traumatology is a department, and a German "Fall" a case.
    r"(?:poly|post)?trauma(?:s|ta|tic|tisme?s?|tismos?|tico|tique|tisch\w*)?|injur\w+|fractur\w+|fx|foosh|dislocat\w+",
    r"sprain\w*|contus\w+|crush\w*|lacerat\w+|wounds?|bites?|bitten|burns?|amputat\w+|foreign bod\w+|assault\w*",
    r"accident\w*|fell|(?:after|post|s p) (?:a )?fall|fall (?:on|onto|from)|infect(?:ed|ions?)|cellulitis|abscess\w*",
    r"osteom[iy]elit\w+|septic|paronychia|felon|whitlow",
    # German, Dutch and the Nordic languages
    r"\w*fra[kc]tu+r\w*|\w*verletzung\w*|\w*unfall|\w*sturz|\w*prellung|quetsch\w+|luxa[tcz]\w+|distorsion|\w*wunde",
    r"(?:knochen|finger)bruch|(?:hunde|katzen|tier)biss|fremdkorper|infe[ck]t(?:ion|ie)\w*|abszess|phlegmon\w*|letsel",
    r"panari[st]\w*|skade|skada",
    # French, Spanish, Portuguese and Italian
    r"entorse|chute|plaie|morsure|ecrasement|brulure|blessure|corps etranger|abces|esguince|caida|herida|mordedura",
    r"golpe|cuerpo extrano|infeccion|absceso|frat+ur\w+|queda|ferida|infec+ao|caduta|ferita|lussazione|infezione",
    # Polish, Turkish and Russian
    r"uraz(?:u|ie)?|złaman\w+|zakazen\w+|travma|k[ıi]r[ıi][kg]\w?|enfeksiyon",
    r"травм[аыуе]?|перелом\w*|ушиб\w*|вывих\w*|инфекци\w+|остеомиелит\w*",
    # ICD-10's injuries of the forearm, the wrist and the hand, typed into a description.
    r"s[56]\d \d\w*",
    anywhere="骨折|外伤|外傷|损伤|損傷|扭伤|打撲|捻挫|脱臼|感染|骨髓炎|骨髄炎|골절|외상|감염",
)
NO_INJURY = _words(
    r"(?:no|not|non|nil|without|denies|kein\w*|ohne|sans|pas|sin|sem|senza|geen|zonder|bez|без)"
    r"(?: (?:known|recent|history|hx|h o|of|any|de|notion|antecedentes?))* \w+(?: (?:or|nor|ni|oder) \w+)?",
    r"(?:trauma|burns?|fracture|injury|injuries) (?:cent(?:er|re)|room|bay|unit|clinic|ward|dept|department|service)",
    r"accident (?:and )?emergency",
    anywhere="[无無](?:明显)?(?:外伤|外傷|骨折)|(?:外傷|骨折)歴?なし",
)
"""Phrases whose injury is denied, or is part of a place's name."""
INJURY_CODES = {
    # Injuries, burns, falls and other accidents; infections of the skin, the joints and the bones.
    "I10|ICD ?10": r"S\d\d|T(?:0\d|1[0-4]|2\d|3[0-5])|[VW]\d\d|L0[0-8]|M00|M65\.?[01]|M86",
    "I9|ICD ?9": r"8\d\d|9[0-5]\d|68[1-6]|711|730",
    # Fracture of a bone, and of the hand; traumatic injury, and injury of the hand; infection, of bone, and of skin.
    "SCT|SNM|SRT": r"(?:125605004|20511007|417746004|125599006|40733004|60168000|128045006)$",
}
"""How a coding scheme's designator begins, and how its codes for an injury or an infection do."""
