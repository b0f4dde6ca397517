"""Trains the regional network, and runs it over located hands."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from boneage.inference.manifest import Preprocessing
from boneage.inference.regional import RegionEstimate, RegionEstimates, estimate_regions
from boneage.training.cascade.loss import cascade_loss
from boneage.training.cascade.samples import with_infants_repeated
from boneage.training.devices import TorchEngine
from boneage.training.located import Located, in_batches, mean_error_months
from boneage.training.loop import Batch, Stage, train
from boneage.training.recipe import Loss, Recipe, RegionalRecipe
from boneage.training.regional.network import Regional, ServedRegional
from boneage.training.regional.samples import RegionalSamples
from boneage.training.workspace import fingerprint

_PER_REGION = ("months", "target", "aged", "whole", "judged")


class RegionalData(NamedTuple):
    hands: Sequence[Located]
    teacher_months: Mapping[Path, float]
    """The cascade's age for each whole hand, by its pixels' file."""
    held_out: Sequence[Located]
    """They only show the progress."""


def train_regional(start: Regional, data: RegionalData, recipe: Recipe, work: Path, trained: bool) -> Regional:
    """`start` is a copy of the cascade or, if `trained`, the parent's regional network."""
    hands = with_infants_repeated(data.hands)
    weight = recipe.regional.teacher_weight
    targets = [(1 - weight) * (hand.months or 0) + weight * data.teacher_months[hand.pixels] for hand in hands]
    samples = RegionalSamples(hands, targets, recipe.preprocessing, recipe.regional)
    images = [(hand.pixels.name, hand.sex, hand.months) for hand in hands]
    first = [float(weight.detach().flatten()[0]) for weight in start.parameters()]
    key = fingerprint(images, first, recipe.preprocessing, recipe.regional, recipe.seed)

    def held_out_error(network: Regional) -> float:
        answers = region_estimates(network, data.held_out, recipe.preprocessing)
        return mean_error_months([[part.months for part in parts.values()] for parts in answers], data.held_out)

    weights, schedule = work / f"regional-{key}.safetensors", recipe.regional.schedule_for(trained)
    stage = Stage("Training the regional network", weights, schedule, recipe.seed + 2, True, held_out_error)
    fine_tune(start, samples, recipe.cascade.loss, stage)
    return start


def region_estimates(
    network: Regional, hands: Sequence[Located], preprocessing: Preprocessing, title: str = ""
) -> Iterator[RegionEstimates]:
    """What the node would compute for each of these labelled hands."""
    engine = TorchEngine(ServedRegional(network), RegionEstimate._fields)
    for batch, sexes in in_batches(hands, preprocessing, title):
        yield from estimate_regions(engine, batch, sexes)


def fine_tune(network: Regional, samples: RegionalSamples, loss: Loss, stage: Stage) -> None:
    def objective(forward: Callable[..., Any], batch: Batch) -> Tensor:
        labels = {name: batch[name].flatten() for name in _PER_REGION}
        return cascade_loss(forward(batch["wrist"], batch["fingers"], batch["male"]), labels, labels["target"], loss)

    _freeze(network, samples.recipe)
    train(network, samples, objective, stage)


def _freeze(network: Regional, recipe: RegionalRecipe) -> None:
    # A batch of wrists and one of fingers would each be normalised by its own statistics, and served by their mean.
    network.cascade.keep_statistics = True
    for name, module in network.cascade.backbone.named_modules():
        # On a CPU, the gradients of these few weights would take most of a step's time.
        thin = isinstance(module, nn.Conv2d) and module.in_channels // module.groups <= 2
        if thin or name in recipe.frozen:
            module.requires_grad_(False)
