"""The evaluation page's plots and radiographs, as data URLs."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from boneage.inference.radiograph import Pixels, Radiograph, Sex
from boneage.inference.reading import read_radiograph
from boneage.inference.regions import Regions
from boneage.training.case import Case
from boneage.training.evaluation.outcomes import Scored

_SEXES = {Sex.FEMALE: ("Girls", "#c2571a", "o"), Sex.MALE: ("Boys", "#1f6fb2", "^")}
_REGION_COLOURS = ("#68beff", "#ffc45c", "#7ee0a8")
_THUMBNAIL_PX = 420


def regression(scored: Sequence[Scored]) -> str:
    labels, ages = _readings(scored)
    figure, axes = _scatter(scored, labels, ages, "Label, months", "Model, months")
    ends = np.array([0, max(labels.max(), ages.max()) + 6])
    axes.plot(ends, ends, color="#777", linewidth=0.8, label="Agreement")
    if np.ptp(labels):
        slope, offset = np.polyfit(labels, ages, 1)
        fit = f"Fit: {slope:.3f} × label {offset:+.1f}"
        axes.plot(ends, slope * ends + offset, "--", color="#111", linewidth=1, label=fit)
    axes.legend(frameon=False, loc="upper left")
    return _plot_url(figure)


def bland_altman(scored: Sequence[Scored]) -> str:
    labels, ages = _readings(scored)
    errors = ages - labels
    figure, axes = _scatter(scored, (labels + ages) / 2, errors, "Mean of both, months", "Model less label, months")
    lines = {"Bias": errors.mean()}
    if errors.size > 1:
        lines |= {f"{z:+.2f} SD": errors.mean() + z * errors.std(ddof=1) for z in (-1.96, 1.96)}
    for name, level in lines.items():
        axes.axhline(level, color="#111", linewidth=0.9, linestyle="-" if name == "Bias" else "--")
        axes.text(1.01, level, f"{name}\n{level:+.1f}", transform=axes.get_yaxis_transform(), va="center", size=9)
    return _plot_url(figure)


def thumbnail(case: Case, regions: Regions | None) -> str | None:
    radiograph = read_radiograph(case.path, policy=None)
    if not isinstance(radiograph, Radiograph):
        return None
    black, white = np.percentile(_between_the_regions(radiograph, regions), (1, 99.7))
    grey = np.clip((radiograph.pixels - black) * 255 / max(white - black, 1), 0, 255)
    picture = Image.fromarray(grey.astype(np.uint8)).convert("RGB")
    picture.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
    if regions:
        shown = regions.scaled(picture.width / radiograph.columns, picture.height / radiograph.rows)
        for box, colour in zip(shown.boxes, _REGION_COLOURS, strict=True):
            ImageDraw.Draw(picture).rectangle(box, outline=colour)
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return _url("jpeg", file)


def _between_the_regions(radiograph: Radiograph, regions: Regions | None) -> Pixels:
    """The pixels that set the window: a bright marker beside the hand would leave its bones dark."""
    if regions is None:
        return radiograph.pixels[::3, ::3]
    rows, columns = radiograph.pixels.shape
    edges = np.array(regions.scaled(columns / radiograph.columns, rows / radiograph.rows).boxes[1:], int)
    (left, top), (right, bottom) = edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)
    return radiograph.pixels[top : bottom + 1, left : right + 1]


def _readings(scored: Sequence[Scored]) -> NDArray[np.float64]:
    return np.array([(each.label_months, each.assessment.bone_age_months) for each in scored]).T


def _scatter(
    scored: Sequence[Scored], x: NDArray[np.float64], y: NDArray[np.float64], across: str, up: str
) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, 4.6), dpi=160, layout="constrained")
    axes = figure.subplots()
    opacity = float(np.clip(12 / np.sqrt(len(scored)), 0.12, 0.8))
    for sex, (name, colour, marker) in _SEXES.items():
        own = np.array([each.case.sex is sex for each in scored])
        axes.scatter(x[own], y[own], s=12, color=colour, marker=marker, alpha=opacity, linewidths=0, label=name)
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _plot_url(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png")
    return _url("png", file)


def _url(kind: str, file: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
