"""Re-estimated feature statistics: each local feature gets the source's mean and spread."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from boneage.training.adaptation.hands import Hands
from boneage.training.adaptation.model import Model
from boneage.training.adaptation.peers import peers_of


def match_statistics(parent: Model, source: Hands, local: Hands) -> Model:
    peers = peers_of(parent.months(local), local.male, parent.months(source), source.male)
    return match_weighted(parent, source, peers.flatten().bincount(minlength=len(source)).float(), local)


@torch.no_grad()
def match_weighted(parent: Model, source: Hands, counts: Tensor, local: Hands) -> Model:
    """`counts` says how much each source hand weighs. The change folds into the head's first layer."""
    weights = counts / counts.sum()
    mean = weights @ source.features
    variance = weights @ (source.features - mean) ** 2
    # A feature that is all but silent at this site must not be blown up.
    floor = 0.1 * variance.mean() + 1e-12
    scale = ((variance + floor) / (local.features.var(0, correction=0) + floor)).sqrt()
    head: Any = deepcopy(parent.head)
    head.hidden.bias += head.hidden.weight @ (mean - scale * local.features.mean(0))
    head.hidden.weight *= scale
    return replace(parent, head=head)
