"""Runs the regional network, and turns its outputs into an age for each region."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from boneage.inference.cascade import male_input
from boneage.inference.crops import Hand
from boneage.inference.manifest import Limits, Line
from boneage.inference.radiograph import Sex
from boneage.inference.regions import Region

if TYPE_CHECKING:
    from boneage.inference.engines import Engine

_PLAINLY_VISIBLE = 0.9
_FAR_SPREADS = 4


class RegionEstimate(NamedTuple):
    """The graph's outputs for one region of one hand, before calibration."""

    months: float
    spread: float
    visible: float
    """From 0 to 1: that nothing hides the region's bones."""


RegionEstimates = Mapping[Region, RegionEstimate]
_FINGERS, _VISIBLE = list(Region).index(Region.FINGERS), RegionEstimate._fields.index("visible")


def estimate_regions(engine: "Engine", hands: Sequence[Hand], sexes: Sequence[Sex]) -> list[RegionEstimates]:
    if not hands:
        return []
    crops = [hand.region_crops() for hand in hands]
    inputs = {name: np.stack([each[name] for each in crops]) for name in crops[0]}
    outputs = engine.run(inputs | {"male": male_input(sexes)})
    values = np.stack([outputs[name] for name in RegionEstimate._fields], axis=2)
    if not np.isfinite(values).all():
        raise FloatingPointError("The regional network gave a value that is not a number")
    values[[hand.fingers_burnt_out() for hand in hands], _FINGERS, _VISIBLE] = 0
    return [dict(zip(Region, map(RegionEstimate._make, hand), strict=True)) for hand in values.tolist()]


def hidden_regions(estimates: RegionEstimates, hand_months: float, line: Line, limits: Limits) -> list[Region]:
    """Those for which the hand is refused.

    One is enough if it is surely hidden. Mere doubt takes two regions, and an age far from the whole hand's as well.
    """
    doubtful = {region: each for region, each in estimates.items() if each.visible < _PLAINLY_VISIBLE}
    far = any(abs(line(each.months) - hand_months) > _FAR_SPREADS * each.spread for each in doubtful.values())
    if far and len(doubtful) > 1:
        return list(doubtful)
    return [region for region, each in estimates.items() if each.visible < limits.visible_score]


def region_ages(
    estimates: RegionEstimates, hand_months: float, sex: Sex, line: Line, limits: Limits
) -> Iterator[tuple[Region, float, bool]]:
    """Each region that can tell an age: its months, and whether they are only a lower bound.

    An infant's regions have no epiphyses to read. In a hand past a region's end, a lower reading is mostly noise.
    """
    for region, estimate in estimates.items():
        months, end_months = line(estimate.months), limits.end_months(sex, region)
        if estimate.visible < _PLAINLY_VISIBLE:
            continue
        if months >= end_months:
            yield region, end_months, True
        elif limits.youngest_months <= min(months, hand_months) and hand_months < end_months:
            yield region, months, False


def discordance(estimates: RegionEstimates, ages: Sequence[tuple[Region, float, bool]]) -> tuple[float, Region, Region]:
    """The widest gap between two regions, in their combined spreads, with the older and the younger of them.

    A bound can be the older of a pair, since its true age only widens the gap, but never the younger.
    """
    gaps = (
        ((high - low) / math.hypot(estimates[older].spread, estimates[younger].spread), older, younger)
        for (older, high, _), (younger, low, bound) in permutations(ages, 2)
        if not bound
    )
    return max(gaps, default=(0.0, Region.FINGERS, Region.FINGERS))
