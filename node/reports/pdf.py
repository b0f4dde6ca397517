"""The report as a page to print. Unlike the picture it names the patient, since paper has no header."""

from collections.abc import Sequence
from io import BytesIO

from PIL import Image as Pillow
from reportlab import rl_config
from reportlab.lib.colors import Color
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfgen.canvas import Canvas as Page
from reportlab.platypus import Flowable, HRFlowable, Image, KeepInFrame, Paragraph, SimpleDocTemplate, Spacer, Table

from boneage.inference.growth.maturity import Verdict
from boneage.inference.radiograph import Radiograph
from boneage.inference.reading.policy import MANUFACTURER
from boneage.inference.references import ReferenceHand
from boneage.inference.regions import Box
from boneage.node.clinic.result import Result
from boneage.node.reports import instance, panes, wording
from boneage.node.reports.canvas import DARK, LIGHT, Canvas, Colour
from boneage.node.reports.charts import draw_growth_chart
from boneage.node.reports.lettering import BOLD, FONTS_IN_USE, REGULAR, markup, printable, register_fonts

rl_config.useA85 = False  # Spelling the images in ASCII would take most of the time.

_MARGIN = 40
_WIDTH = 503
_PANES_HEIGHT = 240
_CHART_WIDTH = 225
_EARLIER_LISTED = 12
_LONGEST_IDENTIFIER = 200
_FLUSH = [("VALIGN", (0, 0), (-1, -1), "TOP"), ("LEFTPADDING", (0, 0), (-1, -1), 0)]


def write(result: Result, radiograph: Radiograph | None, references: Sequence[ReferenceHand] = ()) -> bytes:
    file = BytesIO()
    with FONTS_IN_USE:
        register_fonts()
        document = SimpleDocTemplate(
            file,
            pagesize=A4,
            title=instance.title(result),
            author=MANUFACTURER,
            initialFontName=REGULAR,
            **dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), _MARGIN),
        )

        # A second sheet could be parted from the patient's name.
        story = [KeepInFrame(0, 0, _story(result, radiograph, references), mode="shrink")]
        document.afterPage = lambda: _stamp(document.canv, result)
        document.build(story)
    return file.getvalue()


def _stamp(page: Page, result: Result) -> None:
    page.setFont(REGULAR, 8)
    page.drawRightString(A4[0] - _MARGIN - 6, 28, f"Issued {wording.moment(result.issued_at)}")
    if result.trial:
        page.saveState()
        page.translate(A4[0] / 2, A4[1] / 2)
        page.rotate(30)
        page.setFont(BOLD, 130)
        page.setFillColor(_ink(DARK.caution), alpha=0.35)
        page.drawCentredString(0, -40, "TRIAL")
        page.restoreState()


def _story(result: Result, radiograph: Radiograph | None, references: Sequence[ReferenceHand]) -> list[Flowable]:
    title = "Bone age report withdrawn" if result.withdrawn else "Bone age report"
    story = [
        _text(wording.TRIAL, 18, LIGHT.caution, bold=True) if result.trial else _text(title, 18, bold=True),
        *_identity(result),
        *(_text(change, 9.5, LIGHT.caution) for change in wording.changes(result)),
        HRFlowable(width="100%", color=_ink(LIGHT.grid), spaceAfter=8),
    ]
    paragraph = wording.dictation(result)
    if result.withdrawn:  # Its hand may be another child's.
        story += _headline(result)
    else:
        story.append(_beside(_hands(result, radiograph, references), _headline(result)))
        if result.bone_age_months is not None:
            story += [Spacer(0, 4), _figures(result)]
        story += [_heading("For dictation"), _text(paragraph, 9.5)]
    if listed := result.earlier[-_EARLIER_LISTED:]:
        some = f", the last {len(listed)} of {len(result.earlier)}" * (len(listed) < len(result.earlier))
        story += [_heading(f"Earlier results{some}"), *(_text(wording.earlier(then), 9) for then in reversed(listed))]
    notes = (*wording.cautions(result), *wording.omissions(result), *wording.conventions(result))
    if unsaid := [note for note in notes if note not in paragraph]:
        story += [_heading("Notes"), _text(" ".join(unsaid), 8.5, LIGHT.muted)]
    return [*story, _text(wording.disclaimer(result), 9, bold=True, space_before=8)]


def _identity(result: Result) -> list[Flowable]:
    header = result.header
    fields = {
        "Patient": _name(header.patient_name),
        "Patient ID": header.patient_id,
        "Birth date": result.birth_date,
        "Study date": header.taken_on,
        "Accession number": header.accession_number,
    }
    cells = [
        [_text(label, 8, LIGHT.muted), _text(str(value or "not recorded")[:_LONGEST_IDENTIFIER], 10)]
        for label, value in fields.items()
    ]
    table = Table([cells], [_WIDTH * share for share in (0.33, 0.19, 0.145, 0.145, 0.19)], style=_FLUSH, spaceBefore=6)
    if (verbatim := header.verbatim_in_force) and not verbatim.legible:
        doubt = "The image does not rightly declare its character set, so the name and IDs may be misprinted here."
        return [table, _text(doubt, 9.5, LIGHT.caution)]
    return [table]


def _name(stated: str) -> str:
    """In those of its scripts that the fonts have."""
    name = wording.person("=".join(filter(printable, stated.split("="))))
    return name if name or printable(stated) else "See the DICOM header: this page's fonts lack the name's script"


def _hands(result: Result, radiograph: Radiograph | None, references: Sequence[ReferenceHand]) -> Image:
    reference = panes.reference_for(result, radiograph, references)
    canvas = Canvas(panes.width(reference), panes.HEIGHT, DARK, scale=2)
    panes.draw_panes(canvas, result, radiograph, reference)
    return _image(canvas, _PANES_HEIGHT * panes.width(reference) / panes.HEIGHT)


def _headline(result: Result) -> list[Flowable]:
    if result.bone_age_months is None:
        return [_text(wording.headline(result), 24, LIGHT.caution, bold=True), _text(wording.refusal(result), 11)]
    lines = [
        _text("Bone age", 10, LIGHT.muted),
        *([_text(bound, 16, bold=True)] if (bound := wording.bound(result)) else []),
        _text(wording.years_and_months(result.bone_age_months), 24, bold=True),
    ]
    if conclusion := wording.conclusion(result):
        colour = LIGHT.text if result.verdict in (None, Verdict.NORMAL) else LIGHT.caution
        lines.append(_text(conclusion.capitalize(), 16, colour, bold=True))
    return lines + [_text(caution, 8.5, LIGHT.caution, space_before=6) for caution in wording.cautions(result)[:2]]


def _figures(result: Result) -> Flowable:
    rows = [[_text(label, 8.5, LIGHT.muted), _text(value, 9)] for label, value in wording.summary(result)]
    padding = [(side, (0, 0), (-1, -1), 1) for side in ("TOPPADDING", "BOTTOMPADDING")]
    style = [*_FLUSH, *padding, ("LINEABOVE", (0, 0), (-1, -1), 0.4, _ink(LIGHT.grid))]
    if result.age_months is None:
        return Table(rows, [100, _WIDTH - 100], style=style)
    canvas = Canvas(380, 310, LIGHT, scale=2)
    draw_growth_chart(canvas, result, Box(0, 0, 376, 304))
    table = Table(rows, [100, _WIDTH - _CHART_WIDTH - 116], style=style)
    return Table([[table, _image(canvas, _CHART_WIDTH)]], [_WIDTH - _CHART_WIDTH, _CHART_WIDTH], style=_FLUSH)


def _beside(image: Image, texts: list[Flowable]) -> Table:
    return Table([[image, texts]], [image.drawWidth + 14, _WIDTH - image.drawWidth - 14], style=_FLUSH)


def _image(canvas: Canvas, width: float) -> Image:
    file = BytesIO()
    Pillow.fromarray(canvas.pixels).save(file, "JPEG", quality=90, subsampling=0)
    return Image(file, width, width * canvas.pixels.shape[0] / canvas.pixels.shape[1])


def _heading(text: str) -> Paragraph:
    return _text(text, 10, bold=True, space_before=8)


def _text(text: str, size: float, colour: Colour = LIGHT.text, bold: bool = False, space_before: int = 0) -> Paragraph:
    font = BOLD if bold else REGULAR
    style = ParagraphStyle(
        "", fontName=font, fontSize=size, leading=size * 1.35, textColor=_ink(colour), spaceBefore=space_before
    )
    return Paragraph(markup(text), style)


def _ink(colour: Colour) -> Color:
    return Color(*(level / 255 for level in colour))
