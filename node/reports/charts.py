"""The chart of bone age against the child's age."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boneage.inference.growth.maturity import LIMIT_SD
from boneage.inference.regions import Box
from boneage.node.clinic.result import Result
from boneage.node.reports.canvas import Canvas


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
    """Bone age against age: the band is ±2 SD of healthy children, and the bar the model's interval."""
    assert result.age_months is not None
    assert result.bone_age_months is not None
    theme = canvas.theme
    earlier = [(then.age_months, then.bone_age_months) for then in result.earlier]
    points = np.array([*earlier, (result.age_months, result.bone_age_months)])
    extent = [*points.flat, *(result.interval_months or ())[: 1 if result.mature else 2]]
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
    ticks = up.ticks
    for months, x, y in zip(ticks, across(ticks).round().tolist(), up(ticks).round().tolist(), strict=True):
        canvas.block(x, up.end, x + 1, up.start, theme.grid)
        canvas.block(across.start, y, across.end, y + 1, theme.grid)
        canvas.text(f"{months / 12:g}", x, up.start + 17, 12, theme.muted, "centre")
        canvas.text(f"{months / 12:g}", across.start - 7, y + 4, 12, theme.muted, "right")
    canvas.line([(across.start, up.start), (across.end, up.end)], theme.muted)

    path = np.column_stack([across(points[:, 0]), up(points[:, 1])])
    canvas.line(path, theme.text)
    for point, then in zip(path[:-1], result.earlier, strict=True):
        canvas.dot(point, 4, theme.text)
        if then.entered_by:
            canvas.dot(point, 2, theme.background)
    if result.interval_months:
        x, (low, high) = path[-1, 0], up(result.interval_months)
        canvas.block(x - 0.5, up.end if result.mature else high, x + 1.5, low, theme.accent)
        for y in (low,) if result.mature else (high,) if result.at_or_below else (low, high):
            canvas.block(x - 4.5, y - 1, x + 5.5, y + 1, theme.accent)
    if not (result.mature or result.at_or_below):  # A bound is no estimate.
        canvas.dot(path[-1], 5, theme.accent)
