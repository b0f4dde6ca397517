"""One picture in every transfer syntax."""

import io

import numpy as np
import pydicom
import pytest
from pydicom.encaps import encapsulate, generate_frames

from boneage.inference.radiograph import Radiograph, Sex
from boneage.inference.reading import SOP_CLASSES, TRANSFER_SYNTAXES, read_radiograph
from boneage.inference.refusal import Outcome, Reason
from tests.inference.reading.files import (
    ENCODINGS,
    LOSSLESS,
    LOSSY,
    as_bytes,
    dataset,
    encode,
    hand,
    levels,
    relabel,
    run_tool,
)

COMPRESSED = [name for name, (_, syntax) in ENCODINGS.items() if syntax.is_encapsulated]


def read(source):
    radiograph = read_radiograph(source)
    assert isinstance(radiograph, Radiograph), radiograph
    return radiograph


def test_we_offer_exactly_the_syntaxes_that_are_tested_here():
    assert set(TRANSFER_SYNTAXES) == {syntax for _, syntax in ENCODINGS.values()}


def test_no_lossy_syntax_is_preferred_to_a_lossless_one():
    assert set(TRANSFER_SYNTAXES[-len(LOSSY) :]) == {syntax for _, syntax in LOSSY.values()}


@pytest.mark.parametrize("encoding", LOSSLESS)
@pytest.mark.parametrize(("bits", "signed"), [(8, False), (12, False), (12, True), (16, False), (16, True)])
def test_a_lossless_syntax_gives_the_very_pixels(encoding, bits, signed, tmp_path):
    original = hand(bits=bits)
    stored = (original.astype(np.int32) - 2 ** (bits - 1)).astype(np.int16) if signed else original
    radiograph = read(encode(dataset(stored, bits), encoding, tmp_path))
    assert np.array_equal(radiograph.pixels, original)
    assert (radiograph.rows, radiograph.columns, radiograph.sex) == (*original.shape, Sex.FEMALE)


@pytest.mark.parametrize("encoding", LOSSLESS)
def test_junk_in_the_unused_bits_changes_nothing(encoding, tmp_path):
    original = hand(bits=10)
    junk = np.random.default_rng(0).integers(0, 64, original.shape, np.uint16) << 10
    # Compressed as 16 bits and relabelled, since the toolkits would mask the junk away.
    path = encode(dataset(original | junk, 16), encoding, tmp_path)
    relabel(path, BitsStored=10, HighBit=9)
    assert np.array_equal(read(path).pixels, original)


@pytest.mark.parametrize("encoding", LOSSY)
@pytest.mark.parametrize("bits", [8, 12])
def test_a_lossy_syntax_stays_close_even_at_a_white_marker_on_black(encoding, bits, tmp_path):
    original = hand(250, 200, bits)
    original[:30, :30], original[9:19, 11:21] = 0, 2**bits - 1
    difference = np.abs(levels(read(encode(dataset(original, bits), encoding, tmp_path)).pixels) - levels(original))
    assert difference.mean() < 0.02
    assert difference.max() < 0.15


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("planar", [False, True])
def test_grey_stored_as_rgb_is_read_as_grey(encoding, planar, tmp_path):
    if planar and "gdcm" in (ENCODINGS[encoding][0] or ""):
        pytest.skip("GDCM does not compress colour planes")
    grey = hand(124, 100, bits=8)
    colour = np.dstack([grey] * 3)
    planes = {"PlanarConfiguration": 1, "PixelData": colour.transpose(2, 0, 1).tobytes()} if planar else {}
    pixels = read(encode(dataset(colour, **planes), encoding, tmp_path)).pixels
    assert np.abs(levels(pixels) - levels(grey)).mean() < (0.02 if encoding in LOSSY else 1e-9)


@pytest.mark.parametrize("sop_class", SOP_CLASSES)
def test_each_class_is_read(sop_class):
    assert read(io.BytesIO(as_bytes(dataset(hand(), SOPClassUID=sop_class, NumberOfFrames=1)))).hand_study


@pytest.mark.parametrize("options", ["+ti", "+te"])
def test_a_data_set_without_a_preamble_is_read(options, tmp_path):
    run_tool(f"dcmconv -F {options}", encode(dataset(hand()), "explicit", tmp_path), tmp_path / "bare")
    assert np.array_equal(read(tmp_path / "bare").pixels, hand())


@pytest.mark.parametrize(
    ("shape", "signed", "bits"),
    [((2001, 1401), False, 8), ((2000, 1400), True, 12), ((4002, 2805), False, 16)],
)
def test_jpeg_2000_at_reduced_size_agrees_with_shrinking(shape, signed, bits, tmp_path):
    original = hand(*shape, bits)
    made = dataset((original.astype(np.int32) - 2048).astype(np.int16) if signed else original, bits)
    reduced, shrunk = (read(encode(made, encoding, tmp_path)) for encoding in ("jpeg-2000", "explicit"))
    assert (reduced.rows, reduced.columns) == shape
    assert 1000 <= len(reduced.pixels) < 1002
    rows, columns = shrunk.pixels.shape
    difference = reduced.pixels[:rows, :columns].astype(float) - shrunk.pixels
    assert np.abs(difference - np.median(difference)).mean() < 0.015 * 2**bits


def test_junk_bits_are_masked_before_a_large_jpeg_2000_image_is_shrunk(tmp_path):
    original = hand(2000, 1400, 12)
    overlay = np.zeros_like(original)
    overlay[500:600, 400:402] = 1 << 15
    path = encode(dataset(original | overlay, 16), "jpeg-2000", tmp_path)
    relabel(path, BitsStored=12, HighBit=11)
    assert np.array_equal(read(path).pixels, read(io.BytesIO(as_bytes(dataset(original)))).pixels)


def test_an_image_for_display_keeps_its_full_size(tmp_path):
    original = np.tile(np.arange(1400, dtype=np.uint16), (2000, 1))
    for source in (original, dataset(original), encode(dataset(original), "jpeg-2000", tmp_path)):
        assert np.array_equal(read_radiograph(source, full_size=True).pixels, original)


def assert_damaged(data):
    refusal = read_radiograph(io.BytesIO(data))
    assert (refusal.outcome, refusal.reason) == (Outcome.REFUSED, Reason.DAMAGED)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_that_is_cut_short_is_refused_as_damaged(encoding, tmp_path):
    data = encode(dataset(hand(250, 200)), encoding, tmp_path).read_bytes()
    for end in (140, len(data) // 2, len(data) - 40):
        assert_damaged(data[:end])


@pytest.mark.parametrize("encoding", COMPRESSED)
@pytest.mark.parametrize("harm", ["cut", "cut and closed", "holed", "overwritten", "resized"])
def test_a_broken_stream_in_a_sound_file_is_refused_as_damaged(encoding, harm, tmp_path):
    if harm == "overwritten" and encoding.startswith("jpeg-2000"):
        pytest.skip("JPEG 2000's arithmetic coder decodes any bytes, so noise inside a code block cannot be told")
    made = pydicom.dcmread(encode(dataset(hand(250, 200)), encoding, tmp_path))
    (frame,) = generate_frames(made.PixelData, number_of_frames=1)
    half = len(frame) // 2
    if harm == "resized":
        made.Rows -= 10
    else:
        last_quarter = frame[half + half // 2 :]
        noise = np.random.default_rng(0).bytes(half // 2)
        rest = {"cut": b"", "cut and closed": b"\xff\xd9", "holed": last_quarter, "overwritten": noise + last_quarter}[
            harm
        ]
        made.PixelData = encapsulate([frame[:half] + rest])
    assert_damaged(as_bytes(made))


@pytest.mark.parametrize("encoding", ["jpeg-lossless", "jpeg-lossless-gdcm", "jpeg-baseline"])
def test_a_sound_jpeg_that_ends_in_mid_grey_is_not_taken_for_a_broken_one(encoding, tmp_path):
    original = hand(248, 200, bits=8)
    original[-40:] = 128
    assert np.all(read(encode(dataset(original), encoding, tmp_path)).pixels[-8:] == 128)


@pytest.mark.parametrize("encoding", ["explicit", "big-endian", "rle", "jpeg-lossless"])
@pytest.mark.parametrize("samples", [1, 3])
def test_an_odd_number_of_bytes_is_read(encoding, samples, tmp_path):
    grey = hand(125, 101, bits=8)
    assert np.array_equal(read(encode(dataset(np.dstack([grey] * samples).squeeze()), encoding, tmp_path)).pixels, grey)
