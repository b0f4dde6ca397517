"""Takes radiographs through the detector and the cascade, to an assessment or a refusal."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from boneage.inference.assessment import Assessment
from boneage.inference.bundle import CASCADE_GRAPH, CASCADE_PROBE, DETECTOR_GRAPH, DETECTOR_PROBE, Bundle
from boneage.inference.cascade import Estimate, estimate
from boneage.inference.crops import HandFrame, cut_crops
from boneage.inference.detector import Detector, Sighting
from boneage.inference.engines import EngineError, EngineKind, open_engine
from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.reading import read_radiograph
from boneage.inference.refusal import Outcome, Reason, Refusal

PROBE_TOLERANCE_MONTHS = 0.5

_MESSAGES = {
    Reason.NO_HAND: "No hand seen from the front or back was found in the image.",
    Reason.INCOMPLETE_HAND: (
        "The image does not show one whole, flat hand clearly. Bone age is read from the bones between "
        "the fingertips and the distal radius and ulna."
    ),
    Reason.TOO_COARSE: "The hand covers too few pixels to read. Send the image at its original size.",
    Reason.UNKNOWN_SEX: (
        "The patient's sex is not given as F or M, and bone age depends on it. "
        "Correct Patient's Sex and send the image again, or supply the sex."
    ),
    Reason.CONTRADICTED_SEX: "The sex that was supplied is not the image's own.",
}


class Assessor:
    """Loads a bundle, by default the shipped one, and proves its engines. Threads may share one."""

    def __init__(
        self,
        bundle: Bundle | Path | str | None = None,
        engine: EngineKind = "auto",
        threads: int | None = None,
        cache_dir: Path | None = None,
    ) -> None:
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle.open(bundle)
        self.model_id = self.bundle.model_id
        self._manifest = self.bundle.manifest
        self._detector_engine, self._cascade_engine = (
            open_engine(self.bundle.folder / graph, engine, cache_dir=cache_dir, threads=threads)
            for graph in (DETECTOR_GRAPH, CASCADE_GRAPH)
        )
        self.engine_name = self._cascade_engine.name
        self.detector = Detector(self._detector_engine, self._manifest.detector_px, self._manifest.limits.region_score)
        self.prove()

    def prove(self) -> None:
        """Raise `EngineError` unless both engines give the answers that PyTorch gave to the bundle's probes."""
        probe = self.bundle.tensors(CASCADE_PROBE)
        months = self._cascade_engine.run({"crops": probe["crops"], "male": probe["male"]})["months"]
        off_months = np.abs(months - probe["months"]).max()
        if not off_months <= PROBE_TOLERANCE_MONTHS:
            raise EngineError(f"{self.engine_name} is {off_months:.2f} months off on the probe of {self.model_id}")
        probe = self.bundle.tensors(DETECTOR_PROBE)
        off = np.abs(self._detector_engine.run({"images": probe["images"]})["boxes"] - probe["boxes"])[0]
        strongest = probe["boxes"][0, 4:].argmax(axis=1)
        if not (off[4:].max() <= 0.1 and off[:4, strongest].max() <= 0.01 * self._manifest.detector_px):
            raise EngineError(f"{self.engine_name} misplaces the regions on the probe of {self.model_id}")

    def assess(self, image: Radiograph | Path | str, sex: Sex | str | None = None) -> Assessment | Refusal:
        """Assess a DICOM, PNG or JPEG file. `sex` supplies a missing sex, and never overrides the file's."""
        sex = None if sex is None else Sex(sex.upper())
        radiograph = image if isinstance(image, Radiograph) else read_radiograph(Path(image), sex)
        if isinstance(radiograph, Refusal):
            return radiograph
        if sex and radiograph.sex not in (None, sex):
            return _refuse(Reason.CONTRADICTED_SEX)
        return self.assess_batch([replace(radiograph, sex=radiograph.sex or sex)])[0]

    def assess_batch(self, radiographs: Sequence[Radiograph]) -> list[Assessment | Refusal]:
        sightings = self.detector.locate([radiograph.pixels for radiograph in radiographs])
        refusals = [self._screen(*pair) for pair in zip(radiographs, sightings, strict=True)]
        settings = self._manifest.preprocessing
        crops, sexes = [], []
        for radiograph, sighting, refusal in zip(radiographs, sightings, refusals, strict=True):
            if not refusal:
                assert sighting.regions and radiograph.sex
                crops.append(cut_crops(radiograph.pixels, HandFrame.of(sighting.regions), settings))
                sexes.append(radiograph.sex)
        estimates = iter(estimate(self._cascade_engine, crops, sexes, settings.mirror_average))
        return [
            refusal or self._conclude(radiograph, sighting, next(estimates))
            for radiograph, sighting, refusal in zip(radiographs, sightings, refusals, strict=True)
        ]

    def _screen(self, radiograph: Radiograph, sighting: Sighting) -> Refusal | None:
        if not sighting.hands_seen:
            return _refuse(Reason.NO_HAND, Outcome.REFUSED if radiograph.hand_study else Outcome.IGNORED)
        if sighting.regions is None:
            return _refuse(Reason.INCOMPLETE_HAND)
        if HandFrame.of(sighting.regions).reach_px < self._manifest.limits.coarsest_px:
            return _refuse(Reason.TOO_COARSE)
        if radiograph.sex is None:
            return _refuse(Reason.UNKNOWN_SEX)
        return None

    def _conclude(self, radiograph: Radiograph, sighting: Sighting, estimate: Estimate) -> Assessment | Refusal:
        assert sighting.regions and radiograph.sex
        limits, calibration = self._manifest.limits, self._manifest.calibration
        if estimate.whole < limits.whole_score:
            return _refuse(Reason.INCOMPLETE_HAND)
        line, end_months = calibration.lines[radiograph.sex], limits.mature_months[radiograph.sex]
        months = max(line.slope * estimate.months + line.offset_months, 0.0)
        half_months = calibration.interval_factor * estimate.spread
        bone_age_months = round(min(months, end_months), 1)
        rows, columns = radiograph.pixels.shape
        return Assessment(
            bone_age_months=bone_age_months,
            interval_months=(
                round(min(max(months - half_months, 0.0), bone_age_months), 1),
                round(months + half_months, 1),
            ),
            sex=radiograph.sex,
            regions=sighting.regions.scaled(radiograph.columns / columns, radiograph.rows / rows),
            model_id=self.model_id,
            scale=self._manifest.scale,
            mature=months >= end_months,
            below_validated_range=months < limits.youngest_months,
            hands_seen=sighting.hands_seen,
            distribution=estimate.distribution_about(months),
            features=tuple(estimate.features.tolist()),
        )


def _refuse(reason: Reason, outcome: Outcome = Outcome.REFUSED) -> Refusal:
    return Refusal(outcome, reason, _MESSAGES[reason])
