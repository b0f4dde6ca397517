"""The shipped model on the demo's hand, however that hand is presented."""

import csv
import zipfile
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from boneage.inference import Assessment, Assessor, Sex
from boneage.inference.bundle import Bundle
from boneage.inference.crops import HandFrame, cut_crops
from boneage.inference.manifest import Preprocessing
from boneage.inference.radiograph import Radiograph
from tests.support.shared import shared_file

FILE = Path(__file__).parents[2] / "node" / "demo-hand.png"
HAND = cv2.imread(str(FILE), cv2.IMREAD_GRAYSCALE)
MEAN_LABEL_MONTHS = 121


@pytest.fixture(scope="module")
def assessor():
    return Assessor()


@pytest.fixture(scope="module")
def upright(assessor):
    return assessor.assess(FILE, "f")


def radiograph(pixels, sex=Sex.FEMALE, **more):
    return Radiograph(np.ascontiguousarray(pixels), *pixels.shape, sex, **more)


def turned(pixels, degrees):
    return np.asarray(Image.fromarray(pixels).rotate(-degrees, Image.Resampling.BICUBIC, expand=True))


def test_the_composite_reads_near_the_mean_age_of_its_sources(upright):
    assert upright.bone_age_months == pytest.approx(MEAN_LABEL_MONTHS, abs=9)
    assert upright.interval_months[0] < upright.bone_age_months < upright.interval_months[1]
    assert abs(upright.regions.turn_degrees) < 10


def test_the_same_bones_are_older_in_a_boy(assessor, upright):
    assert 10 < assessor.assess(FILE, "M").bone_age_months - upright.bone_age_months < 36


@pytest.mark.parametrize(
    "pixels",
    [
        *(turned(HAND, degrees) for degrees in (37, 90, 180, 250)),
        HAND[:, ::-1],
        255 - HAND,
        ((HAND / 255) ** 1.8 * 4095).astype(np.uint16),
        np.pad(HAND, ((100, 900), (700, 200))),
        cv2.resize(HAND, (320, 400), interpolation=cv2.INTER_AREA),
    ],
    ids=["37", "90", "180", "250", "mirrored", "inverted", "gamma", "on a large plate", "small copy"],
)
def test_another_presentation_gives_nearly_the_same_age(assessor, upright, pixels):
    assert assessor.assess(radiograph(pixels)).bone_age_months == pytest.approx(upright.bone_age_months, abs=4)


def test_regions_are_in_the_source_images_own_pixels(assessor, upright):
    reduced = Radiograph(np.ascontiguousarray(HAND[::-1, ::-1]), 3 * HAND.shape[0], 2 * HAND.shape[1], Sex.FEMALE)
    x, y = upright.regions.carpal.centre
    expected = (2 * (HAND.shape[1] - x), 3 * (HAND.shape[0] - y))
    assert assessor.assess(reduced).regions.carpal.centre == pytest.approx(expected, abs=30)


def test_of_two_hands_one_is_assessed_and_outlined(assessor, upright):
    result = assessor.assess(radiograph(np.hstack([HAND, HAND[:, ::-1]])))
    assert result.hands_seen == 2
    assert len({box.centre[0] < HAND.shape[1] for box in result.regions.boxes}) == 1
    assert result.bone_age_months == pytest.approx(upright.bone_age_months, abs=4)


def test_a_hand_that_touches_the_frame_is_assessed(assessor, upright):
    left, top, right, bottom = map(round, upright.regions.hand)
    result = assessor.assess(radiograph(HAND[top + 10 : bottom, left + 10 : right - 40]))
    assert result.bone_age_months == pytest.approx(upright.bone_age_months, abs=4)


def test_a_hand_with_bones_missing_or_too_unsharp_gets_no_age(assessor, upright):
    finger, carpus = (round(box.centre[1]) for box in (upright.regions.phalanx, upright.regions.carpal))
    spoilt = [
        HAND[finger:],
        HAND[: carpus - 60],
        HAND[carpus - 150 :],
        cv2.GaussianBlur(HAND, (0, 0), 14),
        cv2.resize(HAND, (64, 80), interpolation=cv2.INTER_AREA),
    ]
    results = assessor.assess_batch([radiograph(pixels, hand_study=True) for pixels in spoilt])
    assert [result.outcome for result in results] == ["refused"] * len(spoilt)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (600, 500)])
@pytest.mark.parametrize(("hand_study", "outcome"), [(False, "ignored"), (True, "refused")])
def test_no_hand_is_refused_only_where_somebody_awaits_an_answer(assessor, shape, hand_study, outcome):
    noise = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    result = assessor.assess(radiograph(noise, None, hand_study=hand_study))
    assert (result.outcome, result.reason) == (outcome, "no_hand")


def test_sex_is_neither_guessed_nor_overridden(assessor):
    assert assessor.assess(FILE).reason == "unknown_sex"
    assert assessor.assess(radiograph(HAND), "M").reason == "contradicted_sex"


def test_each_image_of_a_mixed_batch_gets_its_own_result(assessor):
    batch = [radiograph(HAND, None), radiograph(HAND, Sex.MALE), radiograph(HAND * 0), radiograph(HAND)]
    assert assessor.assess_batch(batch) == [assessor.assess(image) for image in batch]


def test_the_ends_of_the_scale_are_flagged(upright):
    shipped = Bundle.open()
    limits = shipped.manifest.limits.model_copy(
        update={"youngest_months": 130 + 12, "mature_months": {Sex.FEMALE: 216, Sex.MALE: 96}}
    )
    narrow = Assessor(replace(shipped, manifest=shipped.manifest.model_copy(update={"limits": limits})))
    girl, boy = (narrow.assess(FILE, sex) for sex in "FM")
    assert not upright.mature and not upright.below_validated_range
    assert (girl.below_validated_range, girl.bone_age_months) == (True, upright.bone_age_months)
    assert (boy.mature, boy.bone_age_months) == (True, 96)


@pytest.mark.parametrize("name", ["_detector_engine", "_cascade_engine"])
def test_a_network_that_yields_nan_is_a_failure_and_no_result(assessor, monkeypatch, name):
    engine = getattr(assessor, name)
    run = engine.run
    monkeypatch.setattr(engine, "run", lambda inputs: {key: value * np.nan for key, value in run(inputs).items()})
    with pytest.raises(FloatingPointError):
        assessor.assess(FILE, "F")


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 3), st.integers(1, 200), st.integers(0, 10_000), st.booleans())
def test_crops_are_the_same_at_any_quarter_turn_range_and_polarity(quarters, gain, offset, negative):
    small = cv2.resize(HAND, (240, 300), interpolation=cv2.INTER_AREA)
    preprocessing = Preprocessing(crops=("hand", "carpal", "phalanx"), height_px=64, width_px=48)
    frame = HandFrame(118.3, 231.7, 141.3, 3.0)
    expected = cut_crops(small, frame, preprocessing)
    pixels = (255 - small if negative else small).astype(np.uint16) * gain + offset
    for _ in range(quarters):
        frame = HandFrame(pixels.shape[0] - frame.y, frame.x, frame.reach_px, frame.turn_degrees + 90)
        pixels = np.rot90(pixels, -1)
    np.testing.assert_allclose(cut_crops(pixels, frame, preprocessing), expected, atol=0.03)


def real_images(archive_name, wanted):
    with zipfile.ZipFile(shared_file(archive_name)) as archive:
        for name in sorted(filter(wanted, archive.namelist())):
            yield Path(name), np.asarray(Image.open(BytesIO(archive.read(name))).convert("L"))


def test_real_radiographs_are_read_within_the_stated_error_and_a_babys_is_flagged(assessor):
    rows = csv.DictReader(shared_file("rsna.csv").read_text().splitlines())
    labels = {row["id"]: row for row in rows if row["split"] == "validation"}
    results = [
        (float(labels[name.stem]["boneage"]), assessor.assess(radiograph(pixels, sex)))
        for name, pixels in real_images("full-size.zip", lambda name: Path(name).stem in labels)
        for sex in [Sex.MALE if labels[name.stem]["male"] == "True" else Sex.FEMALE]
    ]
    assert all(isinstance(result, Assessment) for _, result in results)
    # These 64 are harder than the whole split: their small copies' error is 8.2 months.
    assert np.mean([abs(result.bone_age_months - months) for months, result in results]) < 9
    assert {result.below_validated_range for months, result in results if months < 12} == {True}
    assert {result.below_validated_range for months, result in results if months > 48} == {False}


@pytest.mark.parametrize("part", ["foot", "wrist", "wrist_forearm", "hand_other_view", "chest"])
def test_real_feet_wrists_side_views_and_chests_get_no_age(assessor, part):
    images = list(real_images("other.zip", lambda name: name.startswith(f"not-hands/{part}/")))[-6:]
    results = assessor.assess_batch([radiograph(pixels, hand_study=True) for _, pixels in images])
    assert [result.outcome for result in results] == ["refused"] * 6
