"""Corrections that are learnt from local readers' ages. Each is held near the model that it starts from."""

import torch
from torch import Tensor
from torch.nn import functional

from boneage.inference.manifest import Line
from boneage.inference.radiograph import Sex
from boneage.training.adaptation.adjustment import Adjustment, Basis
from boneage.training.adaptation.hands import Hands
from boneage.training.adaptation.model import Model

_READING_SD_MONTHS = 9.0
_GROSS_ERROR_MONTHS = 27.0
"""A label further off than this is likely a slip, and pulls no harder."""
_SLOPE_SD = 0.05
_SEX_GAP_SD_MONTHS = 3.0
_WEIGHT_SD = 0.06
_ITERATIONS = 30


def fit_offset(model: Model, hands: Hands) -> Model:
    """One number for both sexes: all that a few labels can show."""
    return model.followed_by(dict.fromkeys(Sex, Line(offset_months=float(_shortfalls(model, hands).mean()))))


def fit_lines(model: Model, hands: Hands) -> Model:
    """A straight line for each sex. Its slope stays near 1 unless the labels span enough ages to show another."""
    months, shortfalls = model.months(hands), _shortfalls(model, hands)
    common = shortfalls.mean()
    lines = {}
    for sex, own in ((Sex.FEMALE, hands.male[:, 0] < 0.5), (Sex.MALE, hands.male[:, 0] > 0.5)):
        centre = months[own].mean().nan_to_num()
        ages, gaps = months[own] - centre, shortfalls[own] - common
        tilt = (ages * gaps).sum() / (ages.square().sum() + (_READING_SD_MONTHS / _SLOPE_SD) ** 2)
        level = common + gaps.sum() / (len(gaps) + (_READING_SD_MONTHS / _SEX_GAP_SD_MONTHS) ** 2)
        lines[sex] = Line(slope=1 + float(tilt), offset_months=float(level - tilt * centre))
    return model.followed_by(lines)


def fine_tune(model: Model, hands: Hands, basis: Basis) -> Model:
    """Train the wide layer and the last unit's bias. The penalty is a prior, so more labels move them further."""
    adjustment = Adjustment(fit_offset(model, hands), basis)
    inputs = adjustment.inputs(hands)
    # In units of their priors, so that one step length suits all.
    scales = {"weight": _WEIGHT_SD, "bias": _WEIGHT_SD, "offset_months": 10.0}
    free = {name: torch.zeros_like(adjustment.get_parameter(name), requires_grad=True) for name in scales}
    optimiser = torch.optim.LBFGS(
        list(free.values()), max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        months = torch.func.functional_call(adjustment, {name: free[name] * scales[name] for name in free}, (inputs,))
        misfit = functional.huber_loss(months, hands.months, reduction="sum", delta=_GROSS_ERROR_MONTHS)
        loss = misfit / _READING_SD_MONTHS**2 + sum(value.square().sum() for value in free.values()) / 2
        loss.backward()
        return loss

    optimiser.step(objective)
    adjustment.load_state_dict({name: free[name].detach() * scales[name] for name in free}, strict=False)
    return adjustment.folded()


def _shortfalls(model: Model, hands: Hands) -> Tensor:
    shortfalls = hands.months - model.months(hands)
    usual = shortfalls.median()
    return shortfalls.clamp(usual - _GROSS_ERROR_MONTHS, usual + _GROSS_ERROR_MONTHS)
