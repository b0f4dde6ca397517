"""The report as one picture. No patient's name or ID is drawn on it."""

from collections.abc import Sequence

from PIL import Image

from boneage.inference.growth.maturity import Verdict
from boneage.inference.radiograph import Radiograph
from boneage.inference.references import ReferenceHand
from boneage.inference.regions import Box
from boneage.node.clinic.result import Result
from boneage.node.clinic.trend import Earlier
from boneage.node.reports import panes, wording
from boneage.node.reports.canvas import DARK, Canvas, Colour, text_width, wrap
from boneage.node.reports.charts import draw_growth_chart

_PANEL = 600
_PADDING = 24
_NOTE_SIZE, _NOTE_LEADING = 14, 20
_EARLIER_LISTED = 5


def draw(result: Result, radiograph: Radiograph | None, references: Sequence[ReferenceHand] = ()) -> Image.Image:
    return Image.fromarray(paint(result, radiograph, references).pixels)


def paint(result: Result, radiograph: Radiograph | None, references: Sequence[ReferenceHand] = ()) -> Canvas:
    """The picture grows with its notes, so that none is cut off."""
    reference = panes.reference_for(result, radiograph, references)
    width = panes.width(reference) + _PANEL
    # A withdrawn report's hand may be another child's.
    panel = Box((0 if result.withdrawn else width - _PANEL) + _PADDING, 0, width - _PADDING, panes.HEIGHT)
    reason = wrap(wording.refusal(result), 22, panel.right - panel.left) if result.bone_age_months is None else []
    bottom = max(0 if result.withdrawn else panes.HEIGHT, 150 + 32 * len(reason))
    notes = _note_lines(result, width - 2 * _PADDING)
    canvas = Canvas(width, bottom + 22 + _NOTE_LEADING * len(notes), DARK)

    if not result.withdrawn:
        panes.draw_panes(canvas, result, radiograph, reference)
    _draw_headline(canvas, result, panel)
    for index, line in enumerate(reason):
        canvas.text(line, panel.left, 140 + 32 * index, 22, DARK.text)
    if result.bone_age_months is not None:
        _draw_course(canvas, result, panel._replace(top=_draw_figures(canvas, result, panel) + 10))
    canvas.block(0, bottom, width, bottom + 1, DARK.grid)
    for index, (line, colour) in enumerate(notes):
        canvas.text(line, _PADDING, bottom + 26 + _NOTE_LEADING * index, _NOTE_SIZE, colour)
    return canvas


def _note_lines(result: Result, width: int) -> list[tuple[str, Colour]]:
    notes = [
        *((note, DARK.caution) for note in (*wording.changes(result), *wording.cautions(result))),
        (" ".join(wording.omissions(result)), DARK.text),
        (" ".join(wording.conventions(result)), DARK.muted),
        (wording.disclaimer(result), DARK.text),
    ]
    return [(line, colour) for note, colour in notes if note for line in wrap(note, _NOTE_SIZE, width)]


def _draw_headline(canvas: Canvas, result: Result, panel: Box) -> None:
    left, right = panel.left, panel.right
    if result.trial:
        canvas.block(left - _PADDING, 0, right + _PADDING, 38, DARK.caution)
        canvas.text(wording.TRIAL, (left + right) / 2, 27, 22, DARK.background, "centre", bold=True)
    else:
        canvas.text(", ".join(filter(None, ("Bone age", result.scale))), left, 32, 15, DARK.muted)
        if result.header.taken_on:
            canvas.text(f"Study of {result.header.taken_on}", right, 32, 15, DARK.muted, "right")
    colour = DARK.caution if result.bone_age_months is None else DARK.text
    canvas.text(wording.headline(result), left, 84, 38 if wording.bound(result) else 50, colour, bold=True)
    if result.estimate:
        canvas.text(f"Model's 90% interval: {wording.interval(result)}", left, 114, 17, DARK.accent)
        _draw_fitted(canvas, f"Model {result.estimate.model_id}", right - 180, 114, 180, 13, DARK.muted)
    elif result.read_by:
        _draw_fitted(canvas, f"Read by {result.read_by}", left, 114, right - left, 17, DARK.accent)
    if conclusion := wording.conclusion(result):
        word, calm = conclusion.capitalize(), result.verdict in (None, Verdict.NORMAL)
        canvas.block(right - text_width(word, 21, bold=True) - 28, 49, right, 87, DARK.band if calm else DARK.caution)
        canvas.text(word, right - 14, 75, 21, DARK.text if calm else DARK.background, "right", bold=True)


def _draw_figures(canvas: Canvas, result: Result, panel: Box) -> int:
    """Returns the height at which they end."""
    figures = wording.comparisons(result)
    pitch = (panel.right - panel.left + 12) / 3
    for index, (label, value) in enumerate(figures):
        x, y = panel.left + pitch * (index % 3), 152 + 46 * (index // 3)
        canvas.text(label, x, y, 13, DARK.muted)
        _draw_fitted(canvas, value, x, y + 20, pitch - 18, 17, DARK.text)
    bottom = 140 + 46 * -(-len(figures) // 3)
    for y in (130, bottom):
        canvas.block(panel.left, y, panel.right, y + 1, DARK.grid)
    return bottom


def _draw_fitted(canvas: Canvas, text: str, x: float, y: float, width: float, size: int, colour: Colour) -> None:
    fitting = (smaller for smaller in range(size, 10, -1) if text_width(text, smaller) <= width)
    canvas.text(text, x, y, next(fitting, 10), colour)


def _draw_course(canvas: Canvas, result: Result, place: Box) -> None:
    """The chart, with the latest of the earlier results beside it."""
    if result.age_months is None:
        return
    listed = result.earlier[-_EARLIER_LISTED:]
    left = place.right - 210
    draw_growth_chart(
        canvas, result, place._replace(right=left - 16 if listed else place.right, bottom=place.bottom - 8)
    )
    if listed:
        some = f", last {len(listed)} of {len(result.earlier)}" * (len(listed) < len(result.earlier))
        canvas.text(f"Earlier results{some}", left, place.top + 13, 13, DARK.muted)
    pitch = min((place.bottom - place.top - 24) / max(len(listed), 1), 58)
    for index, then in enumerate(reversed(listed)):
        y = place.top + 38 + pitch * index
        canvas.text(str(then.taken_on), left, y, 14, DARK.text)
        sign = "≥ " * then.mature + "≤ " * then.at_or_below
        canvas.text(sign + wording.years_and_months(then.bone_age_months), place.right, y, 14, DARK.text, "right", True)
        for row, line in enumerate(_details(then), 1):
            canvas.text(line, left, y + 15 * row, 12, DARK.muted)


def _details(then: Earlier) -> list[str]:
    figures = (
        then.sd_score is not None and f"SD score {wording.sd_score(then)}",
        then.adult_height_cm is not None and f"predicted {wording.whole(then.adult_height_cm)} cm",
        then.entered_by and "entered from a report",
    )
    pace = "" if then.change_per_year is None else f"ΔBA/ΔCA since then: {wording.pace(then.change_per_year)}"
    return list(filter(None, (", ".join(each for each in figures if isinstance(each, str)), pace)))
