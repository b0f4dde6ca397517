import cv2
import numpy as np

from boneage.inference.bundle import Bundle
from boneage.training.fingerprints import image_fingerprint, record_training_images, trained_on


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
