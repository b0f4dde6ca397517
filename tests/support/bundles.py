"""Bundles that differ in their manifests alone, and a double of the networks that obeys them."""

import shutil
from dataclasses import replace

import numpy as np
from safetensors.numpy import save_file

from boneage.inference.assessment import Assessment
from boneage.inference.bundle import FILES, MANIFEST, SOURCE_FEATURES, Bundle, digest
from boneage.inference.manifest import Calibration, Line
from boneage.inference.radiograph import Sex
from boneage.inference.refusal import Outcome, Reason, Refusal
from boneage.node.models import registry
from tests.support.double import DoubleAssessor

FEATURES = 100


def features(months, random, look=0.0):
    """Mostly age, as a backbone's are."""
    return (
        np.sin(months / 100 + np.arange(FEATURES)) * 10
        + random.standard_normal(FEATURES)
        + look * np.cos(np.arange(FEATURES) ** 2)
    )


def shifted(folder, name, offset_months, hollow=False, source_hands=900, **changes):
    """The shipped bundle, reading so many months higher. A `hollow` one is small, and only for `BundleDouble`."""
    parent = Bundle.open()
    folder.mkdir(parents=True)
    for file in FILES:
        (folder / file).write_text(file) if hollow else shutil.copyfile(parent.folder / file, folder / file)
    if hollow:
        random = np.random.default_rng(0)
        months = random.uniform(10, 210, source_hands)
        source = {"features": np.array([features(each, random) for each in months]), "months": months}
        save_file(source | {"male": random.integers(2, size=source_hands).astype(float)}, folder / SOURCE_FEATURES)
    lines = dict.fromkeys(Sex, Line(offset_months=offset_months))
    changes |= {"name": name, "calibration": Calibration(lines=lines, interval_factor=2)}
    manifest = parent.manifest.model_copy(update=changes | {"files": {file: digest(folder / file) for file in FILES}})
    (folder / MANIFEST).write_text(manifest.model_dump_json())
    return Bundle.open(folder)


class BundleDouble(DoubleAssessor):
    """A bundle named `picky` refuses boys, and one named `faulty` raises. Images of 300 rows have another look."""

    def __init__(self, node, bundle=None):
        super().__init__(node)
        self._manifest = (bundle or registry.live_bundle(node)).manifest
        self.model_id = self._manifest.model_id

    def _assess(self, radiograph):
        found = super()._assess(radiograph)
        if self._manifest.name == "faulty":
            raise FloatingPointError
        if self._manifest.name == "picky" and radiograph.sex == "M":
            return Refusal(Outcome.REFUSED, Reason.INCOMPLETE_HAND, "Not a whole hand.")
        if not isinstance(found, Assessment):
            return found
        random = np.random.default_rng(int(radiograph.pixels.sum()))
        seen = features(found.bone_age_months, random, look=0.8 * (radiograph.rows == 300))
        months = found.bone_age_months + self._manifest.calibration.lines[found.sex].offset_months
        return replace(found, bone_age_months=months, features=tuple(seen))
