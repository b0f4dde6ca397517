"""The ways in which a header says what its stored values mean."""

import io

import numpy as np
import pytest
from PIL import Image

from boneage.inference.radiograph import Sex
from boneage.inference.reading import read_radiograph
from boneage.inference.refusal import Outcome, Reason
from tests.inference.reading.files import as_bytes, dataset, encode, hand, item, levels
from tests.inference.reading.presentations import PRESENTATIONS


def read(made, sex=None):
    return read_radiograph(io.BytesIO(as_bytes(made)), sex)


@pytest.mark.parametrize("name", PRESENTATIONS)
@pytest.mark.parametrize("encoding", ["implicit", "big-endian"])
def test_every_presentation_gives_the_same_picture(name, encoding, tmp_path):
    original = hand()
    pixels = read_radiograph(encode(PRESENTATIONS[name](original), encoding, tmp_path)).pixels
    assert np.abs(levels(pixels) - levels(original)).max() < 0.006


def test_twelve_bits_are_kept_through_a_lookup_table():
    ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    table = item(LUTDescriptor=("US", [4096, 0, 16]), LUTData=("OW", (ramp * 16).tobytes()))
    assert len(np.unique(read(dataset(ramp, VOILUTSequence=[table])).pixels)) == 4096


RAMP = (np.arange(4096) * 16).astype("<u2")


def table(descriptor, data):
    return [item(LUTDescriptor=("US", descriptor), LUTData=("OW", data))]


@pytest.mark.parametrize("sequence", ["VOILUTSequence", "ModalityLUTSequence"])
@pytest.mark.parametrize(
    "items",
    [
        pytest.param([], id="no item"),
        pytest.param([item()], id="an empty item"),
        pytest.param([item(LUTDescriptor=("US", [4096, 0, 16]))], id="no data"),
        pytest.param(table([4096, 0], RAMP.tobytes()), id="a short descriptor"),
        pytest.param(table([4096, 0, 16], RAMP[:-1].tobytes()), id="one entry short"),
        pytest.param(table([4095, 0, 16], RAMP.tobytes()), id="one entry too many"),
        pytest.param(table([4096, 0, 16], RAMP[:2048].tobytes()), id="half"),
        pytest.param(table([256, 0, 16], RAMP.tobytes()), id="miscounted"),
        pytest.param(table([4096, 0, 16], RAMP.byteswap().tobytes()), id="bytes swapped"),
        pytest.param(table([4096, 0, 16], bytes(8192)), id="zeros"),
        pytest.param(table([4096, 4090, 16], RAMP.tobytes()), id="beside the picture"),
    ],
)
def test_a_malformed_lookup_table_leaves_the_plain_picture(sequence, items):
    assert np.abs(levels(read(dataset(hand(), **{sequence: items})).pixels) - levels(hand())).max() < 0.001


def test_a_sound_table_is_applied_after_an_empty_one_and_when_one_entry_short():
    falling = [item(), *table([4096, 0, 16], RAMP[:0:-1].tobytes())]
    assert np.abs(levels(read(dataset(4095 - hand(), VOILUTSequence=falling)).pixels) - levels(hand())).max() < 0.001


@pytest.mark.parametrize("window", [{"WindowWidth": 2000}, {"WindowWidth": 1, "WindowCenter": 2000}])
def test_a_senseless_sigmoid_window_is_passed_over(window):
    assert np.array_equal(read(dataset(hand(), VOILUTFunction="SIGMOID", **window)).pixels, hand())


def test_pixels_deeper_than_their_header_and_its_table_are_refused_and_not_clipped():
    made = dataset(hand(bits=13), 12, VOILUTSequence=table([4096, 0, 16], RAMP.tobytes()))
    assert read(made).reason is Reason.DAMAGED


def test_the_padding_value_inside_the_picture_is_bone():
    assert np.array_equal(read(dataset(hand(), PixelPaddingValue=("US", 4095))).pixels, hand())


@pytest.mark.parametrize("encoding", ["explicit", "jpeg-2000"])
def test_padding_is_not_averaged_into_a_large_image(encoding, tmp_path):
    pixels = np.tile(np.arange(100, 156, dtype=np.uint16).repeat(25), (2000, 1))
    pixels[:, :7] = 4095
    assert (
        read_radiograph(encode(dataset(pixels, PixelPaddingValue=("US", 4095)), encoding, tmp_path)).pixels.max() < 160
    )


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((1999, 1500), (1999, 1500)),
        ((2501, 1401), (1250, 700)),
        ((2100, 3005), (700, 1001)),
        ((4000, 1399), (4000, 1399)),
    ],
)
def test_a_large_image_is_averaged_down_and_keeps_its_own_size_on_record(shape, expected):
    pixels = np.random.default_rng(0).integers(0, 4096, shape, np.uint16)
    radiograph = read(dataset(pixels))
    factor = shape[0] // expected[0]
    assert (radiograph.pixels.shape, (radiograph.rows, radiograph.columns)) == (expected, shape)
    assert radiograph.pixels[-1, 0] == pytest.approx(pixels[: expected[0] * factor][-factor:, :factor].mean(), abs=0.51)


@pytest.mark.parametrize(
    "spacing", [{"PixelSpacing": [0.2, 0.1]}, {"ImagerPixelSpacing": [0.2, 0.1]}, {"PixelAspectRatio": [2, 1]}]
)
def test_pixels_that_are_not_square_are_made_so(spacing):
    radiograph = read(dataset(hand(100, 160), **spacing))
    assert (radiograph.pixels.shape, radiograph.rows, radiograph.columns) == ((100, 80), 100, 160)


@pytest.mark.parametrize("spacing", [[0, 0], [0.1], [0.1, -1], [1000, 0.1]])
def test_a_senseless_spacing_is_passed_over(spacing):
    assert read(dataset(hand(), PixelSpacing=spacing)).pixels.shape == hand().shape


@pytest.mark.parametrize("value", [0, 1234, 4095])
def test_blank_pixels_are_refused_as_damaged(value):
    refusal = read(dataset(np.full((64, 64), value, np.uint16)))
    assert (refusal.outcome, refusal.reason) == (Outcome.REFUSED, Reason.DAMAGED)


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"PixelData": None}, Reason.DAMAGED),
        ({"Rows": 0}, Reason.DAMAGED),
        ({"Columns": 90}, Reason.DAMAGED),
        ({"BitsStored": 17}, Reason.DAMAGED),
        ({"Columns": 100}, Reason.DAMAGED),
        ({"Rows": 100}, Reason.DAMAGED),
        ({"Rows": 63, "Columns": 50}, Reason.DAMAGED),
        ({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7}, Reason.DAMAGED),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, Reason.DAMAGED),
        ({"BitsAllocated": 32}, Reason.UNSUPPORTED),
        ({"NumberOfFrames": 2}, Reason.UNSUPPORTED),
        ({"PhotometricInterpretation": None}, Reason.UNSUPPORTED),
    ],
)
def test_a_header_at_odds_with_its_pixels_is_refused(attributes, reason):
    refusal = read(dataset(hand(), **attributes))
    assert (refusal.outcome, refusal.reason) == (Outcome.REFUSED, reason)


@pytest.mark.parametrize(
    ("stated", "supplied", "used"),
    [
        ("f", None, "F"),
        ("m ", None, "M"),
        ("F", "F", "F"),
        (None, None, None),
        ("O", None, None),
        ("U", None, None),
        ("", "M", "M"),
        ("O", "F", "F"),
    ],
)
def test_sex_comes_from_the_header_or_else_the_caller(stated, supplied, used):
    assert read(dataset(hand(), PatientSex=stated), supplied and Sex(supplied)).sex == used


def test_a_supplied_sex_never_overrides_the_header():
    refusal = read(dataset(hand(), PatientSex="f"), Sex.MALE)
    assert (refusal.outcome, refusal.reason) == (Outcome.REFUSED, Reason.CONTRADICTED_SEX)


def picture(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("PNG", "L"),
        ("PNG", "LA"),
        ("PNG", "P"),
        ("PNG", "RGB"),
        ("PNG", "RGBA"),
        ("JPEG", "L"),
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
    ],
)
def test_a_picture_in_any_mode_is_read_and_refused_when_cut_short(kind, mode):
    original = hand(250, 200, bits=8)
    data = picture(Image.fromarray(original).convert(mode), kind, quality=95)
    assert np.abs(read_radiograph(io.BytesIO(data)).pixels.astype(int) - original).mean() < 1.5
    assert read_radiograph(io.BytesIO(data[: len(data) * 3 // 4])).reason is Reason.DAMAGED


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimize": True},
        {"subsampling": 0},
        {"subsampling": 1},
        {"restart_marker_rows": 1},
        {"restart_marker_blocks": 3},
    ],
    ids=str,
)
def test_a_jpeg_file_is_refused_only_if_its_stream_is_broken(mode, options):
    for shape in ((256, 208), (251, 203)):
        data = picture(Image.fromarray(hand(*shape, bits=8)).convert(mode), "JPEG", quality=90, **options)
        assert read_radiograph(io.BytesIO(data + b"a camera's trailer")).pixels.shape == shape
        half = len(data) // 2
        for broken in (data[:half] + b"\xff\xd9", data[:half] + data[half + half // 4 :]):
            assert read_radiograph(io.BytesIO(broken)).reason is Reason.DAMAGED


def test_a_progressive_jpeg_is_read():
    data = picture(Image.fromarray(hand(bits=8)), "JPEG", progressive=True)
    assert read_radiograph(io.BytesIO(data)).pixels.shape == hand().shape


def test_a_png_keeps_its_sixteen_bits():
    assert np.array_equal(read_radiograph(io.BytesIO(picture(Image.fromarray(hand()), "PNG"))).pixels, hand())


def test_a_photograph_is_read_the_way_it_is_shown():
    exif = Image.Exif()
    exif[0x0112] = 6
    radiograph = read_radiograph(io.BytesIO(picture(Image.fromarray(hand(120, 100, 8)), "JPEG", exif=exif)))
    assert (radiograph.pixels.shape, radiograph.rows, radiograph.columns) == ((100, 120), 100, 120)
