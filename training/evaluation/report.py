"""A whole evaluation: from cases to the figures and their two files."""

import json
from collections.abc import Sequence
from pathlib import Path

from boneage.inference.assessor import Assessor
from boneage.training.case import Case
from boneage.training.detector.labels import Marks, read_regions
from boneage.training.errors import TrainingError
from boneage.training.evaluation.detection import detection_figures, sight
from boneage.training.evaluation.outcomes import score
from boneage.training.evaluation.summary import Figures, figure, summarise

FIGURES, PAGE = "evaluation.json", "evaluation.html"


def evaluate(
    assessor: Assessor, images: Path, cases: Sequence[Case], regions: Path | None, out: Path | None
) -> Figures:
    marked = _marked(cases, regions, images) if regions else {}
    if out:
        out.mkdir(mode=0o700, parents=True, exist_ok=True)  # The page shows patients' images.
    manifest = assessor.bundle.manifest
    outcomes = score(assessor, cases)
    figures = {
        "model_id": assessor.model_id,
        "scale": manifest.scale.value,
        "engine": assessor.engine_name,
        **summarise(outcomes),
        "detector": detection_figures(sight(assessor, marked), manifest.limits.region_score) if marked else None,
    }
    if out:
        from boneage.training.evaluation.page import render_page  # matplotlib takes a second to import

        (out / FIGURES).write_text(json.dumps(figures, indent=2) + "\n", "utf-8")
        (out / PAGE).write_text(render_page(figures, outcomes, images), "utf-8", errors="replace")
    return figures


def in_brief(figures: Figures) -> str:
    def shown(name: str, form: str) -> str:
        return figure(figures[name], form)

    return (
        f"{figures['model_id']} gave an age for {figures['assessed']} of {figures['images']} images "
        f"({shown('refusal_rate', '.1%')} refused).\n"
        f"Mean absolute error {shown('mae_months', '.2f')} months "
        f"(95% interval {shown('mae_interval_months', '.2f')}), bias {shown('bias_months', '+.2f')}.\n"
        f"The 90% interval held {shown('interval_coverage', '.1%')} of the labels."
    )


def _marked(cases: Sequence[Case], regions: Path, images: Path) -> dict[Path, Marks]:
    marks = read_regions(regions, images)
    # The folder's other images may be the ones that the detector was trained on.
    marked = {case.path: marks[case.path] for case in cases if case.path in marks}
    if not marked:
        raise TrainingError(f"{regions} has regions for none of the label file's images.")
    return marked
