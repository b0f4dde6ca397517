import cv2
import numpy as np
import pytest

from boneage.inference.bundle import Bundle, BundleError
from boneage.inference.crops import HandFrame
from boneage.inference.radiograph import Sex
from boneage.inference.references import (
    REFERENCE_HANDS,
    ReferenceHand,
    nearest_reference_hand,
    reference_hands,
    write_reference_hands,
)

FRAME = HandFrame(32, 60, 40, 0)


def hand(sex, months):
    return ReferenceHand(
        sex, months, 1, 25, FRAME, cv2.imencode(".jpg", np.full((80, 64), months, np.uint8))[1].tobytes()
    )


@pytest.fixture
def bundle(tmp_path):
    return Bundle(tmp_path, manifest=None)


def test_the_nearest_hand_is_of_the_same_sex_and_within_a_year(bundle):
    hands = [hand(Sex.FEMALE, 132), hand(Sex.MALE, 126), hand(Sex.FEMALE, 120)]
    write_reference_hands(bundle.folder / REFERENCE_HANDS, hands)
    assert reference_hands(bundle, "F") == (hands[2], hands[0])
    nearest = [nearest_reference_hand(hands, Sex.FEMALE, months) for months in (107, 108, 126, 126.1, 145)]
    assert nearest == [None, hands[2], hands[2], hands[0], None]
    assert np.array_equal(reference_hands(bundle, "F")[0].pixels, np.full((80, 64), 120))


def test_a_bundle_may_have_none_but_not_a_damaged_file(bundle):
    assert reference_hands(bundle, Sex.MALE) == ()
    (bundle.folder / REFERENCE_HANDS).write_text("cut short")
    with pytest.raises(BundleError, match="damaged"):
        reference_hands(bundle, Sex.MALE)


@pytest.mark.parametrize("frame", [HandFrame(300, 200, 150, 130), HandFrame(100, 300, 30, -20)])
def test_another_hand_is_laid_where_the_reference_lies(frame):
    point = (0.3, -1.0)
    rows, columns = np.indices((500, 500)) + 0.5
    x, y = frame.to_pixels(point)
    pixels = (255 * (np.hypot(columns - x, rows - y) < frame.reach_px / 8)).astype(np.uint8)
    laid = hand(Sex.MALE, 120).aligned(pixels, frame)
    assert laid.shape == (80, 64)
    assert np.argwhere(laid > 127).mean(axis=0)[::-1] + 0.5 == pytest.approx(FRAME.to_pixels(point), abs=0.4)
    assert (laid > 127).sum() == pytest.approx(np.pi * 5**2, rel=0.1)
