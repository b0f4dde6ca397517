import json
from pathlib import Path
from typing import Annotated

import typer

from boneage.training.cli._options import AsJson, EngineName, Images, Labels, ModelFolder
from boneage.training.errors import TrainingError


def stress(
    images: Images,
    labels: Labels,
    model: ModelFolder = None,
    hands: Annotated[int, typer.Option(min=1, help="How many of the hands to alter.")] = 200,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Make only this alteration, named as in the tables. May be repeated."),
    ] = None,
    copies: Annotated[
        Path | None, typer.Option(help="Other copies of the hands, by the same names.", exists=True, file_okay=False)
    ] = None,
    not_hands: Annotated[
        Path | None, typer.Option(help="Images that must get no age.", exists=True, file_okay=False)
    ] = None,
    other_hands: Annotated[
        Path | None, typer.Option(help="Whole hands that must get one.", exists=True, file_okay=False)
    ] = None,
    engine: EngineName = "auto",
    as_json: AsJson = False,
) -> None:
    """Measure how far an age moves when its image is altered, and what is refused."""
    from boneage.inference import Assessor
    from boneage.training.evaluation import steadiness, steadiness_table
    from boneage.training.labels import read_cases
    from boneage.training.labels.age_columns import NO_COLUMN

    if unknown := sorted(set(only or ()) - set(steadiness.NAMES)):
        raise TrainingError(f"No alteration is named {unknown[0]!r}. There are: {', '.join(steadiness.NAMES)}.")
    assessor = Assessor(model, engine)
    cases = read_cases(images, labels, ages_required=False, label_columns=[NO_COLUMN])
    figures = {
        "model_id": assessor.model_id,
        "copies": copies and steadiness.against_copies(assessor, cases, copies),
        "not_hands": not_hands and steadiness.admitted(assessor, not_hands),
        "other_hands": other_hands and steadiness.admitted(assessor, other_hands),
        **steadiness.under_alteration(assessor, cases, hands, only or ()),
    }
    print(json.dumps(figures) if as_json else "\n".join(steadiness_table.lines(figures)))
