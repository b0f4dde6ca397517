"""Chooses among methods by cross-validation, with each child's images in one fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t as student

from boneage.training.adaptation.hands import Hands
from boneage.training.adaptation.methods import PARENT, Adapter, Method
from boneage.training.labels import folds_by_patient

FEWEST_CHILDREN = 10
FOLDS = 5
_SURE_OVER_PARENT = 0.95
"""High, because many methods get a try at it, and a needless change adds the labels' noise to every age."""
_SURE_OVER_SIMPLER = 0.8
_LEAST_GAIN_MONTHS = 0.05
"""A smaller gain, however sure, is not worth a change of model."""

Values = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Each method's answers for each labelled hand, from a fit that never saw that child's label."""

    hands: Hands
    folds: NDArray[np.int64]
    errors: dict[Method, Values]
    spreads: dict[Method, Values]

    def best(self) -> Method:
        return self._best_among(np.ones(len(self.hands), bool))

    def errors_of_choosing(self) -> Values:
        """Each fold's errors under the method that the other folds choose. The winner's own would flatter it."""
        errors = np.empty(len(self.hands))
        for fold in np.unique(self.folds):
            own = self.folds == fold
            errors[own] = self.errors[self._best_among(~own)][own]
        return errors

    def _best_among(self, rows: NDArray[np.bool_]) -> Method:
        """The simplest method that beats the parent, and that the leader does not beat in turn."""
        child = np.unique(self.hands.patients[rows], return_inverse=True)[1]
        losses = {
            method: np.bincount(child, np.abs(errors[rows])) / np.bincount(child)
            for method, errors in self.errors.items()
        }
        better = [method for method in losses if _beats(losses[method], losses[PARENT], _SURE_OVER_PARENT)]
        if not better:
            return PARENT
        leader = min(better, key=lambda method: losses[method].mean())
        return next(method for method in better if not _beats(losses[leader], losses[method], _SURE_OVER_SIMPLER))


def cross_validate(adapter: Adapter, labelled: Hands, methods: Sequence[Method]) -> CrossValidation:
    folds = folds_by_patient(labelled.patients.tolist(), FOLDS, adapter.seed)
    errors, spreads = ({method: np.empty(len(labelled)) for method in (PARENT, *methods)} for _ in range(2))
    for fold in np.unique(folds):
        own = folds == fold
        rest, held_out = labelled[~own], labelled[own]
        for method in errors:
            model = adapter.fit(method, rest)
            errors[method][own] = model.errors_months(held_out).numpy()
            spreads[method][own] = model.spread(held_out).numpy()
    return CrossValidation(labelled, folds, errors, spreads)


def _beats(losses: Values, others: Values, confidence: float) -> bool:
    """A paired t test, over children."""
    gains = others - losses
    by_chance = student.ppf(confidence, gains.size - 1) * gains.std(ddof=1) / np.sqrt(gains.size)
    return bool(gains.mean() > max(by_chance, _LEAST_GAIN_MONTHS))
