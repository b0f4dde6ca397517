"""Plain pictures as DICOM, the way a modality would send them."""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ComputedRadiographyImageStorage, ExplicitVRLittleEndian, generate_uid

from boneage.inference.radiograph import Pixels, Radiograph
from boneage.inference.reading import read_radiograph

HAND = Path(__file__).parents[2] / "demo-hand.png"
HAND_LABEL = "the demo's hand: an average of 28 girls' radiographs, and no real child"


def as_computed_radiograph(pixels: Pixels, **attributes: object) -> Dataset:
    """A 12-bit CR in a study of its own. Attributes are given by keyword, and None removes one."""
    moment = datetime.now().astimezone()
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    stored = pixels.astype("<u2") << 4 if pixels.dtype == np.uint8 else pixels.astype("<u2")
    stored >>= max(int(stored.max()).bit_length() - 12, 0)
    defaults = {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": ComputedRadiographyImageStorage,
        **{f"{level}InstanceUID": generate_uid(prefix=None) for level in ("SOP", "Series", "Study")},
        **dict.fromkeys(("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"), ""),
        "StudyDate": f"{moment:%Y%m%d}",
        "StudyTime": f"{moment:%H%M%S}",
        "StudyDescription": "Bone age",
        "Modality": "CR",
        "BodyPartExamined": "HAND",
        "Rows": stored.shape[0],
        "Columns": stored.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 12,
        "HighBit": 11,
        "PixelRepresentation": 0,
        "PixelData": stored.tobytes(),
    }
    for keyword, value in (defaults | attributes).items():
        if value is not None:
            setattr(image, keyword, value)
    image["PixelData"].VR = "OW"
    return image


def demo_hand(**attributes: object) -> Dataset:
    """Of a made-up girl of ten and a half."""
    hand = read_radiograph(HAND)
    assert isinstance(hand, Radiograph)
    today: date = datetime.now().astimezone().date()
    made_up = {
        "PatientName": "DEMO^COMPOSITE HAND",
        "PatientID": "DEMO",
        "PatientSex": "F",
        "PatientBirthDate": f"{today - timedelta(days=3850):%Y%m%d}",
        "PatientSize": "1.40",
        "AccessionNumber": "DEMO1",
        "StudyDescription": "Bone age (composite image, no real child)",
        "Laterality": "L",
    }
    return as_computed_radiograph(hand.pixels, **made_up | attributes)
