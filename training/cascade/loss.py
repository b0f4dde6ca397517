"""The paper's multi-point label and losses, with the terms that teach the interval and the refusals."""

import torch
from torch import Tensor
from torch.nn import functional

from boneage.training.cascade.network import Answers
from boneage.training.recipe import Loss

_SMOOTHING = 0.2
_DISTRIBUTION_WEIGHT = 0.25
_WHOLE_WEIGHT = 4.0


def multi_point_label(months: Tensor, oldest_months: int, most_points: int) -> Tensor:
    """[n, bins], summing to 1 with mean `months`: each pair of bins about the age carries an equal share."""
    months = months.clamp(0, oldest_months)[:, None]
    below = months.floor().clamp(max=oldest_months - 1)
    fraction = months - below
    points = torch.minimum(below + 1, oldest_months - below).clamp(max=most_points)
    bins = torch.arange(oldest_months + 1, device=months.device)
    lower = bins <= below
    pair = torch.where(lower, below - bins, bins - below - 1)
    share = torch.where(lower, pair + 1 - fraction, pair + fraction) / (points * (2 * pair + 1))
    return torch.where(pair < points, share, 0)


def age_loss(answers: Answers, months: Tensor, settings: Loss) -> Tensor:
    """For each sample."""
    error = (answers.months - months).abs()
    if not settings.multi_point:
        return error
    bins = answers.distribution.shape[1]
    label = multi_point_label(months, bins - 1, settings.most_points)
    log_softmax = answers.distribution.log_softmax(1)
    if settings.kind == "kl":
        terms = functional.kl_div(log_softmax, label, reduction="none")
    else:
        if settings.kind == "smoothed-focal":
            label = (1 - _SMOOTHING) * label + _SMOOTHING / bins
        terms = -label * (1 - log_softmax.exp()) ** 2 * log_softmax
    return error + _DISTRIBUTION_WEIGHT * terms.sum(1)


def cascade_loss(answers: Answers, batch: dict[str, Tensor], settings: Loss) -> Tensor:
    """The age is learnt from the `target`, which teachers may have tempered, and the spread from a label alone."""
    laplace = (answers.months.detach() - batch["months"]).abs() / answers.spread + answers.spread.log()
    aged = ((age_loss(answers, batch["target"], settings) + laplace * batch["labelled"]) * batch["aged"]).sum()
    whole = functional.binary_cross_entropy_with_logits(answers.whole, batch["whole"], batch["judged"])
    return aged / batch["aged"].sum().clamp(min=1) + _WHOLE_WEIGHT * whole
