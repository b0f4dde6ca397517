"""The detector against region labels: COCO's mean average precision, and a confusion matrix."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boneage.inference.assessor import Assessor
from boneage.inference.detector import Detection, overlap
from boneage.inference.reading import read_radiograph
from boneage.inference.refusal import Refusal
from boneage.inference.regions import REGION_NAMES, Regions
from boneage.training.detector.labels import Marks
from boneage.training.errors import TrainingError
from boneage.training.progress import track

Pair = tuple[Regions, Sequence[Detection]]
"""One image's labelled regions, and all that the detector saw in it."""

_IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_NOTHING = len(REGION_NAMES)


def detect(assessor: Assessor, marked: Mapping[Path, Marks]) -> list[Pair]:
    pairs: list[Pair] = []
    for path, marks in track(marked.items(), "Detecting", len(marked)):
        radiograph = read_radiograph(path, policy=None)
        if isinstance(radiograph, Refusal):
            raise TrainingError(f"{path}: {radiograph.message}")
        [sighting] = assessor.detector.locate([radiograph.pixels])
        pairs.append((marks.regions(*radiograph.pixels.shape), sighting.detections))
    return pairs


def detection_figures(pairs: Sequence[Pair], least_score: float) -> dict[str, Any]:
    precisions = np.array([_average_precisions(pairs, region) for region in range(len(REGION_NAMES))])
    return {
        "images": len(pairs),
        **_means(precisions),
        "regions": {name: _means(row) for name, row in zip(REGION_NAMES, precisions, strict=True)},
        "confusion": {
            "classes": [*REGION_NAMES, "Nothing"],
            "labelled_by_detected": _confusion(pairs, least_score),
        },
    }


def _means(precisions: Any) -> dict[str, float]:
    return {"map_50": round(float(precisions[..., 0].mean()), 4), "map_50_95": round(float(precisions.mean()), 4)}


def _overlaps(detection: Detection, regions: Regions) -> Any:
    return overlap(np.array(detection.box), np.array(regions.boxes))


def _average_precisions(pairs: Sequence[Pair], region: int) -> list[float]:
    ranked = sorted(
        (
            (detection.score, image, _overlaps(detection, regions)[region])
            for image, (regions, detections) in enumerate(pairs)
            for detection in detections
            if detection.region == region
        ),
        key=lambda found: -found[0],
    )
    averages = []
    for least_iou in _IOUS:
        matched: set[int] = set()
        hits = np.zeros(len(ranked))
        for rank, (_, image, iou) in enumerate(ranked):
            if iou >= least_iou:
                matched.add(image)
            hits[rank] = len(matched)
        precision = hits / np.arange(1, len(ranked) + 1)
        best_from_here = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
        averages.append(float(best_from_here[np.searchsorted(hits / len(pairs), _RECALLS - 1e-9)].mean()))
    return averages


def _confusion(pairs: Sequence[Pair], least_score: float) -> list[list[int]]:
    counts = np.zeros((_NOTHING + 1, _NOTHING + 1), int)
    for regions, detections in pairs:
        unseen = np.ones(_NOTHING, bool)
        for detection in sorted(detections, key=lambda found: -found.score):
            if detection.score >= least_score:
                ious = _overlaps(detection, regions) * unseen
                labelled = int(ious.argmax()) if ious.max() >= _IOUS[0] else _NOTHING
                counts[labelled, detection.region] += 1
                unseen[labelled : labelled + 1] = False
        counts[:_NOTHING, _NOTHING] += unseen
    return list(counts.tolist())
