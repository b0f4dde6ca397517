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
_AGE_COMPONENTS = 32
_COMPONENTS = 256
_HANDS_PER_COMPONENT = 6


class Reference:
    def __init__(self, source: SourceFeatures) -> None:
        self.hands = len(source.features)
        self._centre = source.features.mean(axis=0, dtype=np.float64)
        centred, male = source.features - self._centre, source.male.reshape(-1, 1)
        # Age is read off the features for both sides alike. Labels on one side would set the youngest hands apart.
        self._age_axes = np.linalg.eigh(centred.T @ centred)[1][:, -_AGE_COMPONENTS:]
        self._age_weights = np.linalg.lstsq(self._age_inputs(centred, male), source.months.ravel())[0]
        basis = self._basis(centred, male)
        self._expected = np.linalg.solve(basis.T @ basis + 0.01 * np.eye(basis.shape[1]), basis.T @ centred)
        departures = centred - basis @ self._expected
        variances, axes = np.linalg.eigh(departures.T @ departures)
        kept = min(_COMPONENTS, max(len(centred) // _HANDS_PER_COMPONENT, 1))
        # Whitened, since the few strong axes are the children's own, and a scanner shows in the weak ones.
        self._whiten = axes[:, -kept:] / np.sqrt(np.maximum(variances[-kept:], 1e-6 * variances[-1] + 1e-12))

    def directions(self, features: NDArray[Any], male: NDArray[Any]) -> Directions:
        centred = features - self._centre
        departures = (centred - self._basis(centred, male.reshape(-1, 1)) @ self._expected) @ self._whiten
        return departures / np.maximum(np.linalg.norm(departures, axis=1, keepdims=True), 1e-12)

    def _age_inputs(self, centred: NDArray[Any], male: NDArray[Any]) -> NDArray[Any]:
        return np.hstack([centred @ self._age_axes, male, 1 - male])

    def _basis(self, centred: NDArray[Any], male: NDArray[Any]) -> NDArray[Any]:
        """A broken line over age for each sex."""
        months = self._age_inputs(centred, male) @ self._age_weights
        hats = np.stack([np.interp(months, _KNOTS_MONTHS, peak) for peak in np.eye(len(_KNOTS_MONTHS))], axis=1)
        return np.hstack([hats * male, hats * (1 - male)])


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
