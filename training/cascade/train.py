"""Trains one cascade network, alone or under a teacher, and runs it over located hands."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from boneage.inference.bundle import Bundle
from boneage.inference.cascade import Estimate, estimate
from boneage.inference.manifest import Manifest, Preprocessing
from boneage.training.cascade.loss import cascade_loss
from boneage.training.cascade.network import Cascade, Served
from boneage.training.cascade.samples import CascadeSamples, with_infants_repeated
from boneage.training.devices import TorchEngine, device
from boneage.training.errors import TrainingError
from boneage.training.located import Located, in_batches, mean_error_months
from boneage.training.loop import Batch, Stage, train
from boneage.training.recipe import CascadeRecipe, Recipe
from boneage.training.workspace import fingerprint


def train_cascade(
    hands: Sequence[Located],
    not_hands: Sequence[Located],
    recipe: Recipe,
    work: Path,
    parent: Bundle | None = None,
    held_out: Sequence[Located] = (),
) -> Cascade:
    """Train the recipe's teacher, if it has one, and then its cascade. `held_out` hands only show the progress."""
    teacher, hands = None, with_infants_repeated(hands)
    if recipe.teacher:
        samples = CascadeSamples(hands, not_hands, recipe.preprocessing, recipe.teacher)
        teacher = _train("teacher", samples, recipe.seed, work, None, held_out)
    samples = CascadeSamples(hands, not_hands, recipe.preprocessing, recipe.cascade)
    distillation = (recipe.teacher, recipe.teacher_weight) if teacher else ()
    return _train(
        "cascade", samples, recipe.seed + 1, work, parent, held_out, teacher, recipe.teacher_weight, distillation
    )


def _train(
    role: str,
    samples: CascadeSamples,
    seed: int,
    work: Path,
    parent: Bundle | None,
    held_out: Sequence[Located],
    teacher: Cascade | None = None,
    teacher_weight: float = 0.0,
    distillation: tuple[object, ...] = (),
) -> Cascade:
    recipe = samples.recipe
    parent = (parent or Bundle.open()) if recipe.start == "shipped" else None
    images = [(image.pixels.name, image.sex, image.months) for image in (*samples.hands, *samples.not_hands)]
    key = fingerprint(images, samples.preprocessing, recipe, seed, distillation, parent and parent.model_id)
    weights = work / f"{role}-{key}.safetensors"
    torch.manual_seed(seed)
    network = _untrained(recipe, samples.preprocessing, parent, download=not weights.exists())
    teach: Any = teacher and teacher.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    if teach is not None and recipe.schedule.compile:
        teach = torch.compile(teach)

    def objective(forward: Callable[..., Any], batch: Batch) -> Tensor:
        crops = batch["crops"].float().contiguous(memory_format=torch.channels_last)
        target = batch["months"]
        if teach is not None:
            with torch.no_grad():
                target = torch.lerp(target, teach(crops, batch["male"])[1].months, teacher_weight)
        return cascade_loss(forward(crops, batch["male"])[1], batch, target, recipe.loss)

    def held_out_error(network: Cascade) -> float:
        answers = estimates(network, held_out, samples.preprocessing)
        return mean_error_months([answer.months for answer in answers], held_out)

    shown = held_out_error if held_out else None
    train(
        network, samples, objective, Stage(f"Training the {role}", weights, recipe.schedule, seed, held_out_error=shown)
    )
    return network


def check_start(recipe: Recipe, parent: Manifest) -> None:
    if (recipe.cascade.architecture, recipe.preprocessing.crops) != (parent.architecture, parent.preprocessing.crops):
        raise TrainingError(
            f'This architecture or these crops are not those of {parent.model_id}. Set start = "imagenet".'
        )


def _untrained(recipe: CascadeRecipe, preprocessing: Preprocessing, parent: Bundle | None, download: bool) -> Cascade:
    network = Cascade(
        recipe.architecture,
        len(preprocessing.crops),
        imagenet=download and recipe.start == "imagenet",
        smoothed=recipe.loss.multi_point and recipe.loss.kind == "smoothed-focal",
        drop_path=recipe.drop_path,
        # Normalised by its own batches, a clinic of small children would look like children of every age.
        keep_statistics=parent is not None and preprocessing == parent.manifest.preprocessing,
    )
    if parent:
        network.load_state_dict(Cascade.load(parent).state_dict())
    modules = dict(network.backbone.named_modules())
    for name in recipe.frozen:
        if name not in modules:
            raise TrainingError(f"The backbone has no module named {name} to freeze.")
        modules[name].requires_grad_(False)
    return network


def estimates(
    network: Cascade, hands: Sequence[Located], preprocessing: Preprocessing, title: str = ""
) -> Iterator[Estimate]:
    """What the node would compute for each of these labelled hands."""
    engine = TorchEngine(Served(network), Estimate._fields)
    for batch, sexes in in_batches(hands, preprocessing, title):
        yield from estimate(engine, [hand.crops(preprocessing) for hand in batch], sexes, preprocessing.mirror_average)
