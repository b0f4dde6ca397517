"""The two charts of a report."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boneage.inference.assessment import Assessment
from boneage.inference.growth.maturity import LIMIT_SD
from boneage.inference.regions import Box
from boneage.node.clinic.result import Result
from boneage.node.reports.canvas import Canvas

_SMOOTHING = np.exp(-0.5 * (np.arange(-12, 13) / 4) ** 2)


@dataclass(frozen=True)
class _Axis:
    """Months to positions. It spans whole years."""

    first: int
    last: int
    start: float
    end: float

    @classmethod
    def around(cls, low: float, high: float, start: float, end: float) -> "_Axis":
        margin = min(max(0.3 * high, 6), 24)
        return cls(max(12 * math.floor((low - margin) / 12), 0), 12 * math.ceil((high + margin) / 12), start, end)

    def __call__(self, months: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(months), (self.first, self.last), (self.start, self.end))

    @property
    def ticks(self) -> list[int]:
        span = self.last - self.first
        step = 6 if span <= 36 else 12 * math.ceil(span / 12 / (abs(self.end - self.start) // 24))
        return [months for months in range(self.first, self.last + 1) if months % step == 0]


def draw_growth_chart(canvas: Canvas, result: Result, place: Box) -> None:
    """Bone age against age: the population's spread is the band, and the model's uncertainty the bar."""
    assert result.age_months is not None
    assert result.bone_age_months is not None
    theme = canvas.theme
    earlier = [(then.age_months, then.bone_age_months) for then in result.earlier]
    points = np.array([*earlier, (result.age_months, result.bone_age_months)])
    extent = [*points.flat, *(result.interval_months or ())]
    across = _Axis.around(min(extent), max(extent), place.left + 26, place.right - 6)
    up = _Axis(across.first, across.last, place.bottom - 38, place.top + 28)

    canvas.text("Bone age (years)", place.left, place.top + 13, 13, theme.muted)
    canvas.text(
        "Chronological age (years)", (across.start + across.end) / 2, place.bottom - 3, 13, theme.muted, "centre"
    )
    if curve := result.sd_curve:
        ages = np.linspace(max(curve.ages_months[0], across.first), min(curve.ages_months[-1], across.last), 80)
        if ages[0] < ages[-1]:
            spread = LIMIT_SD * np.interp(ages, curve.ages_months, curve.sds_months)
            edges = [np.column_stack([across(ages), up(ages + sign * spread)]) for sign in (1, -1)]
            canvas.area(np.vstack([edges[0], edges[1][::-1]]), theme.band)
            canvas.block(place.right - 184, place.top + 3, place.right - 170, place.top + 14, theme.band)
            canvas.text("±2 SD of healthy children", place.right - 164, place.top + 13, 13, theme.muted)
    for months in across.ticks:
        x, y = round(float(across(months))), round(float(up(months)))
        canvas.block(x, up.end, x + 1, up.start, theme.grid)
        canvas.block(across.start, y, across.end, y + 1, theme.grid)
        canvas.text(f"{months / 12:g}", x, up.start + 17, 12, theme.muted, "centre")
        canvas.text(f"{months / 12:g}", across.start - 7, y + 4, 12, theme.muted, "right")
    canvas.line([(across.start, up.start), (across.end, up.end)], theme.muted)

    path = np.column_stack([across(points[:, 0]), up(points[:, 1])])
    canvas.line(path, theme.text)
    for point in path[:-1]:
        canvas.dot(point, 4, theme.text)
    if result.interval_months:
        x, (low, high) = path[-1, 0], up(result.interval_months)
        canvas.block(x - 0.5, up.end if result.mature else high, x + 1.5, low, theme.accent)
        for y in (low,) if result.mature else (low, high):
            canvas.block(x - 4.5, y - 1, x + 5.5, y + 1, theme.accent)
    canvas.dot(path[-1], 5, theme.accent)


def draw_distribution(canvas: Canvas, estimate: Assessment, place: Box) -> None:
    """The network's weights, over the calibrated interval that the report gives."""
    theme = canvas.theme
    # Readers label at the atlas's ages, so the raw weights are a comb.
    weights = np.convolve(estimate.distribution, _SMOOTHING)[len(_SMOOTHING) // 2 :][: len(estimate.distribution)]
    bulk = np.searchsorted(np.cumsum(weights), np.array([0.1, 0.9]) * weights.sum())
    extent = [*bulk, *estimate.interval_months]
    across = _Axis.around(min(extent), max(extent), place.left + 8, place.right - 6)
    floor, ceiling = place.bottom - 38, place.top + 28

    canvas.text("Model's weight on each age", place.left, place.top + 13, 13, theme.muted)
    months = np.arange(across.first, min(across.last + 1, len(weights)))
    if len(months) and weights[months].max() > 0:
        curve = np.column_stack([across(months), floor - (floor - ceiling) * weights[months] / weights[months].max()])
        canvas.area([(curve[0, 0], floor), *curve, (curve[-1, 0], floor)], theme.wash)
    canvas.block(across.start, floor, across.end, floor + 1, theme.muted)
    low, high = across(estimate.interval_months)
    canvas.block(low, floor - 1, across.end if estimate.mature else high, floor + 2, theme.accent)
    canvas.dot((float(across(estimate.bone_age_months)), floor), 5, theme.accent)
    for tick in across.ticks:
        canvas.text(f"{tick / 12:g}", float(across(tick)), floor + 20, 12, theme.muted, "centre")
    caption = "Years; the bar is the 90% interval"
    canvas.text(caption, (across.start + across.end) / 2, place.bottom - 1, 13, theme.muted, "centre")
