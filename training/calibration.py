"""Split conformal calibration of the 90% interval, and of what counts as discordance between regions."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import binom

from boneage.inference.manifest import age_band

COVERAGE = 0.9
FEWEST_TO_NARROW = 100
"""With fewer children a 90% interval's true coverage strays by more than 3 points, so a parent's may only widen."""
_GROUP_COVERAGE = 0.85
_GROUP_CONFIDENCE = 0.99
"""High, since some ten groups must all hold."""
_FEWEST_IN_GROUP = 40


def upper_quantile(scores: ArrayLike, share: float) -> float:
    """A value that this share of new scores will not exceed."""
    ranked = np.sort(scores)
    return float(ranked[min(math.ceil((len(ranked) + 1) * share), len(ranked)) - 1])


def interval_factor(errors_months: ArrayLike, spreads: ArrayLike, groupings: Iterable[ArrayLike] = ()) -> float:
    """How many of the network's spreads the interval needs to each side, from errors on held-out images.

    It covers 90% of them and, with 99% confidence, 85% of every large group. A grouping names each image's group.
    """
    scores = np.abs(errors_months) / np.asarray(spreads)
    needs = (need for grouping in groupings for need in _group_factors(scores, grouping).values())
    return max([upper_quantile(scores, COVERAGE), *needs])


def widenings(errors_months: ArrayLike, spreads: ArrayLike, months: Iterable[float], factor: float) -> dict[int, float]:
    """The same promise for each band of age. A result's band is known, so only those that need it are widened."""
    needs = _group_factors(np.abs(errors_months) / np.asarray(spreads), [age_band(age) for age in months])
    return {band: round(need / factor, 3) for band, need in needs.items() if need > factor}


def _group_factors(scores: NDArray[np.float64], grouping: ArrayLike) -> dict[Any, float]:
    factors = {}
    for group in np.unique(grouping).tolist():
        own = np.sort(scores[np.asarray(grouping) == group])
        if len(own) >= _FEWEST_IN_GROUP:
            rank = int(binom.ppf(_GROUP_CONFIDENCE, len(own), _GROUP_COVERAGE))
            factors[group] = float(own[min(rank, len(own) - 1)])
    return factors
