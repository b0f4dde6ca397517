"""Agreement between two readings of the same hands. What too few hands cannot show is None."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_RESAMPLES = 2000


def mean_interval(values: ArrayLike, patients: Sequence[str] | None = None) -> tuple[float, float] | None:
    """The 95% bootstrap interval of a mean. Children are drawn whole, since one child's images err alike."""
    each = np.asarray(values, np.float64)
    child = np.arange(each.size) if patients is None else np.unique(patients, return_inverse=True)[1]
    sums, counts = np.bincount(child, each), np.bincount(child)
    if counts.size < 2:
        return None
    random = np.random.default_rng(0)
    draws = (random.integers(counts.size, size=counts.size) for _ in range(_RESAMPLES))
    low, high = np.percentile([sums[drawn].sum() / counts[drawn].sum() for drawn in draws], (2.5, 97.5))
    return round(float(low), 3), round(float(high), 3)


def pearson_r(one: NDArray[np.float64], other: NDArray[np.float64]) -> float | None:
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else None


def icc(one: NDArray[np.float64], other: NDArray[np.float64]) -> float | None:
    """Shrout and Fleiss's ICC(2,1): absolute agreement, so a constant offset lowers it."""
    if one.size < 2:
        return None
    difference = one - other
    between_hands = np.var(one + other, ddof=1) / 2
    residual = np.var(difference, ddof=1) / 2
    between_readers = one.size * difference.mean() ** 2 / 2
    total = between_hands + residual + 2 * (between_readers - residual) / one.size
    return float((between_hands - residual) / total) if total > 0 else None
