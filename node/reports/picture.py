"""The report as one picture. No patient's name or ID is drawn on it."""

from collections.abc import Sequence

from PIL import Image

from boneage.inference.growth.maturity import Verdict
from boneage.inference.radiograph import Radiograph
from boneage.inference.references import ReferenceHand
from boneage.inference.regions import Box
from boneage.node.clinic.result import Result
from boneage.node.reports import wording
from boneage.node.reports.canvas import DARK, Canvas, Colour, text_width, wrap
from boneage.node.reports.charts import draw_distribution, draw_growth_chart
from boneage.node.reports.hand import draw_hand

_WIDTH = 1200
_HAND = (470, 640)
_LEFT, _RIGHT = 498, 1176
_NOTE_SIZE, _NOTE_LEADING = 14, 20
_EARLIER_LISTED = 4


def draw(result: Result, radiograph: Radiograph | None, references: Sequence[ReferenceHand] = ()) -> Image.Image:
    return Image.fromarray(paint(result, radiograph, references).pixels)


def paint(result: Result, radiograph: Radiograph | None, references: Sequence[ReferenceHand] = ()) -> Canvas:
    """The picture grows with its notes, so that none is cut off."""
    notes = _note_lines(result)
    canvas = Canvas(_WIDTH, _HAND[1] + 24 + _NOTE_LEADING * len(notes), DARK)
    draw_hand(canvas, result, radiograph, _HAND)
    if result.header.taken_on:
        canvas.text(f"Study of {result.header.taken_on}", _RIGHT, 36, 15, DARK.muted, "right")
    if result.bone_age_months is None:
        _draw_refusal(canvas, result)
    else:
        _draw_headline(canvas, result)
        _draw_charts(canvas, result, top=_draw_figures(canvas, result))
    canvas.block(0, _HAND[1], _WIDTH, _HAND[1] + 1, DARK.grid)
    for index, (line, colour) in enumerate(notes):
        canvas.text(line, 24, _HAND[1] + 27 + _NOTE_LEADING * index, _NOTE_SIZE, colour)
    return canvas


def _note_lines(result: Result) -> list[tuple[str, Colour]]:
    pressing = {*wording.changes(result), *wording.cautions(result)}
    return [
        (line, DARK.caution if note in pressing else DARK.text if note == wording.DISCLAIMER else DARK.muted)
        for note in wording.notes(result)
        for line in wrap(note, _NOTE_SIZE, _WIDTH - 48)
    ]


def _draw_refusal(canvas: Canvas, result: Result) -> None:
    canvas.text("Bone age", _LEFT, 36, 15, DARK.muted)
    canvas.text("Not assessed", _LEFT, 92, 50, DARK.caution, bold=True)
    for index, line in enumerate(wrap(wording.refusal(result), 22, _RIGHT - _LEFT)):
        canvas.text(line, _LEFT, 148 + 32 * index, 22, DARK.text)


def _draw_headline(canvas: Canvas, result: Result) -> None:
    canvas.text(f"Bone age, {result.scale}", _LEFT, 36, 15, DARK.muted)
    canvas.text(wording.bone_age(result), _LEFT, 90, 42 if result.mature else 52, DARK.text, bold=True)
    if result.estimate:
        canvas.text(f"Model's 90% interval: {wording.interval(result)}", _LEFT, 122, 18, DARK.accent)
        canvas.text(f"Model {result.estimate.model_id}", _RIGHT, 122, 13, DARK.muted, "right")
    else:
        canvas.text(f"Read by {result.read_by}", _LEFT, 122, 18, DARK.accent)
    if (maturity := result.maturity) and maturity.verdict:
        verdict = maturity.verdict.capitalize()
        normal = maturity.verdict is Verdict.NORMAL
        canvas.block(
            _RIGHT - text_width(verdict, 21, bold=True) - 28, 55, _RIGHT, 93, DARK.band if normal else DARK.caution
        )
        canvas.text(verdict, _RIGHT - 14, 81, 21, DARK.text if normal else DARK.background, "right", bold=True)
    canvas.block(_LEFT, 140, _RIGHT, 141, DARK.grid)


def _draw_figures(canvas: Canvas, result: Result) -> int:
    """Returns the height at which they end."""
    figures = wording.comparisons(result)
    pitch = (_RIGHT - _LEFT) / 3
    for index, (label, value) in enumerate(figures):
        x, y = _LEFT + pitch * (index % 3), 166 + 52 * (index // 3)
        size = next((size for size in range(18, 12, -1) if text_width(value, size) <= pitch - 18), 12)
        canvas.text(label, x, y, 13, DARK.muted)
        canvas.text(value, x, y + 22, size, DARK.text)
    bottom = 154 + 52 * -(-len(figures) // 3)
    canvas.block(_LEFT, bottom, _RIGHT, bottom + 1, DARK.grid)
    return bottom


def _draw_charts(canvas: Canvas, result: Result, top: int) -> None:
    top, bottom, left = top + 14, _HAND[1] - 14, _LEFT
    if result.age_months is not None:
        draw_growth_chart(canvas, result, Box(left, top, left + 390, bottom))
        left += 416
    listed = len(result.earlier[-_EARLIER_LISTED:])
    if result.estimate and result.estimate.distribution:
        floor = bottom - (34 + 19 * listed if listed else 0)
        draw_distribution(canvas, result.estimate, Box(left, top, _RIGHT, floor))
        top = floor + 16
    if listed:
        _draw_earlier(canvas, result, left, top + 13)


def _draw_earlier(canvas: Canvas, result: Result, left: int, y: int) -> None:
    columns = (left, left + 90)
    for x, heading in zip(columns, ("Earlier study", "Bone age"), strict=True):
        canvas.text(heading, x, y, 13, DARK.muted)
    canvas.text("Per year since", _RIGHT, y, 13, DARK.muted, "right")
    for then in reversed(result.earlier[-_EARLIER_LISTED:]):
        y += 19
        canvas.text(str(then.taken_on), columns[0], y, 14, DARK.text)
        canvas.text("≥ " * then.mature + wording.years_and_months(then.bone_age_months), columns[1], y, 14, DARK.text)
        if then.change_per_year is not None:
            canvas.text(f"{then.change_per_year:+.2f} y", _RIGHT, y, 14, DARK.text, "right")
