"""How a model's result is scored against a reader's age. Evaluation, adaptation and the node all use this."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any, TypeVar

FEWEST_CHILDREN = 5
"""From fewer, an interval or a correlation looks far surer than it is."""

_Z = NormalDist().inv_cdf(0.975)

Months = TypeVar("Months")
"""A number, a NumPy array or a PyTorch tensor."""


def error_months(model_months: Months, reader_months: Months, *, at_or_above: Any, at_or_below: Any) -> Months:
    """The model's age less the reader's, where a result that is only a bound agrees with every age beyond it.

    "At or above 16 years" is no error against a reader's 18, and an error of +12 against her 15. "At or below" is the
    same for an infant. The two flags are truth values, or arrays of them.
    """
    error = model_months - reader_months  # type: ignore[operator]
    agrees = (at_or_above & (error < 0)) | (at_or_below & (error > 0))
    return error - error * agrees


def student_interval(values: Iterable[tuple[str, float]]) -> tuple[float, float] | None:
    """The 95% interval of the mean of (child, value) pairs, clustered by child, since one child's images err alike.

    Among ten children, a percentile bootstrap would call one of two equal models the better twice too often.
    """
    children = defaultdict(list)
    for child, value in values:
        children[child].append(value)
    count, groups = sum(map(len, children.values())), len(children)
    if groups < FEWEST_CHILDREN:
        return None
    centre = sum(map(sum, children.values())) / count
    squares = sum((sum(own) - centre * len(own)) ** 2 for own in children.values())
    # Abramowitz and Stegun 26.7.5, since the node does without SciPy.
    student = _Z + (_Z**3 + _Z) / (4 * (groups - 1)) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * (groups - 1) ** 2)
    half = student * math.sqrt(squares * groups / (groups - 1)) / count
    return round(centre - half, 2), round(centre + half, 2)


def _more_children(children: int, difference: float, interval: tuple[float, float]) -> int | None:
    """About how many more children's readings would show a difference of this size, four times in five.

    `interval` is its 95% interval so far. None where the difference is so small that thousands would be needed.
    """
    # The interval is 3.92 standard errors wide, and a power of 80% needs a difference of 2.8 of them.
    needed = children * (2.8 * (interval[1] - interval[0]) / 3.92 / difference) ** 2 if difference else math.inf
    return 10 * max(math.ceil((needed - children) / 10), 1) if needed - children < 2000 else None


def not_enough_to_tell(children: int, difference: float, interval: tuple[float, float] | None) -> str:
    """What to say when the interval of the difference between two models' errors holds zero."""
    said = "There are not enough readings to tell which is better"
    if interval is None:
        return f"{said}."
    if more := _more_children(children, difference, interval):
        return f"{said}. Those of about {more} more children would do, if the difference stays as it is."
    return f"{said}, and a difference as small as this one would take thousands more."
