"""Runs the cascade network on a hand's crops."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boneage.inference.radiograph import Sex

if TYPE_CHECKING:
    from boneage.inference.engines import Engine


class Estimate(NamedTuple):
    """The graph's outputs for one hand, before calibration."""

    features: NDArray[np.float32]
    months: float
    spread: float
    """The error that the network expects of itself, in months."""
    whole: float
    """From 0 to 1: that this is a whole, flat hand, sharp enough to read."""
    distribution: NDArray[np.float32]

    def distribution_about(self, months: float) -> tuple[float, ...]:
        """The softmax, moved so that its median is this age: the last unit and calibration shift the bins' meaning."""
        bins = np.arange(len(self.distribution))
        median = np.interp(0.5, np.cumsum(self.distribution) - self.distribution / 2, bins)
        moved = np.interp(bins + median - months, bins, self.distribution, left=0, right=0)
        return tuple((moved / (moved.sum() or 1)).round(5).tolist())


def male_input(sexes: Sequence[Sex]) -> NDArray[np.float32]:
    return np.array([[Sex(sex) is Sex.MALE] for sex in sexes], np.float32)


def estimate(
    engine: "Engine", crops: Sequence[NDArray[np.float32]], sexes: Sequence[Sex], mirror_average: bool
) -> list[Estimate]:
    if not crops:
        return []
    views = [*crops, *(crop[..., ::-1] for crop in crops)] if mirror_average else crops
    male = male_input([*sexes] * (len(views) // len(crops)))
    outputs = engine.run({"crops": np.stack(views), "male": male})
    means = [outputs[name].reshape(-1, len(crops), *outputs[name].shape[1:]).mean(axis=0) for name in Estimate._fields]
    if not all(np.isfinite(mean).all() for mean in means):
        raise FloatingPointError("The cascade gave a value that is not a number")
    return [
        Estimate(features, float(months), float(spread), float(whole), distribution)
        for features, months, spread, whole, distribution in zip(*means, strict=True)
    ]
