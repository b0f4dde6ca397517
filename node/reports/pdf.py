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

from boneage.inference.radiograph import Radiograph
from boneage.inference.reading.policy import MANUFACTURER
from boneage.inference.references import ReferenceHand
from boneage.inference.regions import Box
from boneage.node.clinic.result import Result
from boneage.node.reports import instance, wording
from boneage.node.reports.canvas import LIGHT, Canvas, Colour
from boneage.node.reports.charts import draw_distribution, draw_growth_chart
from boneage.node.reports.hand import draw_hand
from boneage.node.reports.lettering import BOLD, FONTS_IN_USE, REGULAR, markup, printable, register_fonts

rl_config.useA85 = False  # Spelling the images in ASCII would take most of the time.

_MARGIN = 40
_WIDTH = 503
_HAND_WIDTH = 200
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

        def footer(page: Page, _: SimpleDocTemplate) -> None:
            page.setFont(REGULAR, 8)
            page.drawString(_MARGIN + 6, 28, wording.DISCLAIMER)
            issued = f"Issued {result.issued_at:%Y-%m-%d %H:%M}"
            page.drawRightString(A4[0] - _MARGIN - 6, 28, issued)

        # A second sheet could be parted from the patient's name.
        document.build([KeepInFrame(0, 0, _story(result, radiograph), mode="shrink")], onFirstPage=footer)
    return file.getvalue()


def _story(result: Result, radiograph: Radiograph | None) -> list[Flowable]:
    hand = Canvas(380, 500, LIGHT, scale=2)
    draw_hand(hand, result, radiograph, (380, 500))
    widths = [_HAND_WIDTH + 16, _WIDTH - _HAND_WIDTH - 16]
    story = [
        _text("Bone age report", 18, bold=True),
        _identity(result),
        *(_text(change, 9.5, LIGHT.caution) for change in wording.changes(result)),
        HRFlowable(width="100%", color=_ink(LIGHT.grid), spaceAfter=8),
        Table([[_image(hand, _HAND_WIDTH), _figures(result, widths[1])]], widths, style=_FLUSH),
    ]
    if result.bone_age_months is not None:
        story += [Spacer(0, 8), *_charts(result), _heading("For dictation"), _text(wording.dictation(result), 9.5)]
    if result.earlier:
        story += [_heading("Earlier results"), *(_text(wording.earlier(then), 9) for then in reversed(result.earlier))]
    if notes := [*wording.omissions(result), *wording.conventions(result)]:
        story += [_heading("Notes"), *(_text(note, 8.5, LIGHT.muted) for note in notes)]
    return story


def _identity(result: Result) -> Table:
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
    return Table([cells], [_WIDTH * share for share in (0.33, 0.19, 0.145, 0.145, 0.19)], style=_FLUSH, spaceBefore=6)


def _name(stated: str) -> str:
    """In those of its scripts that the fonts have."""
    name = wording.person("=".join(filter(printable, stated.split("="))))
    return name if name or printable(stated) else "See the DICOM header: this page's fonts lack the name's script"


def _figures(result: Result, width: float) -> list[Flowable]:
    if result.bone_age_months is None:
        return [_text("Not assessed", 24, LIGHT.caution, bold=True), Spacer(0, 6), _text(wording.refusal(result), 11)]
    rows = [[_text(label, 9, LIGHT.muted), _text(value, 9.5)] for label, value in wording.summary(result)]
    style = [*_FLUSH, ("LINEABOVE", (0, 0), (-1, -1), 0.4, _ink(LIGHT.grid)), ("BOTTOMPADDING", (0, 0), (-1, -1), 2)]
    return [_text(wording.bone_age(result), 24, bold=True), Spacer(0, 4), Table(rows, [108, width - 114], style=style)]


def _charts(result: Result) -> list[Flowable]:
    canvas, left = Canvas(800, 290, LIGHT, scale=2), 0
    if result.age_months is not None:
        draw_growth_chart(canvas, result, Box(0, 0, 420, 284))
        left = 460
    if result.estimate and result.estimate.distribution:
        draw_distribution(canvas, result.estimate, Box(left, 0, 796, 284))
    elif not left:
        return []
    return [_image(canvas, _WIDTH)]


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
