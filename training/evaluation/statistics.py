"""Agreement between two readings of the same hands. What too few hands cannot show is None."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boneage.inference.scoring import FEWEST_CHILDREN

Figures = dict[str, Any]
Interval = tuple[float, float]

_RESAMPLES = 2000
_VALUES_AT_ONCE = 500_000


def mean_interval(values: ArrayLike, patients: Sequence[str] | None = None) -> Interval | None:
    """The 95% bootstrap interval of a mean. Children are drawn whole, since one child's images err alike."""
    each = np.asarray(values, np.float64)
    sums = _sums_by_child([np.ones_like(each), each], patients)
    return _intervals(sums, lambda count, total: [total / count])[0] if sums.shape[1] > 1 else None


def agreement(ages: ArrayLike, reference: ArrayLike, patients: Sequence[str] | None = None) -> Figures:
    """How `ages` differ from `reference`, in months, with 95% bootstrap intervals."""
    one, other = np.asarray(ages, np.float64), np.asarray(reference, np.float64)
    errors, totals = (one - other).round(6), one + other
    sums = _sums_by_child([np.ones_like(one), np.abs(errors), errors, errors**2, totals, totals**2], patients)
    enough = sums.shape[1] >= FEWEST_CHILDREN
    mae, rmse, bias, lower, upper, icc = map(_rounded, _from_sums(*sums.sum(axis=1)))
    of_mae, of_rmse, of_bias, of_lower, of_upper, of_icc = _intervals(sums, _from_sums) if enough else [None] * 6
    correlated = enough and np.ptp(one) and np.ptp(other)
    return {
        "mae_months": mae,
        "mae_interval_months": of_mae,
        "rmse_months": rmse,
        "rmse_interval_months": of_rmse,
        "bias_months": bias,
        "bias_interval_months": of_bias,
        "limits_of_agreement_months": (lower, upper) if enough else None,
        "lower_limit_interval_months": of_lower,
        "upper_limit_interval_months": of_upper,
        **{f"within_{months}_months": mean(np.abs(errors) <= months) for months in (6, 12, 24)},
        "pearson_r": _rounded(np.corrcoef(one, other)[0, 1]) if correlated else None,
        "icc": icc if enough else None,
        "icc_interval": of_icc,
    }


def mean(values: ArrayLike) -> float | None:
    return _rounded(np.mean(np.asarray(values))) if np.size(values) else None


def _from_sums(count: Any, sizes: Any, errors: Any, errors_2: Any, totals: Any, totals_2: Any) -> list[Any]:
    """MAE, RMSE, bias, Bland and Altman's two limits, and Shrout and Fleiss's ICC(2,1), which an offset lowers."""
    with np.errstate(divide="ignore", invalid="ignore"):
        bias = errors / count
        variance = np.maximum(errors_2 - errors * bias, 0) / (count - 1)
        between_hands = (totals_2 - totals**2 / count) / (count - 1) / 2
        residual, between_readers = variance / 2, count * bias**2 / 2
        icc = (between_hands - residual) / (between_hands + residual + 2 * (between_readers - residual) / count)
        spread = 1.96 * np.sqrt(variance)
        return [sizes / count, np.sqrt(errors_2 / count), bias, bias - spread, bias + spread, np.maximum(icc, -1)]


def _sums_by_child(columns: list[NDArray[np.float64]], patients: Sequence[str] | None) -> NDArray[np.float64]:
    child = np.arange(columns[0].size) if patients is None else np.unique(patients, return_inverse=True)[1]
    return np.array([np.bincount(child, column) for column in columns], np.float64)


def _intervals(sums: NDArray[np.float64], figures_of: Callable[..., list[Any]]) -> list[Interval | None]:
    from scipy.stats import bootstrap  # It takes half a second to import.

    def statistic(*drawn: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
        return np.array(figures_of(*(each.sum(axis=axis) for each in drawn)))

    with warnings.catch_warnings(action="ignore"):  # An interval that cannot be had is NaN, and becomes None.
        found = bootstrap(
            tuple(sums),
            statistic,
            paired=True,
            method="percentile",
            n_resamples=_RESAMPLES,
            batch=_VALUES_AT_ONCE // sums.shape[1] + 1,
            rng=0,
        ).confidence_interval
    return [
        (round(float(low), 4), round(float(high), 4)) if np.isfinite(low + high) else None
        for low, high in zip(found.low, found.high, strict=True)
    ]


def _rounded(value: Any) -> float | None:
    return round(float(value), 4) if np.isfinite(value) else None
