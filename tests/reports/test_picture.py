import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boneage.inference.radiograph import Radiograph
from boneage.inference.regions import Box, Regions
from boneage.node.clinic.forms import DEFAULT_FORMS, Form
from boneage.node.clinic.result import Amendment, Result
from boneage.node.reports import wording
from boneage.node.reports.canvas import Canvas, text_width
from boneage.node.reports.hand import upright
from boneage.node.reports.picture import draw
from tests.reports.cases import VARIED, assessment, header, radiograph, result, written


@pytest.fixture
def lettered(monkeypatch):
    """Draws a result, and gives each text with the box that it takes."""
    boxes = []
    put = Canvas.text

    def text(canvas, words, x, y, size, colour, align="left", bold=False):
        width = text_width(words, size, bold)
        left = x - width * {"left": 0, "centre": 0.5, "right": 1}[align]
        boxes.append((words, Box(left, y - 0.75 * size, left + width, y)))
        put(canvas, words, x, y, size, colour, align, bold)

    monkeypatch.setattr(Canvas, "text", text)
    return lambda result, image: (draw(result, image), boxes)


@pytest.mark.parametrize("case", VARIED)
def test_every_figure_and_note_is_drawn_inside_the_picture_and_none_overlaps(case, lettered):
    result = VARIED[case]
    picture, boxes = lettered(result, radiograph())
    text = " ".join(words for words, _ in boxes)
    headline = [wording.refusal(result)] if case == "refused" else [wording.bone_age(result)]
    figures = [] if case == "refused" else [value for _, value in wording.comparisons(result)]
    assert [each for each in (*headline, *figures, *wording.notes(result)) if each not in text] == []
    for index, (words, a) in enumerate(boxes):
        assert 0 <= a.left <= a.right <= picture.width, words
        assert 0 <= a.top <= a.bottom <= picture.height, words
        touching = [
            w for w, b in boxes[:index] if a.left < b.right > b.left < a.right and a.top < b.bottom > b.top < a.bottom
        ]
        assert touching == [], words


def test_it_goes_out_by_default_and_carries_no_name():
    assert Form.PICTURE in DEFAULT_FORMS
    one = written(result(), Form.PICTURE, radiograph())
    other = written(result(PatientName="Other^Name", PatientID="9", AccessionNumber="B1"), Form.PICTURE, radiograph())
    assert np.array_equal(one.pixel_array, other.pixel_array)
    assert np.array_equal(one.pixel_array, draw(result(), radiograph()))


def test_without_pixels_it_says_so_and_names_its_predecessor(lettered):
    _, boxes = lettered(VARIED["corrected"], None)
    assert "no longer keeps this image" in " ".join(words for words, _ in boxes)
    replaced = written(VARIED["corrected"], Form.PICTURE).ReferencedImageSequence[0]
    assert replaced.ReferencedSOPInstanceUID == written(VARIED["full"], Form.PICTURE).SOPInstanceUID


@pytest.mark.parametrize("degrees", [0, 40, 90, 180, 225, 270])
def test_the_hand_is_turned_upright_and_never_mirrored(degrees):
    angle = np.radians(degrees)
    clockwise = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    wrist, finger, thumb = np.array([(0, 400), (0, -400), (400, 0)]) @ clockwise.T + 1000
    pixels = np.random.default_rng(0).integers(0, 3, (1000, 1000), dtype=np.uint8)
    for centre, level in ((wrist, 80), (finger, 160), (thumb, 240)):
        cv2.circle(pixels, np.int32(centre / 2), 50, level, -1)
    regions = Regions(Box(400, 400, 1600, 1600), *(Box(*centre - 100, *centre + 100) for centre in (wrist, finger)))

    shown = np.asarray(upright(Radiograph(pixels, 2000, 2000), regions, (400, 400)))[..., 0].astype(int)

    (wrist_y, wrist_x), (finger_y, finger_x), (_, thumb_x) = (
        np.median(np.argwhere(abs(shown - level) < 4), axis=0) for level in (85, 170, 255)
    )
    assert finger_y < wrist_y - 100
    assert finger_x == pytest.approx(wrist_x, abs=2)
    assert thumb_x > wrist_x + 50


def test_an_outline_lies_on_its_region():
    pixels = np.zeros((500, 400), np.uint16)
    pixels[340:460, 140:260] = 3000
    image, regions = Radiograph(pixels, 1000, 800), assessment().regions
    plain, outlined = (
        np.asarray(upright(image, regions, (470, 640), outline)).astype(int) for outline in (False, True)
    )
    bone = np.argwhere(plain[..., 0] > 128)
    amber = np.argwhere((outlined[..., 0] - outlined[..., 2] > 40) & (np.arange(640) >= bone[:, 0].min())[:, None])
    assert np.abs([amber.min(axis=0) - bone.min(axis=0), amber.max(axis=0) - bone.max(axis=0)]).max() <= 2


def test_it_grows_for_a_long_list_of_changes():
    changed = result()
    for months in range(120, 140):
        changed = changed.amended(Amendment(reader="reader1", bone_age_months=months))
    assert draw(changed, None).height >= draw(result(), None).height + 20 * 20


_BOXES = st.builds(lambda x, y, w, h: Box(x, y, x + w, y + h), *[st.floats(-50, 900)] * 2, *[st.floats(0, 900)] * 2)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.floats(0, 239),
    st.floats(0, 60),
    st.integers(1930, 2025),
    st.builds(Regions, _BOXES, _BOXES, _BOXES),
    st.tuples(st.integers(1, 1500), st.integers(1, 1500)),
    st.integers(1, 2),
)
def test_any_assessment_can_be_drawn(months, half, born, regions, shape, hands):
    odd = Result.compose(
        header(PatientBirthDate=f"{born}0315"), assessment(months, half, regions=regions, hands_seen=hands)
    )
    assert draw(odd, Radiograph(np.ones(shape, np.uint16), 1000, 800)).width == 1200
