from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from boneage.training.cli._options import RECIPE, Images, LabelColumns, Labels


def fit(
    images: Images,
    labels: Labels,
    out: Annotated[Path, typer.Option(help="The new bundle's folder.")],
    regions: Annotated[
        Path | None, typer.Option(help="Region labels. Without them the detector is kept.", exists=True)
    ] = None,
    recipe: Annotated[str | None, RECIPE] = None,
    model: Annotated[
        Path | None, typer.Option(help="The bundle to start from.", show_default="the shipped bundle")
    ] = None,
    epochs: Annotated[
        float | None, typer.Option(min=0.01, help="Passes over the images.", show_default="the recipe's, or 4")
    ] = None,
    not_hands: Annotated[
        Path | None, typer.Option(help="Images that must get no age.", exists=True, file_okay=False)
    ] = None,
    other_hands: Annotated[
        Path | None, typer.Option(help="Whole hands with no label.", exists=True, file_okay=False)
    ] = None,
    work: Annotated[
        Path | None, typer.Option(help="For checkpoints and decoded images.", show_default="OUT.work")
    ] = None,
    label_column: LabelColumns = None,
) -> None:
    """Train a model bundle. After a kill, the same command resumes."""
    from boneage.inference import Assessor
    from boneage.inference.bundle import Bundle
    from boneage.inference.reading import find_images
    from boneage.training import devices, fit, held_out
    from boneage.training.corpus import Sources
    from boneage.training.detector.labels import read_regions
    from boneage.training.labels import read_cases
    from boneage.training.recipe import Recipe
    from boneage.training.workspace import store_image

    settings = Recipe.read(recipe) if recipe else Recipe()
    base = Bundle.open(model)
    settings = fit.checked(settings.with_epochs(epochs) if epochs else settings, out, base)
    marks = read_regions(regions, images) if regions else {}
    work = work or out.resolve().with_name(f"{out.resolve().name}.work")
    keep = partial(store_image, work=work, longest_px=settings.stored_px)
    sources = Sources(
        read_cases(images, labels, ages_required=True, label_columns=label_column, keep=keep),
        marks,
        *(list(find_images(folder)) if folder else [] for folder in (other_hands, not_hands)),
    )
    with devices.process_group():
        fit.fit(sources, settings, out, work, base)
        if devices.rank() == 0:
            assessor = Assessor(out)
            print(f"Wrote {assessor.model_id} to {out}.")
            print("\n".join(held_out.in_words(assessor.bundle.manifest.metrics)))
            print(f"{work} holds decoded images and checkpoints. Delete it once you are done training.")
