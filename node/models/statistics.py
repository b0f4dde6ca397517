"""A mean with its uncertainty."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Mean:
    value: float
    interval: tuple[float, float] | None
    """95%, and None for fewer than five children."""


def mean(values: Iterable[tuple[str, float]]) -> Mean:
    """Of (child, value) pairs. One child's images err alike, so the standard error is clustered by child."""
    children = defaultdict(list)
    for child, value in values:
        children[child].append(value)
    count, groups = sum(map(len, children.values())), len(children)
    centre = sum(map(sum, children.values())) / count
    if groups < 5:
        return Mean(round(centre, 2), None)
    squares = sum((sum(own) - centre * len(own)) ** 2 for own in children.values())
    student = _Z + (_Z**3 + _Z) / (4 * (groups - 1))  # Abramowitz and Stegun 26.7.5
    half = student * math.sqrt(squares * groups / (groups - 1)) / count
    return Mean(round(centre, 2), (round(centre - half, 2), round(centre + half, 2)))
