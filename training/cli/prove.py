from pathlib import Path
from typing import Annotated

import typer

from boneage.training.cli._options import RECIPE, Images, LabelColumns, Labels


def prove(
    images: Images,
    labels: Labels,
    work: Annotated[Path, typer.Option(help="Keeps the source site's bundle and the features, for the next run.")],
    source_site: Annotated[str, typer.Option(help="The site to train on.")] = "B",
    target_site: Annotated[str, typer.Option(help="The site to adapt to.")] = "A",
    recipe: Annotated[str, RECIPE] = "one-site",
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each adaptation.")] = 3,
    label_column: LabelColumns = None,
) -> None:
    """Train on one site, adapt to half of another in every way, and print the errors on its other half."""
    from boneage.training.adaptation.hands import Hands
    from boneage.training.adaptation.model import Model
    from boneage.training.adaptation.proof import stages
    from boneage.training.adaptation.proof.study import study
    from boneage.training.errors import TrainingError
    from boneage.training.labels import read_cases
    from boneage.training.recipe import Recipe

    settings = Recipe.read(recipe)
    cases = read_cases(images, labels, ages_required=True, label_columns=label_column)
    source, target = stages.of_site(cases, source_site), stages.of_site(cases, target_site)
    if {case.patient for case in source} & {case.patient for case in target}:
        raise TrainingError("Some children are at both sites, so the model would be scored on hands that it knows.")
    bundle = stages.source_bundle(source, settings, work)
    site, harsher = stages.local_hands(bundle, target, work)
    print(f"{bundle.model_id} read {len(site)} of {len(target)} hands, and {len(harsher)} on the harsher scanner.\n")
    for line in study(Model.of(bundle), Hands.of_source(bundle), site, harsher, seeds):
        print(line, flush=True)
