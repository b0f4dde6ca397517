"""Fine-tunes the regional network."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from boneage.training.cascade.loss import cascade_loss
from boneage.training.loop import Batch, Stage, train
from boneage.training.recipe import Loss, RegionalRecipe
from boneage.training.regional.network import Regional
from boneage.training.regional.samples import RegionalSamples

_PER_REGION = ("months", "target", "aged", "whole", "judged")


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
