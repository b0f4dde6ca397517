"""A mean with its uncertainty."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from boneage.inference.scoring import student_interval


@dataclass(frozen=True)
class Mean:
    value: float
    interval: tuple[float, float] | None
    """95%, and None for fewer than five children."""


def mean(values: Iterable[tuple[str, float]]) -> Mean:
    """Of (child, value) pairs."""
    pairs = list(values)
    return Mean(round(fmean(value for _, value in pairs), 2), student_interval(pairs))
