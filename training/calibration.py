"""Split conformal calibration of the 90% interval, and of what counts as discordance between regions."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

COVERAGE = 0.9
FEWEST_TO_NARROW = 100
"""With fewer children a 90% interval's true coverage strays by more than 3 points, so a parent's may only widen."""
_GROUP_COVERAGE, _GROUP_CONFIDENCE = 0.85, 0.95
_FEWEST_IN_GROUP = 40
_BAND_MONTHS = 36


def upper_quantile(scores: ArrayLike, share: float) -> float:
    """A value that this share of new scores will not exceed."""
    ranked = np.sort(scores)
    return float(ranked[min(math.ceil((len(ranked) + 1) * share), len(ranked)) - 1])


def interval_factor(errors_months: ArrayLike, spreads: ArrayLike, groupings: Iterable[ArrayLike] = ()) -> float:
    """How many of the network's spreads the interval needs to each side, from errors on held-out images.

    It covers 90% of them and, with 95% confidence, 85% of every large group. A grouping names each image's group.
    """
    scores = np.abs(errors_months) / np.asarray(spreads)
    factors = [upper_quantile(scores, COVERAGE)]
    for grouping in map(np.asarray, groupings):
        for own in (np.sort(scores[grouping == group]) for group in np.unique(grouping)):
            if len(own) >= _FEWEST_IN_GROUP:
                factors.append(float(own[int(binom.ppf(_GROUP_CONFIDENCE, len(own), _GROUP_COVERAGE))]))
    return max(factors)


def age_bands(months: ArrayLike) -> ArrayLike:
    return np.asarray(months) // _BAND_MONTHS
