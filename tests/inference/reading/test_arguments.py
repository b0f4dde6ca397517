"""What a Python caller may pass: images in memory, and values as they come from a header or a table."""

import io

import numpy as np
import pydicom
import pytest
from PIL import Image

from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.reading import Policy, find_images, read_radiograph
from boneage.inference.refusal import Reason
from tests.inference.reading.files import HAND_PNG, as_bytes, dataset, encode, hand, levels
from tests.inference.reading.presentations import PRESENTATIONS

GREY = hand(bits=8)


@pytest.mark.parametrize(
    ("given", "sex"),
    [("M", Sex.MALE), ("m ", Sex.MALE), ("Female", Sex.FEMALE), (np.str_("F"), Sex.FEMALE), ("O", None), ("", None)],
)
def test_a_sex_given_as_text_becomes_the_very_member(given, sex):
    assert Radiograph(GREY, *GREY.shape, given).sex is sex
    for source in (HAND_PNG, GREY, dataset(GREY, PatientSex=""), Radiograph(GREY, *GREY.shape)):
        assert read_radiograph(source, given).sex is sex


@pytest.mark.parametrize("given", ["boy?", "1", 1, 0, True, float("nan"), b"M"])
def test_a_sex_that_would_have_to_be_guessed_is_an_error(given):
    with pytest.raises(ValueError, match="sex must be"):
        Radiograph(GREY, *GREY.shape, given)
    with pytest.raises(ValueError, match="sex must be"):
        read_radiograph(HAND_PNG, given)


@pytest.mark.parametrize("source", [dataset(GREY), Radiograph(GREY, *GREY.shape, "F")])
def test_an_image_in_memory_keeps_its_own_sex(source):
    assert read_radiograph(source, "f").sex is Sex.FEMALE
    assert read_radiograph(source, "M").reason is Reason.CONTRADICTED_SEX


@pytest.mark.parametrize(
    "source",
    [
        GREY / 255,
        GREY.astype(np.float16),
        GREY.astype(np.int16) * 200 - 25000,
        GREY.astype(np.int64) + 2**40,
        GREY.astype(">u2"),
        GREY[..., None],
        np.asfortranarray(GREY),
        np.dstack([GREY] * 3),
        np.dstack([GREY / 2550] * 3 + [np.ones(GREY.shape)]),
        *(Image.fromarray(GREY).convert(mode) for mode in ("L", "P", "RGB", "RGBA")),
        *(Image.fromarray(GREY.astype(kind) * 100) for kind in (np.uint16, np.int32, np.float32)),
        as_bytes(dataset(GREY)),
    ],
    ids=lambda source: type(source).__name__,
)
def test_an_array_or_a_pil_image_of_any_type_gives_the_same_picture(source):
    assert np.abs(levels(read_radiograph(source).pixels) - levels(GREY)).max() < 1e-4


@pytest.mark.parametrize("encoding", ["implicit", "big-endian", "deflate", "rle", "jpeg-lossless-6-fragmented"])
def test_a_dataset_reads_as_its_file_does(encoding, tmp_path):
    path = encode(PRESENTATIONS["voi table monochrome1"](hand()), encoding, tmp_path)
    assert np.array_equal(read_radiograph(pydicom.dcmread(path)).pixels, read_radiograph(path).pixels)
    assert read_radiograph(pydicom.dcmread(path, stop_before_pixels=True)).reason is Reason.DAMAGED


def test_a_pil_image_is_read_the_way_it_is_shown_and_left_as_it_was():
    exif, stream = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(GREY).save(stream, "PNG", exif=exif)
    image = Image.open(stream)
    assert np.array_equal(read_radiograph(image).pixels, np.rot90(GREY, -1))
    assert np.array_equal(image, GREY)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.stack([GREY] * 3), "channels last"),
        (GREY.ravel(), "rows by columns"),
        (GREY > 100, "bool"),
        (np.where(GREY > 200, np.nan, GREY), "NaN"),
        ([[1, 2], [3, 4]], "not list"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_image_is_an_error_that_names_the_cause(source, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        read_radiograph(source)


def test_a_radiograph_takes_signed_pixels_and_no_colour():
    assert np.allclose(levels(Radiograph(GREY.astype(np.int16) - 100, *GREY.shape).pixels), levels(GREY), atol=1e-4)
    with pytest.raises(ValueError, match="grey levels"):
        Radiograph(np.dstack([GREY] * 3), *GREY.shape)


def test_one_phrase_is_not_a_policy_of_its_letters():
    made = dataset(GREY, StudyDescription="Left hand")
    assert read_radiograph(made, policy=Policy(descriptions="Bone age")).reason is Reason.NOT_REQUESTED
    assert Policy(procedure_codes=["77072"]) == Policy(procedure_codes="77072")


@pytest.mark.parametrize(
    "values", [{"descriptions": [""]}, {"procedure_codes": [77072]}, {"max_age_years": "21"}, {"assess_injuries": "no"}]
)
def test_a_policy_names_a_value_that_it_cannot_use(values):
    with pytest.raises(ValueError, match=next(iter(values))):
        Policy(**values)


def test_a_folder_may_be_given_as_text():
    assert HAND_PNG in find_images(str(HAND_PNG.parent))
