"""Any text, in any script, as the markup of a PDF paragraph."""

import threading
from functools import cache
from itertools import groupby
from xml.sax.saxutils import escape

import font_roboto
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont

REGULAR, BOLD = "Roboto", "RobotoMedium"
FONTS_IN_USE = threading.Lock()
"""ReportLab's fonts are shared by all documents, and keep state while one is written."""

# Adobe's standard East Asian fonts, which the viewer supplies, each with the encoding that lists its characters.
_EAST_ASIAN = {"HeiseiKakuGo-W5": "shift_jis", "STSong-Light": "gbk", "HYGothic-Medium": "euc_kr"}


@cache
def register_fonts() -> None:
    for name in (REGULAR, BOLD):
        pdfmetrics.registerFont(TTFont(name, font_roboto.font_files[name]))
    for name in _EAST_ASIAN:
        pdfmetrics.registerFont(UnicodeCIDFont(name))


def printable(text: str) -> bool:
    return all(map(_font_of, text))


def markup(text: str) -> str:
    runs = ((font, escape("".join(run))) for font, run in groupby(text, _font_of))
    return "".join(f'<font name="{font}">{run}</font>' if font in _EAST_ASIAN else run for font, run in runs)


def _font_of(character: str) -> str | None:
    if ord(character) in pdfmetrics.getFont(REGULAR).face.charToGlyph:
        return REGULAR
    return next((font for font, encoding in _EAST_ASIAN.items() if character.encode(encoding, "ignore")), None)
