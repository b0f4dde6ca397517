"""A child's growth charts, as the lines, marks and labels of an SVG picture."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from boneage.inference.assessment import Scale
from boneage.inference.growth.maturity import LIMIT_SD
from boneage.inference.growth.published import published_column
from boneage.inference.growth.sd_table import SdCurve
from boneage.node.console.children import Child
from boneage.node.reports.wording import whole, years_and_months

Point = tuple[float, float]

_LEFT, _TOP, _RIGHT, _BOTTOM = 44, 12, 34, 46
_CENTILES = (3, 10, 25, 50, 75, 90, 97)
_CDC_YEARS = (2, 20)


class Line(NamedTuple):
    kind: str
    points: str


class Mark(NamedTuple):
    kind: str
    x: float
    y: float
    text: str


@dataclass
class Chart:
    """Across is the age in years. `kind` is a class of the style sheet, and for a label its anchor."""

    title: str
    caption: str
    across: tuple[int, int]
    up: tuple[int, int]
    up_step: int
    width: int = 580
    height: int = 400
    lines: list[Line] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    labels: list[Mark] = field(default_factory=list)

    def __post_init__(self) -> None:
        (first, last), (low, high) = self.across, self.up
        for years in range(first, last + 1, 1 if last - first < 13 else 2):
            self.line("grid", [(years, low), (years, high)])
            self.label("middle", (years, low), str(years), down=19)
        for value in range(low, high + 1, self.up_step):
            self.line("grid", [(first, value), (last, value)])
            self.label("end", (first, value), str(value), right=-7)
        self.label("middle", ((first + last) / 2, low), "Age, years", down=40)

    def line(self, kind: str, points: Iterable[Point]) -> None:
        self.lines.append(Line(kind, " ".join("{},{}".format(*self._place(point)) for point in points)))

    def mark(self, kind: str, point: Point, text: str) -> None:
        self.marks.append(Mark(kind, *self._place(point), text))

    def label(self, anchor: str, point: Point, text: str, right: float = 0, down: float = 4) -> None:
        x, y = self._place(point)
        self.labels.append(Mark(anchor, x + right, y + down, text))

    def _place(self, point: Point) -> Point:
        """What lies beyond an axis is put on it."""
        x = np.interp(point[0], self.across, (_LEFT, self.width - _RIGHT))
        y = np.interp(point[1], self.up, (self.height - _BOTTOM, _TOP))
        return round(float(x), 1), round(float(y), 1)


def charts(child: Child, sd_curve: SdCurve | None) -> list[Chart]:
    """Those for which the child has figures."""
    return [chart for chart in (_bone_ages(child, sd_curve), _heights(child)) if chart]


def _bone_ages(child: Child, sd_curve: SdCurve | None) -> Chart | None:
    plotted = [
        ((visit.age_months / 12, visit.bone_age_months / 12), visit)
        for visit in child.visits
        if visit.age_months is not None and visit.bone_age_months is not None and visit.scale is Scale.GREULICH_PYLE
    ]
    if not plotted:
        return None
    ages, bone_ages = zip(*(point for point, _ in plotted), strict=True)
    across = _span(ages, 1.5, 1)
    ends = [months / 12 for _, visit in plotted if not visit.bound for months in visit.interval_months or ()]
    up = _span([*bone_ages, *ends, *across], 1, 1)
    caption = "A bar is the model's 90% interval. A hollow point is a bound, or from an old report."
    chart = Chart("Bone age, years", caption, across, up, 1 if up[1] - up[0] < 13 else 2)
    if sd_curve:
        chart.caption = f"The band is ±{LIMIT_SD} SD of healthy children. {caption}"
        sds = [(years, sd / 12) for years in _steps(*across) if (sd := sd_curve.at(years * 12))]
        upper, lower = ([(years, years + side * LIMIT_SD * sd) for years, sd in sds] for side in (1, -1))
        chart.line("band", upper + lower[::-1])
    chart.line("median", [(years, years) for years in across])
    chart.line("trend", [point for point, _ in plotted])
    for point, visit in plotted:
        if visit.interval_months and not visit.bound:
            chart.line("interval", [(point[0], months / 12) for months in visit.interval_months])
        hollow = visit.bound or visit.entered_by
        chart.mark("hollow" if hollow else "", point, f"{visit.taken_on}: {years_and_months(point[1] * 12)}")
    return chart


def _heights(child: Child) -> Chart | None:
    plotted = [
        ((visit.age_months / 12, visit.height_cm), visit)
        for visit in child.visits
        if visit.age_months is not None and visit.height_cm and child.sex in ("F", "M")
    ]
    if not plotted:
        return None
    latest = plotted[-1][1]
    at_bone_age = [
        ((visit.bone_age_months / 12, point[1]), point)
        for point, visit in plotted
        if visit.bone_age_months is not None and not visit.bound and visit.scale is Scale.GREULICH_PYLE
    ]
    ages = [point[0] for point, _ in (*plotted, *at_bone_age)]
    across = _span(ages, 1, 1)[0], max(_CDC_YEARS[1], math.ceil(max(ages)))
    years = _steps(min(max(across[0], _CDC_YEARS[0]), _CDC_YEARS[1]), _CDC_YEARS[1])
    curves = {centile: _centile_curve(child.sex, years, centile) for centile in _CENTILES}
    adult = [cm for cm in (latest.adult_height_cm, *(latest.adult_height_range_cm or ()), child.target_height_cm) if cm]
    up = _span([*adult, *(point[1] for point, _ in plotted), curves[3][0][1], curves[97][-1][1]], 2, 10)
    chart = Chart("Height, cm", "CDC 2000 centiles. A hollow point is the same height at the bone age.", across, up, 10)
    for centile, curve in curves.items():
        chart.line("median" if centile == 50 else "centile", curve)
        if centile in (3, 50, 97):
            chart.label("start", curve[-1], str(centile), right=6)
    chart.line("trend", [point for point, _ in plotted])
    for shifted, point in at_bone_age:
        chart.line("lead-in", [point, shifted])
        chart.mark("hollow", shifted, f"At the bone age of {years_and_months(shifted[0] * 12)}")
    for point, visit in plotted:
        chart.mark("", point, f"{visit.taken_on}: {point[1]:g} cm")
    if latest.adult_height_cm:
        chart.caption += " Amber is the latest predicted adult height, with its range."
        chart.line("predicted", [(19, cm) for cm in latest.adult_height_range_cm or ()])
        chart.mark("predicted", (19, latest.adult_height_cm), f"Predicted: {whole(latest.adult_height_cm)} cm")
    if child.target_height_cm:
        chart.caption += " Green is the target height."
        chart.mark("target", (19.6, child.target_height_cm), f"Target: {whole(child.target_height_cm)} cm")
    return chart


def _centile_curve(sex: str, years: Sequence[float], centile: int) -> list[Point]:
    ages, *columns = (published_column("cdc_stature_lms.csv", sex, name) for name in ("age_months", "l", "m_cm", "s"))
    power, median, variation = (np.interp(np.multiply(years, 12), ages, column) for column in columns)
    heights = median * (1 + power * variation * NormalDist().inv_cdf(centile / 100)) ** (1 / power)
    return list(zip(years, heights, strict=True))


def _span(values: Sequence[float], margin: float, step: int) -> tuple[int, int]:
    return max(math.floor((min(values) - margin) / step), 0) * step, math.ceil((max(values) + margin) / step) * step


def _steps(first: int, last: int) -> list[float]:
    return [quarter / 4 for quarter in range(4 * first, 4 * last + 1)]
