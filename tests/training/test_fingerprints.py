import cv2
import numpy as np

from boneage.inference.bundle import Bundle
from boneage.inference.radiograph import Sex
from boneage.training.fingerprints import image_fingerprint, kept_teacher_months, record_training_images, trained_on
from boneage.training.located import Located


def picture(seed):
    return cv2.resize(np.random.default_rng(seed).integers(0, 255, (30, 24), np.uint8), (480, 600))


def test_a_bundle_knows_its_own_and_its_parents_images_at_any_size_and_depth(tmp_path):
    parent, child = (Bundle(tmp_path / name, manifest=None) for name in ("parent", "child"))
    parent.folder.mkdir(), child.folder.mkdir()
    copies = [cv2.resize(picture(seed), (299, 299)).astype(np.uint16) * 16 + 100 for seed in range(3)]
    fingerprints = [image_fingerprint(copy) for copy in copies]
    assert trained_on(parent, fingerprints) is None
    record_training_images(child.folder, [picture(1)], parent)
    assert trained_on(child, fingerprints[::2]) is None
    record_training_images(parent.folder, [picture(0)])
    record_training_images(child.folder, [picture(1)], parent)
    assert trained_on(parent, fingerprints) == [True, False, False]
    assert trained_on(child, fingerprints) == [True, True, False]


def test_the_teachers_answers_are_found_again_for_a_copy_of_the_image_and_the_same_sex(tmp_path):
    def hand(name, pixels, sex, months=None):
        np.save(tmp_path / name, pixels)
        return Located(tmp_path / f"{name}.npy", None, sex, teacher_months=months)

    bundle = Bundle(tmp_path, manifest=None)
    taught = [hand("a", picture(0), Sex.FEMALE, 101.5), hand("b", picture(1), Sex.MALE, 20.25)]
    asked = [
        hand("small b", cv2.resize(picture(1), (299, 299)), Sex.MALE),
        hand("a", picture(0), Sex.FEMALE),
        hand("a", picture(0), Sex.MALE),
        hand("held out", picture(2), Sex.MALE),
        hand("new", picture(3), Sex.MALE),
    ]
    assert np.isnan(kept_teacher_months(bundle, asked)).all()
    record_training_images(tmp_path, map(picture, range(3)), taught=taught)
    np.testing.assert_array_equal(kept_teacher_months(bundle, asked), [20.25, 101.5, np.nan, np.nan, np.nan])
