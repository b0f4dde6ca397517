"""Seeded searches for a file that reads wrongly, or not at all."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.datadict import dictionary_VR
from pydicom.tag import Tag

from boneage.inference.radiograph import Radiograph
from boneage.inference.reading import read_radiograph
from boneage.inference.refusal import Refusal
from tests.inference.reading.files import ENCODINGS, HAND_PNG, as_bytes, dataset, encode, hand

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
PIXELS = hand(40, 32)


def assert_an_outcome(data):
    result = read_radiograph(io.BytesIO(data))
    if isinstance(result, Refusal):
        assert "MARKER" not in result.message.upper()
    else:
        assert (result.pixels.ndim, result.pixels.dtype.kind) == (2, "u")
        assert result.pixels.min() < result.pixels.max()


@seeded
@given(st.data(), st.sampled_from([8, 16]), st.booleans(), st.booleans(), st.integers(0, 2**32 - 1))
def test_any_packing_of_stored_values_reads_back(data, allocated, signed, inverted, seed):
    stored = data.draw(st.integers(1, allocated))
    shift = data.draw(st.integers(0, allocated - stored))
    random = np.random.default_rng(seed)
    shown = random.integers(0, 2**stored, random.integers(2, 20, 2))
    shown[0, :2] = 0, 2**stored - 1
    values = (2**stored - 1 - shown if inverted else shown) - (2 ** (stored - 1) if signed else 0)
    mask = (2**stored - 1) << shift
    words = (values << shift) & mask | random.integers(0, 2**allocated, shown.shape) & ~mask
    made = dataset(
        words.astype(f"u{allocated // 8}"),
        stored,
        HighBit=stored - 1 + shift,
        PixelRepresentation=int(signed),
        PhotometricInterpretation="MONOCHROME1" if inverted else "MONOCHROME2",
    )
    assert np.array_equal(read_radiograph(io.BytesIO(as_bytes(made))).pixels, shown)


_DESCRIPTIVE = ["PatientSex", "PatientBirthDate", "PatientAge", "StudyDate", "StudyDescription", "SpecificCharacterSet"]
_DESCRIPTIVE += [
    "PixelSpacing",
    "WindowCenter",
    "WindowWidth",
    "RescaleIntercept",
    "ImageType",
    "ProcedureCodeSequence",
]
_DECISIVE = [
    "Rows",
    "BitsStored",
    "HighBit",
    "SamplesPerPixel",
    "NumberOfFrames",
    "PixelPaddingValue",
    "VOILUTSequence",
]
_DECISIVE += ["RescaleSlope", "VOILUTFunction", "Modality", "PhotometricInterpretation", "PixelRepresentation"]
_values = st.one_of(
    st.binary(max_size=12),
    st.sampled_from([b"", b"nan ", b"1e999 ", b"-1", b"1,5 ", b"\\\\", b"SIGMOID ", b"MARKER", b"1e-320"]),
)
_vrs = st.sampled_from(["CS", "LO", "DS", "IS", "US", "SS", "FD", "DA", "UN", "SQ", "OB", "AT", "PN"])


def with_raw_values(elements):
    data = as_bytes(dataset(PIXELS))
    at = data.index(b"\xe0\x7f\x10\x00")
    extra = b""
    for keyword, (vr, value) in elements.items():
        length = (
            bytes(2) + len(value).to_bytes(4, "little")
            if vr in ("UN", "SQ", "OB")
            else len(value).to_bytes(2, "little")
        )
        extra += np.array([Tag(keyword).group, Tag(keyword).element], "<u2").tobytes() + vr.encode() + length + value
    return data[:at] + extra + data[at:]


@seeded
@given(st.dictionaries(st.sampled_from(_DESCRIPTIVE + _DECISIVE), st.tuples(_vrs, _values), max_size=4))
def test_any_header_values_end_in_an_outcome(elements):
    assert_an_outcome(with_raw_values(elements))


@seeded
@given(st.dictionaries(st.sampled_from(_DESCRIPTIVE), _values, max_size=4))
def test_a_garbled_description_does_not_cost_an_image_its_age(elements):
    typed = {keyword: (dictionary_VR(keyword), value) for keyword, value in elements.items()}
    assert isinstance(read_radiograph(io.BytesIO(with_raw_values(typed))), Radiograph)


@pytest.mark.parametrize("encoding", [*ENCODINGS, "png"])
def test_a_file_with_bytes_changed_ends_in_an_outcome(encoding, tmp_path):
    sound = (HAND_PNG if encoding == "png" else encode(dataset(hand(64, 64)), encoding, tmp_path)).read_bytes()
    random = np.random.default_rng(0)
    for _ in range(60):
        data = np.frombuffer(sound, np.uint8).copy()
        data[random.integers(0, min(len(data), 1500), 3)] = random.choice([0, 1, 127, 255, random.integers(256)], 3)
        assert_an_outcome(data.tobytes())
