import json
from pathlib import Path
from typing import Annotated

import typer

from boneage.training.cli._options import AsJson, EngineName, Images, LabelColumns, Labels, ModelFolder


def evaluate(
    images: Images,
    labels: Labels,
    label_column: LabelColumns = None,
    model: ModelFolder = None,
    regions: Annotated[
        Path | None, typer.Option(help="Region labels, to score the detector too.", exists=True, dir_okay=False)
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="For the JSON and the page.", show_default="evaluation; none with --json", file_okay=False),
    ] = None,
    engine: EngineName = "auto",
    as_json: AsJson = False,
) -> None:
    """Measure a bundle against readers' ages, and write evaluation.json and evaluation.html."""
    from boneage.inference import Assessor
    from boneage.training.evaluation import report
    from boneage.training.labels import read_cases

    assessor = Assessor(model, engine)
    cases = read_cases(images, labels, ages_required=True, label_columns=label_column)
    out = out or (None if as_json else Path("evaluation"))
    figures = report.evaluate(assessor, images, cases, regions, out)
    print(json.dumps(figures) if as_json else f"{report.in_brief(figures)}\nWrote {out}/{report.PAGE}.")
