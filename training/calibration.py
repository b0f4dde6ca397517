"""Split conformal calibration of the 90% interval."""

import math

import numpy as np
from numpy.typing import ArrayLike

COVERAGE = 0.9
FEWEST_TO_NARROW = 100
"""With fewer children a 90% interval's true coverage strays by more than 3 points, so a parent's may only widen."""


def interval_factor(errors_months: ArrayLike, spreads: ArrayLike) -> float:
    """How many of the network's spreads the interval needs to each side, from errors on held-out images."""
    scores = np.sort(np.abs(errors_months) / np.asarray(spreads))
    return float(scores[min(math.ceil((len(scores) + 1) * COVERAGE), len(scores)) - 1])
