"""How far a scanner's hands lie from other hands, as the backbone sees them, once age and sex are set aside.

Each hand becomes a unit vector: the direction in which it departs from the training hands of its age and sex.
Children depart every way, so their mean is near zero. A scanner moves them all one way.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boneage.inference.bundle import SourceFeatures

Directions = NDArray[np.float64]

# Closer in early childhood, where a hand changes fastest.
_KNOTS_MONTHS = (6, 24, 42, 66, 90, 114, 138, 162, 186, 216)
_COMPONENTS = 256
_HANDS_PER_COMPONENT = 6


class Reference:
    def __init__(self, source: SourceFeatures) -> None:
        features = source.features.astype(np.float64)
        self._centre = features.mean(axis=0)
        basis = _basis(source.months, source.male)
        self._expected = np.linalg.solve(
            basis.T @ basis + 0.01 * np.eye(basis.shape[1]), basis.T @ (features - self._centre)
        )
        departures = features - self._centre - basis @ self._expected
        variances, axes = np.linalg.eigh(departures.T @ departures)
        kept = min(_COMPONENTS, max(len(features) // _HANDS_PER_COMPONENT, 1))
        # Whitened, since the few strong axes are the children's own, and a scanner shows in the weak ones.
        self._whiten = axes[:, -kept:] / np.sqrt(np.maximum(variances[-kept:], 1e-9 * variances[-1] + 1e-12))

    def directions(self, features: NDArray[Any], months: NDArray[Any], male: NDArray[Any]) -> Directions:
        """`months` are the model's own ages, so that no labels are needed."""
        departures = (features - self._centre - _basis(months, male) @ self._expected) @ self._whiten
        return departures / np.maximum(np.linalg.norm(departures, axis=1, keepdims=True), 1e-12)


def distance(hands: Directions, others: Directions | None = None) -> float:
    """Between the means of two sets of hands; by default from the training data, whose mean is zero."""
    square = _squared_mean(hands)
    if others is not None:
        square += _squared_mean(others) - 2 * float(hands.mean(axis=0) @ others.mean(axis=0))
    return round(math.sqrt(max(square, 0)), 3)


def _squared_mean(hands: Directions) -> float:
    """Over pairs of different hands only, or few hands would seem far merely for being few."""
    total, count = hands.sum(axis=0), len(hands)
    return float(total @ total - (hands**2).sum()) / (count * (count - 1))


def _basis(months: NDArray[Any], male: NDArray[Any]) -> NDArray[np.float64]:
    """A broken line over age for each sex."""
    hats = np.stack([np.interp(months.ravel(), _KNOTS_MONTHS, peak) for peak in np.eye(len(_KNOTS_MONTHS))], axis=1)
    boy = male.reshape(-1, 1)
    return np.hstack([hats * boy, hats * (1 - boy)])
