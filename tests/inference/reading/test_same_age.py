"""One hand, however it is stored or laid on the plate, through the shipped model."""

import io

import numpy as np
import pytest
from hypothesis import given, settings

from boneage.inference import Assessment, Assessor
from boneage.inference.reading import read_radiograph
from boneage.inference.refusal import Outcome, Reason
from tests.inference.reading.files import LOSSLESS, LOSSY, as_bytes, dataset, encode, hand
from tests.inference.reading.mismatches import MISMATCHES
from tests.inference.reading.presentations import PRESENTATIONS

HAND = hand(1000, 800)
TURNED_TOLERANCE_MONTHS = 3


@pytest.fixture(scope="module")
def assess():
    assessor = Assessor(engine="openvino-fp32", threads=1)

    def assess(source):
        stored = dataset(source) if isinstance(source, np.ndarray) else source
        return assessor.assess(read_radiograph(io.BytesIO(as_bytes(stored))) if hasattr(stored, "Rows") else stored)

    return assess


@pytest.fixture(scope="module")
def plain(assess):
    return assess(HAND)


@pytest.mark.parametrize("encoding", LOSSLESS)
def test_every_lossless_syntax_gives_the_same_age(assess, plain, encoding, tmp_path):
    assert assess(encode(dataset(HAND), encoding, tmp_path)) == plain


@pytest.mark.parametrize("encoding", ["jpeg-2000", "htj2k"])
def test_decoding_at_reduced_size_gives_the_same_age(assess, encoding, tmp_path):
    large = hand(2500, 2000)
    reduced, whole = assess(encode(dataset(large), encoding, tmp_path)), assess(large)
    assert reduced.bone_age_months == pytest.approx(whole.bone_age_months, abs=0.5)
    assert reduced.regions.hand == pytest.approx(whole.regions.hand, abs=10)


@pytest.mark.parametrize(("bits", "signed"), [(8, False), (10, False), (12, True), (16, False), (16, True)])
def test_every_depth_gives_the_same_age(assess, plain, bits, signed):
    pixels = hand(1000, 800, bits)
    stored = (pixels.astype(np.int32) - 2 ** (bits - 1)).astype(np.int16) if signed else pixels
    assert assess(dataset(stored, bits)).bone_age_months == pytest.approx(plain.bone_age_months, abs=0.3)


@pytest.mark.parametrize("name", PRESENTATIONS)
def test_every_presentation_gives_the_age_within_a_month(assess, plain, name):
    assert assess(PRESENTATIONS[name](HAND)).bone_age_months == pytest.approx(plain.bone_age_months, abs=1)


@pytest.fixture(scope="module")
def eight_bits(assess):
    grey = hand(400, 320, 8)
    return grey, assess(grey).bone_age_months


@settings(derandomize=True, database=None, deadline=None, max_examples=20)
@given(MISMATCHES)
def test_a_header_at_odds_with_its_pixels_gives_the_age_within_a_month(assess, eight_bits, file_of):
    grey, months = eight_bits
    assert assess(read_radiograph(file_of(grey))).bone_age_months == pytest.approx(months, abs=1)


@pytest.mark.parametrize("encoding", LOSSY)
def test_mild_lossy_compression_gives_the_age_within_a_month(assess, plain, encoding, tmp_path):
    assert assess(encode(dataset(HAND), encoding, tmp_path)).bone_age_months == pytest.approx(
        plain.bone_age_months, abs=1
    )


@pytest.mark.parametrize(
    ("lay", "turn_degrees"),
    [
        (lambda pixels: np.rot90(pixels, -1), 90),
        (lambda pixels: np.rot90(pixels, 2), 180),
        (np.rot90, -90),
        (np.fliplr, 0),
        (lambda pixels: np.pad(pixels, ((200, 1300), (1000, 200))), 0),
    ],
    ids=["sideways", "upside down", "the other side", "a right hand", "small on a large plate"],
)
def test_the_way_that_the_hand_lies_hardly_moves_the_age(assess, plain, lay, turn_degrees):
    found = assess(np.ascontiguousarray(lay(HAND)))
    assert found.bone_age_months == pytest.approx(plain.bone_age_months, abs=TURNED_TOLERANCE_MONTHS)
    assert abs((found.regions.turn_degrees - turn_degrees + 180) % 360 - 180) < 15


def test_regions_are_in_the_source_s_own_pixels_when_those_are_not_square(assess, plain):
    found = assess(dataset(hand(1000, 2400), PixelSpacing=[0.3, 0.1]))
    assert found.bone_age_months == pytest.approx(plain.bone_age_months, abs=1)
    assert found.regions.hand.scaled(1 / 3, 1) == pytest.approx(plain.regions.hand, abs=10)


def test_of_two_hands_one_is_assessed_and_outlined(assess, plain):
    found = assess(np.hstack([HAND, np.fliplr(HAND)]))
    assert found.hands_seen == 2
    assert found.bone_age_months == pytest.approx(plain.bone_age_months, abs=TURNED_TOLERANCE_MONTHS)
    assert found.regions.hand.right < 850 or found.regions.hand.left > 750


def cut(regions, part):
    """The part of the picture that is left. The demo's thumb is on the right."""
    left, top, right, bottom = map(round, regions.hand)
    knuckle, carpus = round(regions.phalanx.bottom), round(regions.carpal.top)
    return np.ascontiguousarray(
        {
            "the hand fills the frame": HAND[top:bottom, left:right],
            "the thumb's tip is lost": HAND[:, : right - (right - left) // 20],
            "no fingers": HAND[(top + knuckle) // 2 :],
            "no wrist": HAND[:carpus],
            "a wrist study": HAND[(knuckle + carpus) // 2 :],
        }[part]
    )


@pytest.mark.parametrize("part", ["the hand fills the frame", "the thumb's tip is lost"])
def test_a_tightly_framed_hand_is_assessed(assess, plain, part):
    assert isinstance(assess(cut(plain.regions, part)), Assessment)


@pytest.mark.parametrize("part", ["no fingers", "no wrist", "a wrist study"])
def test_a_hand_with_bones_missing_gets_no_age(assess, plain, part):
    refusal = assess(cut(plain.regions, part))
    assert refusal.outcome is Outcome.REFUSED
    assert refusal.reason in (Reason.INCOMPLETE_HAND, Reason.NO_HAND)


@pytest.mark.parametrize("sex", [None, "O", "U"])
def test_without_a_sex_the_refusal_says_how_to_correct_it(assess, sex):
    refusal = assess(dataset(HAND, PatientSex=sex))
    assert (refusal.outcome, refusal.reason) == (Outcome.REFUSED, Reason.UNKNOWN_SEX)
    assert "Correct Patient's Sex" in refusal.message
