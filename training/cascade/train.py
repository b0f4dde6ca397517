"""Trains one cascade network, alone or under a teacher, and runs it over located hands."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boneage.inference.bundle import Bundle
from boneage.inference.cascade import Estimate, estimate
from boneage.inference.crops import cut_crops
from boneage.inference.manifest import Preprocessing
from boneage.training.cascade.loss import cascade_loss
from boneage.training.cascade.network import Cascade, Served
from boneage.training.cascade.samples import CascadeSamples, Located
from boneage.training.devices import TorchEngine, device
from boneage.training.errors import TrainingError
from boneage.training.loop import Batch, Stage, train
from boneage.training.progress import track
from boneage.training.recipe import CascadeRecipe, Recipe
from boneage.training.workspace import fingerprint

_BATCH = 16


def train_cascade(hands: Sequence[Located], not_hands: Sequence[Located], recipe: Recipe, work: Path) -> Cascade:
    """Train the recipe's teacher, if it has one, and then its cascade."""
    teacher = None
    if recipe.teacher:
        samples = CascadeSamples(hands, not_hands, recipe.preprocessing, recipe.teacher)
        teacher = _train("teacher", samples, recipe.seed, work)
    samples = CascadeSamples(hands, not_hands, recipe.preprocessing, recipe.cascade)
    lessons = (recipe.teacher, recipe.teacher_weight) if teacher else ()
    return _train("cascade", samples, recipe.seed + 1, work, teacher, recipe.teacher_weight, lessons)


def _train(
    role: str,
    samples: CascadeSamples,
    seed: int,
    work: Path,
    teacher: Cascade | None = None,
    teacher_weight: float = 0.0,
    lessons: tuple[object, ...] = (),
) -> Cascade:
    recipe = samples.recipe
    images = [(image.pixels.name, image.sex, image.months) for image in (*samples.hands, *samples.not_hands)]
    weights = work / f"{role}-{fingerprint(images, samples.preprocessing, recipe, seed, lessons)}.safetensors"
    torch.manual_seed(seed)
    network = _untrained(recipe, samples.preprocessing, download=not weights.exists())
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

    train(network, samples, objective, Stage(f"Training the {role}", weights, recipe.schedule, seed))
    return network


def check_start(recipe: CascadeRecipe, preprocessing: Preprocessing) -> None:
    if recipe.start == "shipped":
        shipped = Bundle.open().manifest
        if (recipe.architecture, preprocessing.crops) != (shipped.architecture, shipped.preprocessing.crops):
            raise TrainingError(
                'This architecture or these crops are not the shipped model\'s. Set start = "imagenet".'
            )


def _untrained(recipe: CascadeRecipe, preprocessing: Preprocessing, download: bool) -> Cascade:
    shipped = Bundle.open() if recipe.start == "shipped" else None
    network = Cascade(
        recipe.architecture,
        len(preprocessing.crops),
        imagenet=download and recipe.start == "imagenet",
        smoothed=recipe.loss.multi_point and recipe.loss.kind == "smoothed-focal",
        drop_path=recipe.drop_path,
        # Normalised by its own batches, a clinic of small children would look like children of every age.
        keep_statistics=shipped is not None and preprocessing == shipped.manifest.preprocessing,
    )
    if shipped:
        network.load_state_dict(Cascade.load(shipped).state_dict())
    modules = dict(network.backbone.named_modules())
    for name in recipe.frozen:
        if name not in modules:
            raise TrainingError(f"The backbone has no module named {name} to freeze.")
        modules[name].requires_grad_(False)
    return network


def estimates(
    network: Cascade, hands: Sequence[Located], preprocessing: Preprocessing, title: str
) -> Iterator[Estimate]:
    """What the node would compute for each of these labelled hands."""
    engine = TorchEngine(Served(network), Estimate._fields)
    starts = range(0, len(hands), _BATCH)
    with ThreadPoolExecutor(4) as pool:
        for start in track(starts, title, len(starts)):
            batch = hands[start : start + _BATCH]
            crops = list(pool.map(lambda hand: cut_crops(np.load(hand.pixels), hand.frame, preprocessing), batch))
            yield from estimate(engine, crops, [hand.sex for hand in batch if hand.sex], preprocessing.mirror_average)
